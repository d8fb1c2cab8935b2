package runner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/internal/base/envvalue"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/network"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// sessionEnv is the variables that all of a session's processes get.
type sessionEnv struct {
	values map[string]string
	// list has the values as NAME=VALUE, in order.
	list []string
	// fixed has the names that the policy or the runner sets, and that a command cannot replace.
	fixed map[string]bool
}

// newSessionEnv builds the variables. Each later step replaces the earlier ones.
func newSessionEnv(c *config, plan *resolve.Plan, net *network.Network, defaults map[string]string) *sessionEnv {
	layout, planned := plan.Layout, c.bundle.Manifest.Env
	decider := (&policy.Policy{Env: planned, Secrets: c.policy.Secrets}).Decider(layout)
	fromPolicy := map[string]string{}
	for _, variable := range c.Env {
		name, value, ok := strings.Cut(variable, "=")
		if ok && name != "" && decider.Decide(policy.Access{Verb: policy.ReadEnv, Name: name}).Effect == policy.Allow {
			fromPolicy[name] = value
		}
	}
	values := map[string]string{}
	maps.Copy(values, defaults)
	maps.Copy(values, fromPolicy)
	// The caller's values of these name paths that are different inside.
	values["HOME"], values["PATH"], values["TMPDIR"] = layout.Home, strings.Join(plan.Path, ":"), plan.TempDir()
	maps.Copy(values, net.DefaultEnv())
	fixed := map[string]bool{"HOME": true, "PATH": true, "TMPDIR": true}
	for _, set := range planned.Set {
		values[set.Name], fromPolicy[set.Name] = envvalue.Expand(set.Value, layout), set.Value
		fixed[set.Name] = true
	}
	maps.Copy(values, net.FixedEnv(fromPolicy))
	for _, own := range []map[string]string{defaults, net.DefaultEnv(), net.FixedEnv(nil)} {
		for name := range own {
			fixed[name] = true
		}
	}
	if plan.Guards != nil && plan.Guards.GitSettings != "" {
		includeGitSettings(values, plan.Guards.GitSettings)
		for name := range values {
			fixed[name] = fixed[name] || strings.HasPrefix(name, "GIT_CONFIG_")
		}
	}
	return &sessionEnv{values, variableList(values), fixed}
}

// with returns the variables of a command that has more of its own.
func (e *sessionEnv) with(extra map[string]string, warn func(string)) []string {
	if len(extra) == 0 {
		return e.list
	}
	values := maps.Clone(e.values)
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		if !e.fixed[name] {
			values[name] = extra[name]
		} else if values[name] != extra[name] {
			warn("the variable " + name + " keeps its value, because the policy or sbxc sets it")
		}
	}
	return variableList(values)
}

func variableList(values map[string]string) []string {
	list := make([]string, 0, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, name+"="+values[name])
	}
	return list
}

// includeGitSettings adds a file to the settings that git reads from its environment. Git skips it while it
// does not exist.
func includeGitSettings(values map[string]string, file string) {
	if count, err := strconv.Atoi(cmp.Or(values["GIT_CONFIG_COUNT"], "0")); err == nil {
		n := strconv.Itoa(count)
		values["GIT_CONFIG_COUNT"], values["GIT_CONFIG_KEY_"+n], values["GIT_CONFIG_VALUE_"+n] = strconv.Itoa(count+1), "include.path", file
	}
}
