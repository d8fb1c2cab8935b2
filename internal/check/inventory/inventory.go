// Package inventory describes policies as plain data, for sbxc inventory and for the conditions of a
// configuration's checks. In the JSON encoding every key is always present, and none is null.
package inventory

import (
	"cmp"
	"path"
	"time"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// Unlimited is the value of a quota without a limit. It is the largest integer that every JSON
// reader represents exactly, so a rule such as "at most 1 GiB" needs no special case.
const Unlimited = 1<<53 - 1

// wildcard stands for every program, method or subject.
const wildcard = "*"

// Policy describes a policy, merged with all that it extends.
type Policy struct {
	Name        string            `json:"name"`
	File        string            `json:"file"`
	Line        int               `json:"line"`
	Description string            `json:"description"`
	Labels      map[string]string `json:"labels"`
	// Parents names the policies and presets that the policy extends, directly or not.
	Parents      []string `json:"parents"`
	Capabilities []string `json:"capabilities"`
	// Programs is ["*"] if the policy does not limit them.
	Programs  []string         `json:"programs"`
	Isolation policy.Isolation `json:"isolation"`
	// Quotas has every quota, in bytes, seconds or cores, or as a count.
	Quotas map[policy.QuotaName]float64 `json:"quotas"`
	Grants []Grant                      `json:"grants"`
	// Guards lists the entries that restrict grants, and the exceptions to them.
	Guards []Entry `json:"guards"`
}

// Entry is one entry of a policy.
type Entry struct {
	Kind Kind `json:"kind"`
	// Target is the path, host, port or name, as it is written.
	Target string `json:"target"`
	Source
}

// Source says which rule of a policy is responsible for something, and where it is written.
type Source struct {
	Rule string `json:"rule"`
	// File and Line locate what the author can change. For a preset's rule that is the extends
	// entry, and for a default it is the policy block.
	File   string `json:"file"`
	Line   int    `json:"line"`
	Preset string `json:"preset"`
}

// describer builds the description of one policy.
type describer struct {
	lint.Subject
	conceal func(string) string
}

func newDescriber(subject lint.Subject) describer {
	return describer{subject, lint.Concealer(subject.Policy)}
}

// Describe returns the description of a subject's policy. It uses only the subject's Policy, File
// and Compiled. A credential that is written in the policy is replaced with asterisks.
func Describe(subject lint.Subject) Policy {
	d := newDescriber(subject)
	described := d.describe()
	described.Guards = d.guards()
	return described
}

// DescribeWithoutGuards is like [Describe], but leaves out the guards, of which the presets have hundreds.
func DescribeWithoutGuards(subject lint.Subject) Policy { return newDescriber(subject).describe() }

func (d describer) describe() Policy {
	p := d.Policy
	described := Policy{
		Name: p.Name, File: d.File, Line: d.source("", p.Origin).Line, Description: d.conceal(p.Description),
		Labels:       map[string]string{},
		Parents:      texts(d, p.Parents, func(parent policy.Parent) string { return parent.Name }),
		Capabilities: texts(d, p.Capabilities, func(c policy.CapabilityRule) string { return string(c.Name) }),
		Programs:     texts(d, p.Programs, func(program policy.Program) string { return program.Name }),
		Isolation:    cmp.Or(p.Isolation, policy.Process),
		Quotas:       quotas(p), Grants: d.grants(),
	}
	if p.Programs == nil {
		described.Programs = []string{wildcard}
	}
	for name, value := range p.Labels {
		described.Labels[name] = d.conceal(value)
	}
	return described
}

func quotas(p *policy.Policy) map[policy.QuotaName]float64 {
	values := map[policy.QuotaName]float64{}
	for _, name := range policy.QuotaNames() {
		limit := p.Quota(name)
		switch value := float64(limit.Value); {
		case limit.Unlimited:
			values[name] = Unlimited
		case name.Unit() == policy.Nanoseconds:
			values[name] = time.Duration(limit.Value).Seconds()
		case name.Unit() == policy.Millicores:
			values[name] = value / 1000
		default:
			values[name] = min(value, Unlimited)
		}
	}
	return values
}

func (d describer) source(rule string, origin policy.Origin) Source {
	source := Source{Rule: d.conceal(rule), File: d.File, Line: 1}
	if origin.FromPreset() {
		source.Preset = origin.File
	}
	if at := cmp.Or(origin.Editable(), d.Policy.Origin.Position); at.File != "" && !d.Compiled {
		source.File, source.Line = path.Join(path.Dir(d.File), at.File), max(at.Line, 1)
	}
	return source
}

func (d describer) entry(kind Kind, target, rule string, origin policy.Origin) Entry {
	return Entry{kind, d.conceal(target), d.source(rule, origin)}
}

// texts returns the distinct texts of the items, in order. The result is never nil.
func texts[T any](d describer, items []T, text func(T) string) []string {
	list, seen := make([]string, 0, len(items)), map[string]bool{}
	for _, item := range items {
		if t := d.conceal(text(item)); !seen[t] {
			list, seen[t] = append(list, t), true
		}
	}
	return list
}
