package policy

import (
	"cmp"
	"slices"
	"strings"
)

// Area is the part of a policy that a [Change] belongs to.
type Area string

// The areas.
const (
	AreaFiles       Area = "files"
	AreaNetwork     Area = "network"
	AreaPrograms    Area = "programs"
	AreaSecrets     Area = "secrets"
	AreaEnvironment Area = "environment"
	AreaKernel      Area = "kernel"
	AreaResources   Area = "resources"
	AreaChecks      Area = "checks"
)

// Change is something that one policy allows and the other does not. There is one for each
// cause, however many accesses that cause allows.
type Change struct {
	Area Area `json:"area"`
	// Text describes the whole change, as a phrase that follows "can". Waivers match it, so
	// it contains no source position, and it differs when the change grows.
	Text string `json:"text"`
	// Witness is one example of the change, which no other change in the same list has. It
	// is in the access notation where possible, and has its own syntax otherwise.
	Witness string `json:"witness"`
	// Access is the witness, if the access notation can express it. Decide confirms it on
	// Layout.
	Access *Access `json:"-"`
	Layout Layout  `json:"-"`
	// Origin is the entry that allows the change, in the policy that allows it.
	Origin Origin `json:"origin,omitzero"`
}

// Verdict summarises a [Comparison].
type Verdict string

// The verdicts.
const (
	Same     Verdict = "same"
	Narrower Verdict = "narrower"
	Wider    Verdict = "wider"
	Mixed    Verdict = "mixed"
)

// Comparison lists the differences between what two policies allow.
type Comparison struct {
	Gained []Change `json:"gained"`
	Lost   []Change `json:"lost"`
	// Undecided explains where the search for gains was abandoned, so that more may be
	// gained than is listed. The CI gate fails if it is not empty.
	Undecided []string `json:"undecided,omitempty"`
}

// Widens reports whether anything is gained, or may be.
func (c Comparison) Widens() bool { return len(c.Gained) > 0 || len(c.Undecided) > 0 }

// Verdict summarises the comparison. Anything undecided counts as gained.
func (c Comparison) Verdict() Verdict {
	switch lost := len(c.Lost) > 0; {
	case c.Widens() && lost:
		return Mixed
	case c.Widens():
		return Wider
	case lost:
		return Narrower
	}
	return Same
}

// Compare finds what newer allows and older does not, and the reverse. Paths are compared
// on the layout, and again with the home directory and the workspace in unrelated places,
// so that the result does not depend on where those two are.
func Compare(older, newer *Policy, layout Layout) Comparison {
	a, b := sideOf(older, layout), sideOf(newer, layout)
	gained, undecided := (&search{old: a, new: b}).run()
	lost, _ := (&search{old: b, new: a}).run()
	return Comparison{Gained: gained, Lost: lost, Undecided: undecided}
}

// Exceeds lists in Gained what p allows and the boundary does not. A boundary limits only
// the quotas that it sets. It does not limit env.set, or a secret from a variable that it
// does not name. It judges a secret by its source, under any name.
func Exceeds(p, boundary *Policy, layout Layout) Comparison {
	return exceeds(sideOf(p, layout), sideOf(boundary, layout))
}

// Exceeds is like the function [Exceeds], on the layout of d. It is faster for many policies and one boundary,
// whose decider must have that layout too.
func (d *Decider) Exceeds(boundary *Decider) Comparison {
	// Only the boundary keeps its second tree, since only it is compared again.
	layout := d.tree().layout
	return exceeds(side{d, layout, d.policy.Decider(relocate(layout))}, side{boundary, boundary.tree().layout, boundary.relocated()})
}

func exceeds(p, boundary side) Comparison {
	gained, undecided := (&search{old: boundary, new: p, boundary: true}).run()
	return Comparison{Gained: gained, Lost: []Change{}, Undecided: undecided}
}

// side is one of the two policies, prepared for comparison.
type side struct {
	*Decider
	layout Layout
	// relocated decides on the second layout, in which the home directory and the workspace
	// are unrelated to every other path.
	relocated *Decider
}

func sideOf(p *Policy, layout Layout) side {
	return side{p.Decider(layout), layout, p.Decider(relocate(layout))}
}

func relocate(layout Layout) Layout {
	return Layout{Home: "/(home)", Workspace: "/(workspace)", Links: layout.Links}
}

// search looks for what new allows and old does not.
type search struct {
	old, new side
	boundary bool
	// sources has the names of a boundary's secrets, by their sources.
	sources map[string][]string

	changes   []Change
	undecided []string
	// steps is the remaining budget of the area being searched.
	steps int
}

// searchBudget limits a hostile pair of policies to a few seconds in each area.
const searchBudget = 10_000_000

func (s *search) run() ([]Change, []string) {
	s.bounded("paths", s.files)
	s.bounded("egress rules", s.network)
	s.process()
	s.limits()
	return distinct(s.changes), s.undecided
}

func (s *search) bounded(what string, look func()) {
	s.steps = searchBudget
	if look(); s.steps < 0 {
		s.undecided = append(s.undecided, "the "+what+" overlap in too many ways to compare them all; use fewer wildcards, or make the change in smaller steps")
	}
}

// spend charges n steps, and reports whether the budget allows them.
func (s *search) spend(n int) bool {
	s.steps -= n
	return s.steps >= 0
}

// gains reports whether Decide itself finds that the access is gained.
func gains(older, newer *Decider, a Access) bool {
	before, after := older.Decide(a), newer.Decide(a)
	if before.ReachesHost() != after.ReachesHost() {
		return after.ReachesHost()
	}
	return after.Effect.rank() > before.Effect.rank()
}

func (e Effect) rank() int { return slices.Index([]Effect{Deny, Ask, Allow}, e) }

// probe records a change if the access is gained.
func (s *search) probe(area Area, a Access, text string) bool {
	if !gains(s.old.Decider, s.new.Decider, a) {
		return false
	}
	s.record(Change{Area: area, Text: text, Access: &a, Origin: s.new.Decide(a).Origin})
	return true
}

func (s *search) record(c Change) {
	if c.Access != nil {
		c.Witness = c.Access.String()
	}
	if c.Layout.Home == "" {
		c.Layout = s.new.layout
	}
	if c.Origin.File == "" {
		c.Origin = s.new.policy.Origin
	}
	s.changes = append(s.changes, c)
}

// distinct sorts changes, and merges those that share a witness.
func distinct(changes []Change) []Change {
	areas := []Area{AreaFiles, AreaNetwork, AreaPrograms, AreaSecrets, AreaEnvironment, AreaKernel, AreaResources, AreaChecks}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Witness, b.Witness), cmp.Compare(a.Text, b.Text),
			cmp.Compare(a.Origin.File, b.Origin.File), a.Origin.Line-b.Origin.Line, a.Origin.Column-b.Origin.Column)
	})
	joined := make([]Change, 0, len(changes))
	for rest := changes; len(rest) > 0; {
		first := rest[0]
		var texts []string
		for ; len(rest) > 0 && rest[0].Witness == first.Witness; rest = rest[1:] {
			texts = append(texts, rest[0].Text)
		}
		first.Text = strings.Join(slices.Compact(texts), "; ")
		joined = append(joined, first)
	}
	sorted := make([]Change, 0, len(joined))
	for _, area := range areas {
		for _, c := range joined {
			if c.Area == area {
				sorted = append(sorted, c)
			}
		}
	}
	return sorted
}
