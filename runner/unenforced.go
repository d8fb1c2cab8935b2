package runner

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

// unenforced refuses a word which this runner cannot enforce, so that it never
// enforces less than a policy says.
func unenforced(word string, origin policy.Origin) error {
	return fmt.Errorf("this runner cannot enforce %s (%s); remove it to run the policy", word, origin)
}
