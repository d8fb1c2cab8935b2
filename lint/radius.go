package lint

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Area is a part of the blast radius.
type Area string

// The areas, in the order of a report.
const (
	Files     Area = "files"
	Network   Area = "network"
	Programs  Area = "programs"
	Secrets   Area = "secrets"
	Kernel    Area = "kernel"
	Resources Area = "resources"
)

// Areas lists the areas in the order of a report.
func Areas() []Area { return []Area{Files, Network, Programs, Secrets, Kernel, Resources} }

// Statement is one line of the blast radius.
type Statement struct {
	Area Area `json:"area"`
	// Text is a phrase that follows "can" or "cannot".
	Text string `json:"text"`
	// Witness is one instance, if the access notation has one. Decide allows it for a
	// "can", gives a guarded denial for a "guarded", and denies it outright for a "cannot".
	Witness policy.Access `json:"witness,omitzero"`
}

// Radius is the worst that a hostile workload can do under a policy. Long lists are
// cut to a count, so that it stays one screen long.
type Radius struct {
	Can []Statement `json:"can"`
	// Guarded is denied inside a grant: outright for what exists at launch, and a
	// moment late for what appears afterwards.
	Guarded []Statement `json:"guarded"`
	// Cannot is empty if the workload can take over the host.
	Cannot []Statement `json:"cannot"`
	// Chains are what it can do by putting accesses together.
	Chains []Statement `json:"chains"`
	// Notes qualify the statements.
	Notes []string `json:"notes"`
	// Sources are where data can come from, and Sinks where it can go.
	Sources []Flow `json:"sources"`
	Sinks   []Flow `json:"sinks"`
}

// Flow is one place that data enters or leaves a sandbox by.
type Flow struct {
	Area Area   `json:"area"`
	Name string `json:"name"`
	// Detail says how, in a few words.
	Detail string `json:"detail"`
	// Severity is that of the worst finding on the entry behind it.
	Severity Severity `json:"severity"`
}

// sketch is a radius in the making.
type sketch struct {
	*reach
	Radius
}

func (r *reach) radius() Radius {
	s := sketch{reach: r, Radius: Radius{Can: []Statement{}, Guarded: []Statement{}, Cannot: []Statement{}, Chains: []Statement{}}}
	s.files()
	s.network()
	s.programs()
	s.secrets()
	s.kernel()
	s.resources()
	s.chains()
	if len(r.Drifted) > 0 {
		s.withdraw(r.drift())
	}
	s.flows()
	if slices.ContainsFunc(r.grants, func(g hostGrant) bool { return !g.Path.InWorkspace() && !g.Origin.FromPreset() }) {
		s.note("A granted path that is a link on the machine opens its target, which lint cannot see.")
	}
	s.note(fmt.Sprintf("Paths assume the home directory %s and the workspace %s.", r.layout.Home, r.layout.Workspace))
	return s.Radius
}

func (s *sketch) can(area Area, text string, witness policy.Access) {
	if witness.Verb != "" && !s.allows(witness) {
		witness = policy.Access{}
	}
	s.Can = append(s.Can, Statement{area, text, witness})
}

// cannot states a denial only if Decide refuses one of the witnesses outright.
func (s *sketch) cannot(area Area, text string, witnesses ...policy.Access) {
	for _, witness := range witnesses {
		if d := s.Decide(witness); d.Effect == policy.Deny && !d.Guarded && !d.Private {
			s.Cannot = append(s.Cannot, Statement{area, text, witness})
			return
		}
	}
}

// withdraw takes back every denial.
func (s *sketch) withdraw(since string) {
	s.Guarded, s.Cannot = []Statement{}, []Statement{}
	s.Notes = []string{"Nothing is listed under cannot, since " + since + "."}
}

func (s *sketch) note(text string) {
	if !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func onPaths(verb policy.Verb, paths ...policy.Path) []policy.Access {
	var accesses []policy.Access
	for _, p := range paths {
		accesses = append(accesses, policy.Access{Verb: verb, Path: p})
	}
	return accesses
}

// other words a statement about the rest, if something has been granted.
func other(granted bool) string {
	if granted {
		return "other "
	}
	return ""
}
