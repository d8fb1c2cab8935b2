//go:build linux

package launch

import (
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/policy"
)

// fixFor returns the edit that would allow a refused change, or "" if there is none.
func fixFor(decider *policy.Decider, access policy.Access, hasApprover bool) string {
	if decision := decider.Decide(access); decision.Effect == policy.Ask {
		fix := fmt.Sprintf("remove %s (%s)", decision.Rule, decision.Origin)
		if !hasApprover {
			fix = "name a command that answers with --approver, or " + fix
		}
		return fix
	} else if fix := suggest.Outside(decision, access); fix != "" {
		return fix
	}
	edit, err := suggest.For(decider, access)
	if err != nil {
		return ""
	}
	return strings.Join(append([]string{edit.String()}, edit.Caveats...), "; ")
}
