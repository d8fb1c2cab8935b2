package importer

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// draft is a policy while it is collected.
type draft struct {
	name      string
	extends   []string
	isolation policy.Isolation
	// programs is nil for any.
	programs []string
	noSystem bool
	paths    map[policy.PathKind][]policy.Path
	egress   []*egressRule

	deniedHosts, listen, sockets []string
	// quotas are in the unit of each.
	quotas map[policy.QuotaName]int64
	pass   []string
	set    map[string]string
	// refusedCalls has system calls by their exact names.
	refusedCalls map[string]bool

	omitted, unenforced []string
	noted               map[string]bool
	// err is the first restriction that cannot be read or stated.
	err error
}

type egressRule struct {
	name, ports   string
	tcp, readOnly bool
	hosts         []string
}

func newDraft(name string) *draft {
	return &draft{
		name: name, paths: map[policy.PathKind][]policy.Path{}, quotas: map[policy.QuotaName]int64{}, set: map[string]string{},
		refusedCalls: map[string]bool{}, noted: map[string]bool{},
	}
}

func appendNew[T comparable](list []T, entry T) []T {
	if slices.Contains(list, entry) {
		return list
	}
	return append(list, entry)
}

func (d *draft) fail(err error) { d.err = cmp.Or(d.err, err) }

// omit notes something that the source allows and the policy does not.
func (d *draft) omit(format string, args ...any) { d.note(&d.omitted, fmt.Sprintf(format, args...)) }

// cannotEnforce notes a restriction that the policy lacks.
func (d *draft) cannotEnforce(format string, args ...any) {
	d.note(&d.unenforced, fmt.Sprintf(format, args...))
}

func (d *draft) note(list *[]string, text string) {
	if !d.noted[text] {
		d.noted[text], *list = true, append(*list, text)
	}
}

// limit lowers a quota. A value that is not positive means no limit, as it does in every source.
func (d *draft) limit(name policy.QuotaName, value int64) {
	if known, isSet := d.quotas[name]; value > 0 && (!isSet || value < known) {
		d.quotas[name] = value
	}
}

func (d *draft) allowHost(rule egressRule, host string) {
	i := slices.IndexFunc(d.egress, func(other *egressRule) bool { return other.name == rule.name })
	if i < 0 {
		i, d.egress = len(d.egress), append(d.egress, &rule)
	}
	d.egress[i].hosts = appendNew(d.egress[i].hosts, host)
}

// setVariable keeps a credential out of the policy, which is usually committed.
func (d *draft) setVariable(setting, name, value string) {
	address, err := url.Parse(value)
	isSecret := err == nil && address.User != nil || strings.Contains(strings.ToLower(value), "password=") ||
		err == nil && strings.Contains(address.Host+address.Path, "hooks")
	for word := range strings.SplitSeq(strings.ToUpper(name), "_") {
		isSecret = isSecret || slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASS", "PASSWORD", "PASSWD", "PWD", "PASSPHRASE", "CREDENTIALS", "AUTH", "HEADERS", "DSN", "WEBHOOK"},
			func(suffix string) bool { return strings.HasSuffix(word, suffix) })
	}
	switch delete(d.set, name); {
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == '=' }) || strings.ContainsRune(value, 0):
		d.omit("%s %q: it is not a variable", setting, name)
	case isSecret:
		d.omit("%s %s: it may be a credential; supply it through a secret block", setting, name)
	default:
		d.set[name] = value
	}
}

// dropCredentials removes the variables whose values lint takes for credentials.
func (d *draft) dropCredentials() {
	var p policy.Policy
	for _, name := range slices.Sorted(maps.Keys(d.set)) {
		p.Env.Set = append(p.Env.Set, policy.EnvValue{Name: name, Value: d.set[name]})
	}
	result := lint.Check([]lint.Subject{{Policy: &p}}, lint.Options{})[0]
	for _, variable := range p.Env.Set {
		if result.Conceal(variable.Value) != variable.Value {
			delete(d.set, variable.Name)
			d.omit("the variable %s: it may be a credential; supply it through a secret block", variable.Name)
		}
	}
}
