package lint

import (
	"strings"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/internal/base/wildcard"
	"github.com/sbxc/sbxc/policy"
)

var sensitiveResource = rule{
	Rule: Rule{
		Name:     "sensitive-resource",
		Severity: High,
		Summary:  "The workload can reach a host, or change a path, that the configuration calls sensitive.",
		Why:      "Your organisation has named it in the sensitive block of .sbxc.hcl.",
		Fix:      "Narrow the grant, or deny the host or the path.",
	},
	check: checkSensitiveResource,
}

func sensitivePathTable(paths []policy.Path) *pathTable {
	table := &pathTable{}
	for _, p := range paths {
		table.rows = append(table.rows, knownpaths.Row{Path: string(p), Holds: "the sensitive path " + string(p)})
	}
	return table
}

func checkSensitiveResource(a *analysis) []violation {
	violations := a.scan(a.set.sensitivePaths, policy.Write).violations("lets the workload change")
	violations = append(violations, a.scan(a.set.sensitivePaths, policy.ConnectUnix).violations("lets the workload connect to")...)
	for _, sensitive := range a.set.config.SensitiveHosts {
		violations = append(violations, a.egressViolations(func(h egressHost) (policy.Access, string) {
			host := a.commonHost(h, sensitive)
			if host == "" {
				return policy.Access{}, ""
			}
			return h.connect(host), "reaches the sensitive host " + string(sensitive)
		})...)
	}
	return violations
}

// commonHost returns a host that an entry allows and a pattern matches, or "". Two patterns
// that overlap are nested, so an example of the narrower one shows it.
func (a *analysis) commonHost(h egressHost, pattern policy.HostPattern) policy.Host {
	other := egressHost{HostRule: policy.HostRule{Pattern: pattern}}
	if h.host != "" && other.matches(h.host) {
		return h.host
	}
	if !strings.ContainsAny(string(h.Pattern), "*/") {
		return ""
	}
	if host, open := a.finder.find(pattern, h.rule); open && h.matches(host) {
		return host
	}
	return ""
}

// passedSensitive returns a sensitive variable that an env.pass pattern passes, or "".
func (a *analysis) passedSensitive(pattern string) string {
	for _, sensitive := range a.set.config.SensitiveEnv {
		if name := commonName(pattern, sensitive); name != "" && a.allows(envAccess(name)) {
			return name
		}
	}
	return ""
}

// commonName returns a name that two patterns both match, or "". If both have a star, the longer
// prefix, all of the middle parts and the longer suffix form such a name, if there is one.
func commonName(a, b string) string {
	x, y := strings.Split(a, "*"), strings.Split(b, "*")
	longer := func(s, t string) string {
		if len(s) > len(t) {
			return s
		}
		return t
	}
	name := a
	switch {
	case len(y) == 1:
		name = b
	case len(x) > 1:
		middle := strings.Join(x[1:len(x)-1], "") + strings.Join(y[1:len(y)-1], "")
		name = longer(x[0], y[0]) + middle + strings.ToUpper(exampleName) + longer(x[len(x)-1], y[len(y)-1])
	}
	if wildcard.Match(a, name) && wildcard.Match(b, name) {
		return name
	}
	return ""
}
