package policy

import (
	"cmp"
	"slices"
)

// Area is the part of a policy that a [Change] lies in.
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

// Change is something that one policy allows and the other does not. There is one
// for each cause, however many accesses it opens.
type Change struct {
	Area Area `json:"area"`
	// Text names the whole change, as a phrase that follows "can". It holds no
	// position, and differs when the change grows, so a waiver matches it.
	Text string `json:"text"`
	// Witness is one instance, which no other change of the same list has. Where
	// the access notation cannot say it, it has a spelling of its own.
	Witness string `json:"witness"`
	// Access is the witness if the notation can say it. Decide confirms it on Layout.
	Access *Access `json:"-"`
	Layout Layout  `json:"-"`
	// Origin is the entry that allows it, in the policy that does.
	Origin Origin `json:"origin,omitzero"`
}

// Verdict sums up a [Comparison].
type Verdict string

// The verdicts.
const (
	Same     Verdict = "same"
	Narrower Verdict = "narrower"
	Wider    Verdict = "wider"
	Mixed    Verdict = "mixed"
)

// Comparison is how two policies differ in meaning.
type Comparison struct {
	Gained []Change `json:"gained"`
	Lost   []Change `json:"lost"`
	// Undecided says where the search for gains gave up, so that more may be gained
	// than is listed. A gate fails on it.
	Undecided []string `json:"undecided,omitempty"`
}

// Widens reports whether anything is gained, or may be.
func (c Comparison) Widens() bool { return len(c.Gained) > 0 || len(c.Undecided) > 0 }

// Verdict counts what is undecided as gained.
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

// Compare finds what newer allows that older does not, and the reverse. Paths are
// compared on the layout, and again with the home directory and the workspace moved
// apart, so that no gain hides behind where they happen to lie.
func Compare(older, newer *Policy, layout Layout) Comparison {
	a, b := sideOf(older, layout), sideOf(newer, layout)
	gained, undecided := (&search{old: a, new: b}).run()
	lost, _ := (&search{old: b, new: a}).run()
	return Comparison{Gained: gained, Lost: lost, Undecided: undecided}
}

// Exceeds lists in Gained what p allows and the boundary does not. A boundary
// bounds only the quotas that it states, says nothing of env.set, and lets through
// a secret from the environment that it does not name.
func Exceeds(p, boundary *Policy, layout Layout) Comparison {
	gained, undecided := (&search{old: sideOf(boundary, layout), new: sideOf(p, layout), boundary: true}).run()
	return Comparison{Gained: gained, Lost: []Change{}, Undecided: undecided}
}

// side is a policy made ready for comparison.
type side struct {
	*Decider
	layout Layout
	// apart decides on the second layout.
	apart *Decider
}

func sideOf(p *Policy, layout Layout) side {
	apart := Layout{Home: "/(home)", Workspace: "/(workspace)", Links: layout.Links}
	return side{p.Decider(layout), layout, p.Decider(apart)}
}

// search looks for what new allows and old does not.
type search struct {
	old, new side
	boundary bool

	changes   []Change
	undecided []string
	// steps is what is left of the budget of the area being searched.
	steps int
}

// searchBudget keeps a hostile pair of policies to a few seconds in each area.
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

// spend reports whether the budget allows n more steps.
func (s *search) spend(n int) bool {
	s.steps -= n
	return s.steps >= 0
}

// gains reports whether Decide itself finds that the access is gained.
func gains(older, newer *Decider, a Access) bool {
	before, after := older.Decide(a), newer.Decide(a)
	return after.Effect.rank() > before.Effect.rank() || after.ReachesHost() && !before.ReachesHost()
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

// distinct sorts changes, and joins those that share a witness.
func distinct(changes []Change) []Change {
	areas := []Area{AreaFiles, AreaNetwork, AreaPrograms, AreaSecrets, AreaEnvironment, AreaKernel, AreaResources, AreaChecks}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Witness, b.Witness), cmp.Compare(a.Text, b.Text))
	})
	joined := make([]Change, 0, len(changes))
	for i, c := range changes {
		switch {
		case i == 0 || c.Witness != changes[i-1].Witness:
			joined = append(joined, c)
		case c.Text != changes[i-1].Text:
			joined[len(joined)-1].Text += "; " + c.Text
		}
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
