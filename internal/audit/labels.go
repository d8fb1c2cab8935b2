package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/label"
)

// Labels are the caller's own keys and values, such as the id of a CI job, and those of the policy.
type Labels map[string]string

// Add parses KEY=VALUE, and adds the label.
func (l *Labels) Add(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	_, repeated := (*l)[key]
	switch invalid := label.Check(key, value); {
	case !ok || key == "":
		return errors.New("write KEY=VALUE, as in job=1234")
	case invalid != nil:
		return invalid
	case repeated:
		return fmt.Errorf("the label %s is given twice; keep one", key)
	case len(*l) == label.MaxCount:
		return fmt.Errorf("give at most %d labels", label.MaxCount)
	case *l == nil:
		*l = Labels{}
	}
	(*l)[key] = value
	return nil
}

func (l Labels) keys() []string { return slices.Sorted(maps.Keys(l)) }

func (l Labels) includes(wanted Labels) bool {
	for key, want := range wanted {
		if value, ok := l[key]; !ok || value != want {
			return false
		}
	}
	return true
}
