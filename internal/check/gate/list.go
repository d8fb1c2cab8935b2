package gate

import (
	"slices"

	"github.com/sbxc/sbxc/lint"
)

// Listed is a policy under the environments that give its variables the same values.
type Listed struct {
	lint.Subject
	Environments []string
}

// List loads the policies that [Run] would check, and checks nothing. It ignores the request's Base, Boundary and FailOn.
func List(request Request) ([]Listed, []LoadError, error) {
	r := newRun(request)
	for _, step := range []func() error{r.readConfig, r.listEnvironments, r.findPolicies} {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	var order []PolicyRef
	variants := map[PolicyRef][]Listed{}
	for _, env := range r.environments {
		for _, m := range r.load(env) {
			known := variants[m.ref()]
			if known == nil {
				order = append(order, m.ref())
			}
			i := slices.IndexFunc(known, func(l Listed) bool { return slices.Equal(l.Policy.Variables, m.Policy.Variables) })
			if i >= 0 && env.defaults {
				continue
			} else if i < 0 {
				i, known = len(known), append(known, Listed{Subject: m.Subject})
			}
			known[i].Environments, variants[m.ref()] = withName(known[i].Environments, env.name), known
		}
	}
	var listed []Listed
	for _, ref := range order {
		listed = append(listed, variants[ref]...)
	}
	return listed, r.out.Errors, r.checkVariableNames()
}
