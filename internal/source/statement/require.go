package statement

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle/signing"
)

// Requirement is a value of --require: something that a statement must say.
type Requirement struct{ claim, value string }

// ParseRequirement reads lint, source, source=COMMIT, boundary, boundary=NAME or boundary=DIGEST.
func ParseRequirement(text string) (Requirement, error) {
	claim, value, hasValue := strings.Cut(text, "=")
	if claim != "lint" && claim != "source" && claim != "boundary" || hasValue && (value == "" || claim == "lint") {
		return Requirement{}, errors.New("write lint, source, source=COMMIT, boundary, or boundary= with a name or a digest")
	}
	return Requirement{claim, value}, nil
}

// Check returns why the claims, which may be nil, do not meet the requirement.
func (r Requirement) Check(c *Claims) error {
	why := ""
	switch {
	case c == nil:
		why = "it has no statement; sign it with --attest"
	case r.claim == "lint" && !c.Lint.Passed:
		why = "its statement says that it fails lint"
	case r.claim == "lint" && c.Lint.FailOn == "none":
		why = "it was checked with --fail-on none, which passes every policy"
	case r.claim == "source" && c.Source == nil:
		why = "its statement names no source; commit the policy, and sign the bundle in that repository"
	case r.claim == "source" && r.value != "" && !strings.EqualFold(r.value, c.Source.Commit):
		why = fmt.Sprintf("it is from commit %s, and not %s", c.Source.Commit, r.value)
	case r.claim == "boundary" && c.Boundary == nil:
		why = "its statement names no boundary; sign it with --attest --boundary POLICY"
	case r.claim == "boundary" && !c.Boundary.Within:
		why = "its statement says that it exceeds the boundary " + c.Boundary.Name
	case r.claim == "boundary" && r.value != "" && r.value != c.Boundary.Name && r.value != c.Boundary.Digest:
		why = fmt.Sprintf("its boundary is %s (%s), and not %s", c.Boundary.Name, c.Boundary.Digest, r.value)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", signing.ErrUntrusted, why)
}
