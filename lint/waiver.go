package lint

import (
	"cmp"
	"fmt"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/policy"
)

// waivers is a policy's waivers, and which of them have met a finding.
type waivers struct {
	inForce map[waiverKey][]*policy.Waiver
	used    map[waiverKey]bool
	// inert waivers accept a gain that is not under review: they were merged with it.
	inert map[*policy.Waiver]bool
}

type waiverKey struct{ rule, match string }

// keyOf spells a match as a witness is spelt, so that "get https://A.example/" finds its finding.
func keyOf(w *policy.Waiver) waiverKey {
	if access, err := policy.ParseAccess(w.Match); err == nil && w.Rule != widenedName {
		return waiverKey{w.Rule, access.String()}
	}
	return waiverKey{w.Rule, w.Match}
}

func (r *reach) expired(w *policy.Waiver) bool { return w.Expires != "" && w.Expires < r.set.today }

func (r *reach) readWaivers() *waivers {
	merged := map[[2]string]bool{}
	if r.Base != nil && r.Base.Policy != nil {
		for _, w := range r.Base.Policy.Waivers {
			if w.Rule == widenedName {
				merged[[2]string{w.Match, w.Reason}] = true
			}
		}
	}
	all := &waivers{map[waiverKey][]*policy.Waiver{}, map[waiverKey]bool{}, map[*policy.Waiver]bool{}}
	for i := range r.policy.Waivers {
		switch w := &r.policy.Waivers[i]; {
		case w.Rule == widenedName && w.Match == "":
		case w.Rule == widenedName && (r.Base == nil || merged[[2]string{w.Match, w.Reason}]):
			all.inert[w] = true
		case !r.expired(w) && w.Reason != "" && w.Reason != unwrittenReason:
			all.inForce[keyOf(w)] = append(all.inForce[keyOf(w)], w)
		}
	}
	return all
}

func (all *waivers) apply(f *Finding) {
	for _, key := range []waiverKey{{f.Rule, f.Match}, {f.Rule, ""}} {
		if found := all.inForce[key]; found != nil {
			all.used[key] = true
			f.Waived, f.Reason = true, cmp.Or(f.Reason, found[0].Reason)
		}
	}
}

// unwrittenReason is the reason of a waiver that was pasted and not filled in.
const unwrittenReason = "Say why this is needed."

func waiveBlock(rule, match string) string {
	return fmt.Sprintf("waive %q {\n  match  = %s\n  reason = %q\n}", rule, hclquote.Quote(match), unwrittenReason)
}
