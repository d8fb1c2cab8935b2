// Package ledger keeps the account of how an export differs from its policy. It
// asks Decide about every witness, so a target may offer one that need not apply.
package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Ledger is the account of one export.
type Ledger struct {
	Policy  *policy.Policy
	Layout  policy.Layout
	Decider *policy.Decider

	gaps, losses column
	notes        []string
}

// column lists differences, with one for all that a preset adds for one cause.
type column struct {
	list  []export.Difference
	index map[entry]int
}

type entry struct {
	feature      export.Feature
	why, subject string
}

func (c *column) add(d export.Difference) {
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

func (c *column) sorted() []export.Difference {
	order := export.Features()
	list := append([]export.Difference{}, c.list...)
	slices.SortStableFunc(list, func(a, b export.Difference) int {
		return cmp.Or(slices.Index(order, a.Feature)-slices.Index(order, b.Feature), cmp.Compare(a.Why, b.Why))
	})
	return list
}

// New opens an account.
func New(p *policy.Policy, layout policy.Layout) *Ledger {
	return &Ledger{Policy: p, Layout: layout, Decider: p.Decider(layout)}
}

// Close returns the export.
func (l *Ledger) Close(files ...export.File) *export.Result {
	return &export.Result{Files: files, Gaps: l.gaps.sorted(), Losses: l.losses.sorted(), Notes: append([]string{}, l.notes...)}
}

// Denies reports whether the policy keeps an access from the host, or asks first.
func (l *Ledger) Denies(a policy.Access) bool {
	decision := l.Decider.Decide(a)
	return decision.Effect != policy.Allow || decision.Private
}

// Allows records a gap for the first of the accesses that the policy denies, and
// reports whether there is one. The export must allow them all.
func (l *Ledger) Allows(feature export.Feature, why string, origin policy.Origin, accesses ...policy.Access) bool {
	i := slices.IndexFunc(accesses, l.Denies)
	if i >= 0 {
		l.gaps.add(export.Difference{Feature: feature, Witness: accesses[i].String(), Access: &accesses[i], Why: why, Origin: origin})
	}
	return i >= 0
}

// Gap records a gap that the access notation cannot say.
func (l *Ledger) Gap(feature export.Feature, why string, origin policy.Origin, witness string) {
	l.gaps.add(export.Difference{Feature: feature, Witness: witness, Why: why, Origin: origin})
}

// Refuses records a loss, if the policy does not deny the access either.
func (l *Ledger) Refuses(feature export.Feature, why string, origin policy.Origin, a policy.Access) {
	if l.Decider.Decide(a).Effect != policy.Deny {
		l.losses.add(export.Difference{Feature: feature, Witness: a.String(), Access: &a, Why: why, Origin: origin})
	}
}

// Loss records a loss that the access notation cannot say.
func (l *Ledger) Loss(feature export.Feature, why string, origin policy.Origin, witness string) {
	l.losses.add(export.Difference{Feature: feature, Witness: witness, Why: why, Origin: origin})
}

// Note records something that the export relies on.
func (l *Ledger) Note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// Accesses reads witnesses that the program itself spells.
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
