package lint

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// Area is a section of the blast radius.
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
//
// Deprecated: Areas exists for the layout of sbxc's own reports. Group statements by
// [Statement.Area] instead.
func Areas() []Area { return []Area{Files, Network, Programs, Secrets, Kernel, Resources} }

// Statement is one line of the blast radius.
type Statement struct {
	Area Area `json:"area"`
	// Text is a phrase that completes "the workload can" or "the workload cannot".
	Text string `json:"text"`
	// Witness is an example of the statement, if it can be written as an access.
	// [policy.Decider.Decide] allows it for a statement in [Radius.Can], returns a guarded denial
	// for one in [Radius.Guarded], and returns an unconditional denial for one in [Radius.Cannot].
	Witness policy.Access `json:"witness,omitzero"`
}

// Radius is the blast radius: the worst that a hostile workload can do under a policy. Its lists
// are complete. [Result.Folder] shortens them for display.
type Radius struct {
	Can []Statement `json:"can"`
	// Guarded lists what a deny entry forbids reading inside a granted directory. The denial is
	// immediate for files that exist at launch, and takes effect after a short delay for files that
	// the host creates later. Reports label these statements "denied*".
	Guarded []Statement `json:"guarded"`
	// Cannot is empty if the workload can take over the host.
	Cannot []Statement `json:"cannot"`
	// Chains lists what the workload can do by combining several accesses, the worst first.
	Chains []Statement `json:"chains"`
	// Notes are caveats that apply to the statements.
	Notes []string `json:"notes"`
	// Sources are where data can come from.
	Sources []Flow `json:"sources"`
	// Sinks are where data can go.
	Sinks []Flow `json:"sinks"`
}

// Flow is a source from which data enters a sandbox, or a sink to which it can leave.
//
// Deprecated: Flows are labels for the diagram in sbxc's HTML report. Use the statements
// in [Radius.Can] instead.
type Flow struct {
	Area Area   `json:"area"`
	Name string `json:"name"`
	// Detail describes the kind of access in a few words.
	Detail string `json:"detail"`
	// Severity is the highest severity among the findings on the entry that allows the flow.
	Severity Severity `json:"severity"`
}

// radiusBuilder collects the statements of a Radius.
type radiusBuilder struct {
	*analysis
	Radius
	ranked []rankedChain
}

func (a *analysis) radius(findings []Finding) Radius {
	r := radiusBuilder{analysis: a, Radius: Radius{Can: []Statement{}, Guarded: []Statement{}, Cannot: []Statement{}, Chains: []Statement{}}}
	r.files()
	r.network()
	r.programs()
	r.secrets()
	r.kernel()
	r.resources()
	r.chains(findings)
	if len(a.Drifted) > 0 {
		r.clearDenials(a.driftReason())
	}
	r.flows()
	if slices.ContainsFunc(a.grants, func(g hostGrant) bool { return !g.Path.InWorkspace() && !g.Origin.FromPreset() }) {
		r.note("If a granted path is a symbolic link, its target is granted too. Lint does not see this machine's links.")
	}
	r.note(fmt.Sprintf("Lint assumes that the home directory is %s and the workspace is %s.", a.layout.Home, a.layout.Workspace))
	return r.Radius
}

func (r *radiusBuilder) can(area Area, text string, witness policy.Access) {
	if witness.Verb != "" && !r.allows(witness) {
		witness = policy.Access{}
	}
	r.Can = append(r.Can, Statement{area, text, witness})
}

// cannot adds a denial, but only if Decide denies one of the witnesses unconditionally. A
// witness that the broker refuses is inside a grant, so it shows nothing about the paths outside.
func (r *radiusBuilder) cannot(area Area, text string, witnesses ...policy.Access) {
	for _, witness := range witnesses {
		if d := r.Decide(witness); d.Effect == policy.Deny && !d.Guarded && !d.Private && !refusedByBroker(d) {
			r.Cannot = append(r.Cannot, Statement{area, text, witness})
			return
		}
	}
}

func refusedByBroker(d policy.Decision) bool {
	return d.Effect == policy.Deny && slices.Contains(d.Layers, policy.LayerBroker)
}

// clearDenials removes every denial, and adds a note that explains why.
func (r *radiusBuilder) clearDenials(reason string) {
	r.Guarded, r.Cannot = []Statement{}, []Statement{}
	r.Notes = []string{"No denials are listed, because " + reason + "."}
}

func (r *radiusBuilder) note(text string) {
	if !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func pathAccesses(verb policy.Verb, paths ...policy.Path) []policy.Access {
	var accesses []policy.Access
	for _, p := range paths {
		accesses = append(accesses, policy.Access{Verb: verb, Path: p})
	}
	return accesses
}

// otherIf returns "other " for a denial of everything except what has been granted.
func otherIf(granted bool) string {
	if granted {
		return "other "
	}
	return ""
}
