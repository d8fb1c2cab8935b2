package gate

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/internal/check/config"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// group is the effects of one cause, which become one finding.
type group struct {
	cause
	// shares has the effects on each affected policy.
	shares []*share
}

// groupEffects sorts the effects by their causes. A parent's own effects join those that its edit has on its children.
func groupEffects(all *ledger) (groups []*group) {
	editedParents := map[policyID]bool{}
	for _, c := range all.policies {
		for _, rec := range c.records {
			editedParents[rec.cause.at] = editedParents[rec.cause.at] || rec.cause.kind == parentEdit
		}
	}
	byCause := map[cause]*group{}
	for _, c := range all.policies {
		for _, rec := range c.records {
			if !isEffect(rec.Finding.Finding) {
				continue
			}
			key := rec.cause
			if key.kind != newPolicy && (editedParents[key.at] || rec.member.self.foreign) {
				key.kind = parentEdit
			}
			g := byCause[key]
			if g == nil {
				g = &group{cause: key}
				groups, byCause[key] = append(groups, g), g
			}
			if id := c.member.self.id; len(g.shares) == 0 || g.shares[len(g.shares)-1].id != id {
				g.shares = append(g.shares, &share{id: id})
			}
			last := g.shares[len(g.shares)-1]
			last.records = append(last.records, rec)
		}
	}
	return groups
}

// group replaces the effects of each cause with one finding.
func (r *run) group(all *ledger) {
	groups := groupEffects(all)
	if len(groups) == 0 {
		return
	}
	book := r.newWaiverBook(all)
	ungrouped := map[*checked]bool{}
	for _, g := range groups {
		// A policy that waives each of its effects by name keeps a finding, and a reason, for each.
		if g.shares = slices.DeleteFunc(g.shares, (*share).waivedOneByOne); len(g.shares) == 0 {
			continue
		}
		if first := g.shares[0]; g.kind == ownEdit || g.kind == newParents && len(first.records) == 1 {
			ungrouped[all.byRef[first.member().ref()]] = true
			continue
		}
		finding := r.findingOf(g, book)
		if g.kind == parentEdit {
			r.out.Shared = append(r.out.Shared, finding)
		} else {
			owner := g.shares[0].records[0].owner
			owner.Findings = append(owner.Findings, finding)
		}
	}
	for c := range ungrouped {
		book.applyToOwn(c)
	}
	book.dropStaleFindings(all)
}

func (r *run) findingOf(g *group, book *waiverBook) Finding {
	first := g.shares[0].records[0]
	homes, foreign := book.homesOf(g)
	f := Finding{Finding: lint.Finding{Rule: first.Rule, Severity: first.Severity, Policy: g.at.name}}
	var items []string
	for _, s := range g.shares {
		items = append(items, s.item())
		for _, rec := range s.records {
			rec.grouped = true
			f.Gains = append(f.Gains, Gain{
				PolicyRef: rec.member.ref(), Text: phraseOf(rec), Witness: rec.Witness, Preset: rec.Preset, Environments: rec.Environments,
			})
		}
	}
	// Moving a guarded directory is the least telling of the accesses that a guard prevents.
	example := f.Gains[max(0, slices.IndexFunc(f.Gains, func(gain Gain) bool { return !strings.HasPrefix(gain.Witness, "delete ") }))]
	f.Witness = example.Witness
	f.Message, f.Match, f.Waiver = g.message(example, len(f.Gains)), strings.Join(items, itemSeparator), waiverFor(items)

	where := "this policy"
	switch {
	case len(homes) == 0:
		where = config.FileName
		f.File, f.Line, f.Column = locate(first.member, first.member.blockOf(g.at).Declared)
	case foreign:
		f.Policy, where = homes[0].block.Name, "a policy that extends it, such as this one,"
		f.File, f.Line, f.Column = locate(homes[0].member, homes[0].via)
	default:
		f.File, f.Line, f.Column = locate(homes[0].member, g.position(homes[0]))
	}
	f.Fix = fmt.Sprintf("Undo the change, or add this waiver to %s and fill in the reason.", where)
	book.apply(&f, g, homes, foreign)
	return f
}

func phraseOf(rec *record) string {
	return strings.TrimPrefix(strings.TrimPrefix(rec.Message, "the workload "), "the policy ")
}

func (g *group) message(gain Gain, gains int) string {
	lead := ""
	if gains > 1 {
		lead = "for example, "
	}
	example := lead + "it " + gain.Text
	switch m := g.shares[0].member(); {
	case g.kind == newPolicy && m.env.defaults:
		return "the policy now loads without an environment's values; " + example
	case g.kind == newPolicy:
		return "the policy is new; " + example
	case g.kind == newParents:
		return "the change to extends widens the policy; " + example
	}
	affected := "1 policy"
	if len(g.shares) > 1 {
		affected = fmt.Sprintf("%d policies", len(g.shares))
	}
	return fmt.Sprintf("the change to %q widens %s; %s%q %s", g.at.name, affected, lead, gain.Name, gain.Text)
}

// position returns the first entry in a home's block that allows one of the effects, or else the start of the block.
func (g *group) position(h home) policy.Position {
	if g.kind == newPolicy {
		return h.block.Declared
	}
	for _, s := range g.shares {
		for _, rec := range s.records {
			if rec.member != h.member {
				continue
			}
			file, _, _ := locate(h.member, h.block.Declared)
			at := policy.Position{File: h.block.Declared.File, Line: rec.Line, Column: rec.Column}
			if b := h.member.blockAt(at, false); rec.File == file && b != nil && b.id == h.block.id {
				return at
			}
		}
	}
	return h.block.Declared
}

// locate returns the place of a position in a member's ancestry, as findings name it.
func locate(m *member, at policy.Position) (file string, line, column int) {
	if m.Compiled {
		return m.File, 1, 1
	}
	return path.Join(path.Dir(m.File), at.File), at.Line, at.Column
}

func (m *member) blockOf(id policyID) *block {
	if i := slices.IndexFunc(m.ancestors, func(b block) bool { return b.id == id }); i >= 0 {
		return &m.ancestors[i]
	}
	return &m.self
}

// waiverFor writes one item on each line, so that a reviewer can read which policies gain.
func waiverFor(items []string) string {
	if len(items) == 1 {
		return waiving.Block(waiving.AccessWidened, items[0])
	}
	var list strings.Builder
	for _, item := range items {
		fmt.Fprintf(&list, "    %s,\n", hclquote.Quote(item))
	}
	return waiving.BlockWith(waiving.AccessWidened, fmt.Sprintf("join(%q, [\n%s  ])", itemSeparator, &list))
}
