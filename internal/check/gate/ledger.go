package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// ledger merges the results of all environments, so that a problem which several have is one finding.
type ledger struct {
	policies []*checked
	byRef    map[PolicyRef]*checked
}

// checked is one policy, under every environment.
type checked struct {
	// member is the policy under the first of them.
	member       *member
	environments int
	variants     []*variant
	records      []*record
	byFinding    map[recordKey]*record
}

// variant is a policy's result under the environments that give its variables the same values.
type variant struct {
	Result
	values  string
	records []*record
	// defaults means that only the pass without environments has these values.
	defaults bool
}

// record is one distinct finding of a policy.
type record struct {
	Finding
	// cause is set for an effect, and area for a gain.
	cause cause
	area  policy.Area
	// owner is the variant that shows the finding.
	owner *variant
	// members is the policy under each environment that has the finding, and member the first of them.
	members []*member
	member  *member
	// shownMatch replaces Match in the outcome, if it is set.
	shownMatch string
	// grouped means that another finding lists this one, and dropped that it is no finding after all.
	grouped, dropped bool
}

type recordKey struct {
	lint.Finding
	cause cause
}

func newLedger() *ledger { return &ledger{byRef: map[PolicyRef]*checked{}} }

func (m *member) ref() PolicyRef { return PolicyRef{m.File, m.Policy.Name} }

// values is equal under two environments if they give the policy the same meaning, now and in the base.
func (m *member) values() string {
	if m.Base != nil && m.Base.Policy != nil {
		return fmt.Sprintf("%q %q", m.Policy.Variables, m.Base.Policy.Variables)
	}
	return fmt.Sprintf("%q", m.Policy.Variables)
}

func (c *checked) variantOf(m *member) *variant {
	values := m.values()
	if i := slices.IndexFunc(c.variants, func(v *variant) bool { return v.values == values }); i >= 0 {
		return c.variants[i]
	}
	return nil
}

// covers reports whether a policy has been checked with a member's values.
func (l *ledger) covers(m *member) bool {
	c := l.byRef[m.ref()]
	return c != nil && c.variantOf(m) != nil
}

func (l *ledger) add(m *member, result *lint.Result, causes map[string]cause) {
	c := l.byRef[m.ref()]
	if c == nil {
		c = &checked{member: m, byFinding: map[recordKey]*record{}}
		l.policies, l.byRef[m.ref()] = append(l.policies, c), c
	}
	c.environments++
	v := c.variantOf(m)
	if v == nil {
		v = &variant{Result: Result{Result: *result, RenamedFrom: m.renamedFrom}, values: m.values(), defaults: m.env.defaults}
		c.variants = append(c.variants, v)
	}
	v.Environments = withName(v.Environments, m.env.name)
	areas := map[string]policy.Area{}
	if result.Change != nil {
		for _, gain := range result.Change.Gained {
			areas[gain.Text] = gain.Area
		}
	}
	for _, f := range result.Findings {
		key := recordKey{Finding: f}
		if isEffect(f) {
			key.cause = causes[f.Match]
		}
		rec := c.byFinding[key]
		if rec == nil {
			rec = &record{Finding: Finding{Finding: f}, cause: key.cause, area: areas[f.Match], owner: v, member: m}
			c.records, c.byFinding[key] = append(c.records, rec), rec
		}
		rec.Environments, rec.members = withName(rec.Environments, m.env.name), append(rec.members, m)
		v.records = append(v.records, rec)
	}
}

func withName(names []string, name string) []string {
	if name == "" || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// narrowEnvironments takes the environments off the findings that all of them have. A waiver is stale only if it is so in all.
func (l *ledger) narrowEnvironments() {
	for _, c := range l.policies {
		for _, rec := range c.records {
			if len(rec.Environments) == c.environments {
				rec.Environments = nil
			}
			rec.dropped = rec.Rule == staleWaiver && rec.Environments != nil
		}
	}
}

const staleWaiver = "stale-waiver"

func (l *ledger) results() []Result {
	results := []Result{}
	for _, c := range l.policies {
		for _, rec := range c.records {
			if !rec.grouped && !rec.dropped {
				rec.Match = cmp.Or(rec.shownMatch, rec.Match)
				rec.owner.Findings = append(rec.owner.Findings, rec.Finding)
			}
		}
		for _, v := range c.variants {
			v.Grade = lint.None
			for _, rec := range v.records {
				if !rec.dropped {
					v.Grade = max(v.Grade, rec.Severity)
				}
			}
			// The defaults get a row of their own only for what no environment shows.
			if !v.defaults || slices.ContainsFunc(c.records, func(rec *record) bool { return rec.owner == v }) {
				slices.SortStableFunc(v.Findings, func(a, b Finding) int { return cmp.Compare(b.Severity, a.Severity) })
				results = append(results, v.Result)
			}
		}
	}
	return results
}
