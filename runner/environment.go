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

// environment returns a process's variables. Each later step replaces the earlier ones.
func environment(c *config, plan *resolve.Plan, net *network.Network, defaults map[string]string) []string {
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
	for _, set := range planned.Set {
		values[set.Name], fromPolicy[set.Name] = envvalue.Expand(set.Value, layout), set.Value
	}
	maps.Copy(values, net.FixedEnv(fromPolicy))
	if plan.Guards != nil && plan.Guards.GitSettings != "" {
		includeGitSettings(values, plan.Guards.GitSettings)
	}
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
