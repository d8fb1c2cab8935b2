package runner

import (
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// environment returns the workload's variables.
func (s *Sandbox) environment() []string {
	layout, planned := s.plan.Layout, s.bundle.Manifest.Env
	decider := (&policy.Policy{Env: planned, Secrets: s.policy.Secrets}).Decider(layout)
	values := map[string]string{}
	for _, variable := range s.options.Env {
		name, value, ok := strings.Cut(variable, "=")
		if ok && name != "" && decider.Decide(policy.Access{Verb: policy.ReadEnv, Name: name}).Effect == policy.Allow {
			values[name] = value
		}
	}
	// The caller's values of these name places that are different inside.
	values["HOME"], values["PATH"], values["TMPDIR"] = layout.Home, strings.Join(s.plan.Path, ":"), s.plan.TempDir()
	maps.Copy(values, s.networkDefaults())
	for _, set := range planned.Set {
		values[set.Name] = expand(set.Value, layout)
	}
	maps.Copy(values, s.networkVariables())
	list := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, name+"="+values[name])
	}
	return list
}

func expand(value string, layout policy.Layout) string {
	for _, anchor := range [][2]string{{"./", layout.Workspace}, {"~/", layout.Home}} {
		if rest, ok := strings.CutPrefix(value, anchor[0]); ok && rest == "" {
			return anchor[1]
		} else if ok {
			return strings.TrimSuffix(anchor[1], "/") + "/" + rest
		}
	}
	return value
}
