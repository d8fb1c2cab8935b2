package report

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/check/inventory"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// CSV is a format that only an inventory has.
const CSV Format = "csv"

// InventoryFormats lists the names of an inventory's formats.
func InventoryFormats() []string { return []string{string(Text), string(JSON), string(CSV)} }

// Inventory is one run of sbxc inventory.
type Inventory struct {
	// Access, if set, selects the policies that allow it, with or without approval.
	Access *policy.Access
	Errors []gate.LoadError

	policies []listedPolicy
	// searched has the policies that were added, including those that deny Access.
	searched map[gate.PolicyRef]bool
}

type listedPolicy struct {
	inventory.Policy
	Environments []string            `json:"environments"`
	Decision     *inventory.Decision `json:"decision,omitempty"`
}

// Add lists a policy, as it is in the named environments. Set Access first.
func (v *Inventory) Add(subject lint.Subject, environments ...string) {
	if v.searched == nil {
		v.searched = map[gate.PolicyRef]bool{}
	}
	v.searched[gate.PolicyRef{File: subject.File, Name: subject.Policy.Name}] = true
	listed := listedPolicy{Environments: orEmpty(environments)}
	if v.Access != nil {
		decision := inventory.Decide(subject, *v.Access)
		if decision.Effect == policy.Deny {
			return
		}
		listed.Decision = &decision
	}
	listed.Policy = inventory.Describe(subject)
	v.policies = append(v.policies, listed)
}

// Render writes the inventory in one of its formats.
func (v *Inventory) Render(w io.Writer, format Format) error {
	out := bufio.NewWriter(w)
	var err error
	switch format {
	case JSON:
		err = encode(out, struct {
			Version  int              `json:"version"`
			Access   *policy.Access   `json:"access,omitempty"`
			Policies []listedPolicy   `json:"policies"`
			Errors   []gate.LoadError `json:"errors"`
		}{jsonVersion, v.Access, orEmpty(v.policies), orEmpty(v.Errors)})
	case CSV:
		err = v.writeCSV(out)
	default:
		err = v.writeText(out)
	}
	return cmp.Or(err, out.Flush())
}

func (v *Inventory) writeText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i := range cells {
			cells[i] = plain.Line(cells[i])
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	if v.Access != nil && len(v.policies) > 0 {
		row("policy", "file", "owner", "effect", "rule", "written at")
	}
	grants := 0
	for _, p := range v.policies {
		name, owner := p.Name+inEnvironments(p.Environments), cmp.Or(p.Labels[ownerLabel], "-")
		if d := p.Decision; d != nil {
			effect := string(d.Effect)
			if d.Private {
				effect += " (private copy)"
			}
			row(name, p.File, owner, effect, d.Rule, writtenAt(d.Source))
			continue
		}
		if heading := name + " (" + p.File + ")"; p.Labels[ownerLabel] != "" {
			row(heading + ", owner " + owner)
		} else {
			row(heading)
		}
		for _, g := range p.Grants {
			row("  "+string(g.Kind), g.Target, writtenAt(g.Source), grantDetail(g))
		}
		row()
		grants += len(p.Grants)
	}
	searched := count(len(v.searched), "policy", "policies")
	summary := count(grants, "grant", "grants") + " in " + searched
	if v.Access != nil {
		allowing := map[gate.PolicyRef]bool{}
		for _, p := range v.policies {
			allowing[gate.PolicyRef{File: p.File, Name: p.Name}] = true
		}
		summary = fmt.Sprintf("%s: allowed in %d of %s", v.Access, len(allowing), searched)
	}
	if len(v.Errors) > 0 {
		summary += "; incomplete, because of " + count(len(v.Errors), "load error", "load errors")
	}
	row(summary)
	return table.Flush()
}

func writtenAt(source inventory.Source) string {
	at := fmt.Sprintf("%s:%d", source.File, source.Line)
	if source.Preset != "" {
		at += " (from " + source.Preset + ")"
	}
	return at
}

// grantDetail says what a grant's kind and target leave open.
func grantDetail(g inventory.Grant) string {
	switch g.Kind {
	case inventory.EnvSet:
		return "= " + strconv.Quote(g.Value)
	case inventory.Secret:
		return "from " + g.Value + ", to " + strings.Join(g.Hosts, " ")
	case inventory.Egress:
		parts := []string{g.Rule + ": " + string(g.Protocol), "port " + portList(g)}
		for _, list := range [][]string{g.Methods, g.Paths, g.Subjects} {
			if len(list) > 0 {
				parts = append(parts, strings.Join(list, " "))
			}
		}
		if g.Private {
			parts = append(parts, "also at a private address")
		}
		if g.Approve {
			parts = append(parts, "if a person approves")
		}
		return strings.Join(parts, ", ")
	}
	return g.Rule
}

func portList(g inventory.Grant) string {
	var ports []string
	for _, r := range g.Ports {
		ports = append(ports, policy.PortRange(r).String())
	}
	return strings.Join(ports, " ")
}

func (v *Inventory) writeCSV(out io.Writer) error {
	header := "policy policy_file owner environments rule file line preset kind target value hosts protocol ports methods paths subjects private approve"
	if v.Access != nil {
		header = "policy policy_file owner environments rule file line preset access effect private"
	}
	records := [][]string{strings.Fields(header)}
	words := func(list []string) string { return strings.Join(list, " ") }
	for _, p := range v.policies {
		add := func(source inventory.Source, cells ...string) {
			record := append([]string{
				p.Name, p.File, p.Labels[ownerLabel], words(p.Environments), source.Rule, source.File, strconv.Itoa(source.Line), source.Preset,
			}, cells...)
			for i := range record {
				record[i] = spreadsheetText(record[i])
			}
			records = append(records, record)
		}
		if d := p.Decision; d != nil {
			add(d.Source, v.Access.String(), string(d.Effect), strconv.FormatBool(d.Private))
			continue
		}
		for _, g := range p.Grants {
			add(g.Source, string(g.Kind), g.Target, g.Value, words(g.Hosts), string(g.Protocol), portList(g),
				words(g.Methods), words(g.Paths), words(g.Subjects), strconv.FormatBool(g.Private), strconv.FormatBool(g.Approve))
		}
	}
	return csv.NewWriter(out).WriteAll(records)
}

// formulaStarts are the characters that start a formula, including their full-width forms.
const formulaStarts = "=+@＝＋－＠-"

// formula also matches after a semicolon, which separates cells in some locales.
var formula = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|;)([\pZ"]*[` + formulaStarts + `])`) })

// spreadsheetText puts an apostrophe before anything that a spreadsheet would evaluate.
func spreadsheetText(text string) string {
	if text = plain.Line(text); !strings.ContainsAny(text, formulaStarts) {
		return text
	}
	return formula().ReplaceAllString(text, "$1'$2")
}
