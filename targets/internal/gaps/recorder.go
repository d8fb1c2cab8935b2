// Package gaps records how an export differs from its policy. It checks each witness with
// Decide, so a target may propose witnesses that do not apply to the policy.
package gaps

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Recorder collects the gaps, losses and notes of one export.
type Recorder struct {
	Policy  *policy.Policy
	Layout  policy.Layout
	Decider *policy.Decider

	guards func() []policy.Guard
	// guardTree has the result of guards, which includes no except entry.
	guardTree func() *policy.Tree
	// exceptions has the first except entry of each scope.
	exceptions map[int]policy.PathRule

	gaps, losses differenceSet
	notes        []string
}

// differenceSet is a list of differences. It merges those that come from one preset and have one cause.
type differenceSet struct {
	list  []export.Difference
	index map[entry]int
}

type entry struct {
	feature      export.Feature
	why, subject string
}

func (c *differenceSet) add(d export.Difference) {
	key := entry{d.Feature, d.Why, d.Witness}
	if d.Origin.FromPreset() {
		key.subject = d.Origin.File
	}
	if i, known := c.index[key]; known {
		if c.list[i].Witness != d.Witness {
			c.list[i].More++
		}
		return
	}
	if c.index == nil {
		c.index = map[entry]int{}
	}
	c.index[key], c.list = len(c.list), append(c.list, d)
}

func (c *differenceSet) sorted() []export.Difference {
	order := export.Features()
	list := append([]export.Difference{}, c.list...)
	slices.SortStableFunc(list, func(a, b export.Difference) int {
		return cmp.Or(slices.Index(order, a.Feature)-slices.Index(order, b.Feature), cmp.Compare(a.Why, b.Why))
	})
	return list
}

// New returns an empty recorder.
func New(p *policy.Policy, layout policy.Layout) *Recorder {
	rec := &Recorder{Policy: p, Layout: layout, Decider: p.Decider(layout), exceptions: map[int]policy.PathRule{}}
	for _, rule := range slices.Backward(p.Paths) {
		if rule.Kind == policy.PathExcept {
			rec.exceptions[rule.Scope] = rule
		}
	}
	rec.guards = sync.OnceValue(rec.lowerGuards)
	rec.guardTree = sync.OnceValue(func() *policy.Tree { return policy.Arrange(layout, p.Grants(), rec.guards()) })
	return rec
}

// Result returns the files together with everything recorded.
func (rec *Recorder) Result(files ...export.File) *export.Result {
	return &export.Result{Files: files, Gaps: rec.gaps.sorted(), Losses: rec.losses.sorted(), Notes: append([]string{}, rec.notes...)}
}

// Denies reports whether the policy keeps an access from reaching the host, or requires
// approval for it.
func (rec *Recorder) Denies(a policy.Access) bool {
	decision := rec.Decider.Decide(a)
	return decision.Effect != policy.Allow || decision.Private
}

// GapIfDenied records a gap for the first of the accesses that the policy denies, and
// reports whether there is one. The export must allow them all.
func (rec *Recorder) GapIfDenied(feature export.Feature, why string, origin policy.Origin, accesses ...policy.Access) bool {
	i := slices.IndexFunc(accesses, rec.Denies)
	if i >= 0 {
		rec.gaps.add(export.Difference{Feature: feature, Witness: accesses[i].String(), Access: &accesses[i], Why: why, Origin: origin})
	}
	return i >= 0
}

// Gap records a gap whose witness the access notation cannot express.
func (rec *Recorder) Gap(feature export.Feature, why string, origin policy.Origin, witness string) {
	rec.gaps.add(export.Difference{Feature: feature, Witness: witness, Why: why, Origin: origin})
}

// LossIfAllowed records a loss for an access that the export denies, unless the policy denies it too.
func (rec *Recorder) LossIfAllowed(feature export.Feature, why string, origin policy.Origin, a policy.Access) {
	if rec.Decider.Decide(a).Effect != policy.Deny {
		rec.losses.add(export.Difference{Feature: feature, Witness: a.String(), Access: &a, Why: why, Origin: origin})
	}
}

// Loss records a loss whose witness the access notation cannot express.
func (rec *Recorder) Loss(feature export.Feature, why string, origin policy.Origin, witness string) {
	rec.losses.add(export.Difference{Feature: feature, Witness: witness, Why: why, Origin: origin})
}

// Note records an assumption that the export relies on.
func (rec *Recorder) Note(format string, args ...any) {
	rec.notes = append(rec.notes, fmt.Sprintf(format, args...))
}

// Accesses parses constant witnesses. It panics on a malformed one.
func Accesses(texts ...string) []policy.Access {
	accesses := make([]policy.Access, len(texts))
	for i, text := range texts {
		var err error
		if accesses[i], err = policy.ParseAccess(text); err != nil {
			panic(err)
		}
	}
	return accesses
}
