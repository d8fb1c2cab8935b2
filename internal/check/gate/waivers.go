package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/policy"
)

// home is a block of this repository in which a group's waiver may stand.
type home struct {
	member *member
	block  *block
	// via is the block's extends entry that leads to a foreign parent.
	via policy.Position
}

// waiverBook finds the waivers of groups.
type waiverBook struct {
	terms waiving.Terms
	// extenders maps each foreign parent to the blocks of this repository that extend it, directly or not.
	extenders map[policyID][]home
	// configured are the waivers that the change adds to the configuration.
	configured []placedWaiver
	used       map[policy.Position]bool
}

// placedWaiver is a waiver whose position is as findings name it.
type placedWaiver struct {
	policy.Waiver
	at policy.Position
}

func (r *run) terms() waiving.Terms {
	return waiving.Terms{Today: r.today, MaxDays: r.config.Lint.MaxWaiverDays, Reason: r.config.Lint.WaiverReason}
}

// configuredWaivers returns the waivers that the change adds to the configuration.
func (r *run) configuredWaivers() (placed []placedWaiver) {
	if r.proposed == nil {
		return nil
	}
	for _, w := range added(r.config.Waivers, r.proposed.Waivers) {
		placed = append(placed, placedWaiver{w, policy.Position{File: DisplayPath(r.proposed.Path), Line: w.Origin.Line}})
	}
	return placed
}

func (r *run) newWaiverBook(all *ledger) *waiverBook {
	book := &waiverBook{r.terms(), map[policyID][]home{}, r.configuredWaivers(), map[policy.Position]bool{}}
	for _, c := range all.policies {
		m := c.member
		for i := range m.ancestors {
			parent := &m.ancestors[i]
			// Each step leads to a descendant, so the chain ends at the member itself.
			for b, steps := parent, 0; parent.foreign && b != &m.self && steps < len(m.ancestors); steps++ {
				via := b.Via
				if b = cmp.Or(m.blockAt(via, false), &m.self); !b.foreign {
					book.extenders[parent.id] = append(book.extenders[parent.id], home{m, b, via})
				}
			}
		}
	}
	return book
}

// homesOf returns where a group's waiver may stand: in the block that was edited or, if that is
// foreign, in those that extend it. The waiver of a foreign block may also stand in the configuration.
func (book *waiverBook) homesOf(g *group) (homes []home, foreign bool) {
	m := g.shares[0].member()
	if b := m.blockOf(g.at); !b.foreign {
		return []home{{member: m, block: b}}, false
	}
	return book.extenders[g.at], true
}

func (h home) newWaivers() (placed []placedWaiver) {
	for _, w := range h.block.newWaivers() {
		file, line, column := locate(h.member, w.Origin.Position)
		placed = append(placed, placedWaiver{w, policy.Position{File: file, Line: line, Column: column}})
	}
	return placed
}

// byItem indexes waivers of gains by the items of their matches. Those that apply come first.
func (book *waiverBook) byItem(waivers []placedWaiver) map[string]*placedWaiver {
	index := map[string]*placedWaiver{}
	for i := range waivers {
		w := &waivers[i]
		if w.Rule != waiving.AccessWidened {
			continue
		}
		applies := book.terms.Problem(&w.Waiver) == ""
		for item := range strings.SplitSeq(w.Match, itemSeparator) {
			if applies || index[item] == nil {
				index[item] = w
			}
		}
	}
	return index
}

// apply waives a group's finding if the waivers have the item of each affected policy.
func (book *waiverBook) apply(f *Finding, g *group, homes []home, foreign bool) {
	var waivers []placedWaiver
	seen := map[policyID]bool{}
	for _, h := range homes {
		if !seen[h.block.id] {
			seen[h.block.id], waivers = true, append(waivers, h.newWaivers()...)
		}
	}
	if foreign {
		waivers = append(waivers, book.configured...)
	}
	// The same waiver may have been pasted into every policy that extends a foreign parent.
	items := map[string]bool{}
	index, covered, reason, note := book.byItem(waivers), true, "", ""
	for _, s := range g.shares {
		item := s.item()
		items[item] = true
		switch w := index[item]; {
		case w != nil && book.terms.Problem(&w.Waiver) == "":
			reason = cmp.Or(reason, w.Reason)
		case w != nil:
			covered, note = false, fmt.Sprintf("The waiver at %s %s. ", w.at, book.terms.Problem(&w.Waiver))
		default:
			covered = false
		}
	}
	for _, w := range waivers {
		if book.terms.Problem(&w.Waiver) == "" && slices.ContainsFunc(strings.Split(w.Match, itemSeparator), func(item string) bool { return items[item] }) {
			book.used[w.at] = true
		}
	}
	if len(homes) > 0 {
		note = cmp.Or(note, homes[0].mergedNote(f.Match))
	}
	if f.Fix = note + f.Fix; covered {
		f.Waived, f.Reason = true, reason
	}
}

// dropStaleFindings removes package lint's complaints about the waivers of groups, which it does not know.
func (book *waiverBook) dropStaleFindings(all *ledger) {
	for _, c := range all.policies {
		for _, rec := range c.records {
			if rec.Rule == staleWaiver && book.used[policy.Position{File: rec.File, Line: rec.Line, Column: rec.Column}] {
				rec.dropped = true
			}
		}
	}
}
