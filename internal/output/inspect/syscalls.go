package inspect

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// syscalls summarises the filter by group. It names an individual call only if it is treated
// differently from the rest of its group.
func (p printer) syscalls(source *policy.Policy) error {
	verdicts, err := source.SyscallFilter()
	if err != nil {
		return err
	}
	var groups []string
	var checks []policy.ArgumentCheck
	allowed, refused, checked := map[string][]string{}, map[string][]string{}, map[policy.ArgumentCheck][]string{}
	for _, v := range verdicts {
		group := policy.SyscallGroup(v.Name)
		groups = append(groups, group)
		if v.Action == policy.SyscallAllowed {
			allowed[group] = append(allowed[group], v.Name)
		} else {
			refused[group] = append(refused[group], v.Name)
		}
		if v.Check != policy.AnyArguments {
			if checked[v.Check] == nil {
				checks = append(checks, v.Check)
			}
			checked[v.Check] = append(checked[v.Check], v.Name)
		}
	}
	p.heading("System calls (from the policy)")
	for _, group := range slices.Compact(groups) {
		switch yes, no := allowed[group], refused[group]; {
		case no == nil:
			p.row(group, "allowed")
		case yes == nil:
			p.row(group, "refused")
		case len(no) < len(yes):
			p.row(group, "allowed, except "+strings.Join(no, " "))
		default:
			p.row(group, "refused, except "+strings.Join(yes, " "))
		}
	}
	for _, check := range checks {
		p.row("checked", strings.Join(checked[check], " ")+": "+string(check))
	}
	return nil
}
