package importer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// seccompProfile is Docker's format, which extends that of the OCI runtime specification.
type seccompProfile struct {
	DefaultAction string
	Syscalls      []seccompRule
}

type seccompRule struct {
	Name               string
	Names              []string
	Action             string
	Args               []seccompCondition
	Includes, Excludes struct {
		Arches, Caps []string
		MinKernel    string
	}
}

type seccompCondition struct {
	Index           uint
	Value, ValueTwo uint64
	Op              string
}

func readSeccomp(s source, d *draft) error {
	d.omit("files and the network: a seccomp profile does not limit them; add paths and egress rules")
	return d.applyProfile("the profile", s.text)
}

func (d *draft) applyProfile(setting string, text []byte) error {
	var profile seccompProfile
	if err := decodeJSON(text, &profile); err != nil {
		return err
	} else if !strings.HasPrefix(profile.DefaultAction, "SCMP_ACT_") {
		return errors.New(`a seccomp profile needs a defaultAction, such as "SCMP_ACT_ERRNO"`)
	}
	rules := map[string][]*seccompRule{}
	for i := range profile.Syscalls {
		if rule := &profile.Syscalls[i]; rule.applies() {
			for _, name := range append(rule.Names, rule.Name) {
				rules[name] = append(rules[name], rule)
			}
		}
	}
	return d.filterCalls(setting, func(name string) bool {
		allowed := allowsInFull(name, permits(profile.DefaultAction), rules[name])
		if !allowed && slices.ContainsFunc(rules[name], func(rule *seccompRule) bool { return len(rule.Args) > 0 }) {
			d.omit("%s with some arguments: a policy cannot check those, so it denies the call", name)
		}
		return allowed
	})
}

func permits(action string) bool { return action == "SCMP_ACT_ALLOW" || action == "SCMP_ACT_LOG" }

// applies judges a rule for x86-64 and a workload with no capability. On the kernels that sbxc runs on, a denial applies if it does
// on any, and a permission if it does on all.
func (r *seccompRule) applies() bool {
	if len(r.Includes.Caps) > 0 || slices.Contains(r.Excludes.Arches, "amd64") || len(r.Includes.Arches) > 0 && !slices.Contains(r.Includes.Arches, "amd64") {
		return false
	}
	var version [2]int
	_, _ = fmt.Sscanf(r.Includes.MinKernel, "%d.%d", &version[0], &version[1]) // An empty one stays zero.
	return !permits(r.Action) || r.Excludes.MinKernel == "" && slices.Compare(version[:], []int{5, 13}) <= 0
}

// allowsInFull reports whether the rules allow a call with all the arguments that a policy would.
func allowsInFull(name string, byDefault bool, rules []*seccompRule) bool {
	// These are the values of the first argument that pass the policy's own check, or for clone the bits that do not.
	const namespaceFlags = 0x7e020000
	values := map[string][]uint64{"socket": {1, 2, 10, 16}, "socketpair": {1}}[name]
	// holds returns whether a condition is true, and whether that is known, for one of the values.
	holds := func(c seccompCondition, i int) (result, known bool) {
		if name == "clone" && c.Index == 0 && c.Op == "SCMP_CMP_MASKED_EQ" && c.Value&^namespaceFlags == 0 {
			return c.ValueTwo&c.Value == 0, true
		} else if values == nil || c.Index != 0 {
			return false, false
		}
		return c.compare(values[i])
	}
	for i := range max(len(values), 1) {
		allowed := byDefault
		for _, rule := range rules {
			always, never := true, len(rule.Args) > 0
			for _, condition := range rule.Args {
				// runc takes two conditions on one argument as alternatives, and other runtimes do not.
				result, known := holds(condition, i)
				always, never = always && known && result, never && known && !result
			}
			if !permits(rule.Action) && !never {
				return false
			}
			allowed = allowed || permits(rule.Action) && always
		}
		if !allowed {
			return false
		}
	}
	return true
}

func (c seccompCondition) compare(argument uint64) (result, known bool) {
	result, known = map[string]bool{
		"SCMP_CMP_EQ": argument == c.Value, "SCMP_CMP_NE": argument != c.Value, "SCMP_CMP_LT": argument < c.Value, "SCMP_CMP_LE": argument <= c.Value,
		"SCMP_CMP_GT": argument > c.Value, "SCMP_CMP_GE": argument >= c.Value, "SCMP_CMP_MASKED_EQ": argument&c.Value == c.ValueTwo&c.Value,
	}[c.Op]
	return result, known
}
