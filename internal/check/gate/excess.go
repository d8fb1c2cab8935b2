package gate

import (
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

const boundaryExceeded = "boundary-exceeded"

// groupExcess gives an entry one finding, however many accesses and policies it takes beyond the boundary.
func (r *run) groupExcess(all *ledger) {
	var order []policy.Position
	byEntry := map[policy.Position][]*record{}
	for _, c := range all.policies {
		for _, rec := range c.records {
			// What no entry causes is reported at the start of the policy, so that position is no single cause.
			file, line, column := locate(rec.member, rec.member.Policy.Origin.Position)
			at := policy.Position{File: rec.File, Line: rec.Line, Column: rec.Column}
			if rec.Rule != boundaryExceeded || at == (policy.Position{File: file, Line: line, Column: column}) {
				continue
			}
			if byEntry[at] == nil {
				order = append(order, at)
			}
			byEntry[at] = append(byEntry[at], rec)
		}
	}
	for _, at := range order {
		if records := byEntry[at]; len(records) > 1 {
			r.reportExcess(records)
		}
	}
}

func (r *run) reportExcess(records []*record) {
	first, policies := records[0], map[PolicyRef]bool{}
	f := Finding{Finding: first.Finding.Finding}
	for _, rec := range records {
		rec.grouped, policies[rec.member.ref()] = true, true
		f.Gains = append(f.Gains, Gain{
			PolicyRef: rec.member.ref(), Text: "can " + rec.Match, Witness: rec.Witness, Preset: rec.Preset, Environments: rec.Environments,
		})
	}
	if len(policies) == 1 {
		f.Message = fmt.Sprintf("the entry exceeds the boundary in %d ways; for example, %s", len(records), f.Message)
		first.owner.Findings = append(first.owner.Findings, f)
		return
	}
	f.Policy = declaringPolicy(first)
	f.Message = fmt.Sprintf("the entry takes %d policies beyond the boundary; in %q, for example, %s", len(policies), first.Policy, f.Message)
	r.out.Shared = append(r.out.Shared, f)
}

// declaringPolicy returns the name of the policy whose block contains a finding's entry.
func declaringPolicy(rec *record) string {
	p := rec.member.Policy
	name, start := p.Name, 0
	for _, parent := range append([]policy.Parent{{Name: p.Name, Declared: p.Origin.Position}}, p.Parents...) {
		if file, line, _ := locate(rec.member, parent.Declared); file == rec.File && start < line && line <= rec.Line {
			name, start = parent.Name, line
		}
	}
	return name
}
