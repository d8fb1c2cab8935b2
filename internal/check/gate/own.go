package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/policy"
)

// This file has the effects of a policy's own entries, each of which stays a finding.

// applyToOwn accepts a policy's own effects with the waivers that package lint does not know: one that names the limits
// of a gain, and the one that a check together with the policy's children prints.
func (book *waiverBook) applyToOwn(c *checked) {
	all := &share{id: c.member.self.id}
	for _, rec := range c.records {
		if rec.cause.at == all.id && rec.cause.kind != newPolicy {
			all.records = append(all.records, rec)
		}
	}
	own := home{member: c.member, block: &c.member.self}
	waivers := own.newWaivers()
	ofAll := book.byItem(waivers)[all.item()]
	for _, rec := range all.records {
		if rec.Waived || rec.grouped {
			continue
		}
		if exact := rec.exactMatch(); exact != rec.Match {
			rec.shownMatch, rec.Waiver = exact, waiving.Block(rec.Rule, exact)
		}
		match := cmp.Or(rec.shownMatch, rec.Match)
		candidates := []*placedWaiver{ofAll}
		for i := range waivers {
			if waivers[i].Rule == rec.Rule && waivers[i].Match == match {
				candidates = append(candidates, &waivers[i])
			}
		}
		for _, w := range candidates {
			if w != nil && book.terms.Problem(&w.Waiver) == "" {
				book.used[w.at], rec.Waived, rec.Reason = true, true, w.Reason
			}
		}
		if rec.File != rec.member.File {
			rec.Fix = fmt.Sprintf("Undo the change, or add this waiver to policy %q in %s and fill in the reason.", rec.Policy, rec.member.File)
		}
		rec.Fix = own.mergedNote(match) + rec.Fix
	}
}

// mergedNote explains why a waiver that a block already has does not apply.
func (h home) mergedNote(match string) string {
	if h.block.earlier == nil || !slices.ContainsFunc(h.block.earlier.Waivers, func(w policy.Waiver) bool { return w.Match == match }) {
		return ""
	}
	return "The base already has such a waiver, so a new one needs another reason. "
}

// exactMatch returns a match that stops matching if the gain grows. A gain's words name a whole grant in every
// environment, so they are enough only if nothing cuts a part out of it.
func (rec *record) exactMatch() string {
	var limits []string
	for _, m := range rec.members {
		for _, text := range limitsOf(m, rec) {
			limits = append(limits, m.env.name+" "+text)
		}
	}
	match := rec.Match
	if rec.Environments != nil {
		match += " in " + strings.Join(rec.Environments, " and ")
	}
	if limits != nil {
		match += fmt.Sprintf(" except what is denied (digest %s)", waiving.Digest(slices.Compact(slices.Sorted(slices.Values(limits)))...))
	}
	return norm.NFC.String(match)
}

// limitsOf returns the restrictions of an effect's area, if one may lie inside the entry that allows it.
func limitsOf(m *member, rec *record) []string {
	p, layout := m.Policy, policy.AssumedLayout()
	limited := false
	switch rec.area {
	case policy.AreaNetwork, policy.AreaSecrets:
		limited = len(p.Network.Deny) > 0 && strings.ContainsAny(rec.Match, "*/")
	case policy.AreaFiles:
		for _, grant := range p.Paths {
			if file, line, column := locate(m, grant.Origin.Editable()); file != rec.File || line != rec.Line || column != rec.Column || grant.Path.IsGlob() {
				continue
			}
			limited = limited || slices.ContainsFunc(p.Guards(), func(guard policy.Guard) bool {
				// A preset's **/ entries lie in every grant, and would make every waiver a digest.
				fixed, _ := guard.Fixed()
				return fixed == "" && !guard.Origin.FromPreset() || fixed != "" && policy.Within(layout.Resolve(fixed), layout.Resolve(grant.Path))
			})
		}
	}
	if !limited {
		return nil
	}
	return restrictions(p, rec.area)
}
