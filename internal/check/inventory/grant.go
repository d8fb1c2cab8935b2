package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Kind is the kind of an entry. An entry of the paths block has the name of its list, such as read or deny.
type Kind string

// The kinds of the entries outside the paths block.
const (
	System      Kind = "system"
	Program     Kind = "program"
	Spawn       Kind = "spawn"
	Egress      Kind = "egress"
	Listen      Kind = "listen"
	Socket      Kind = "socket"
	EnvPass     Kind = "env"
	EnvSet      Kind = "env_set"
	Secret      Kind = "secret"
	Syscall     Kind = "syscall"
	DenyHost    Kind = "deny_host"
	DenySyscall Kind = "deny_syscall"
)

// Grant is an entry that gives the workload something. Every grant has every key, so that a query
// need not test the kind first. An egress block has one grant for each of its hosts.
type Grant struct {
	Entry
	// Value is the value of an env_set grant, or the source of a secret: "env NAME", "file PATH" or "command WORD…".
	Value string `json:"value"`
	// Hosts lists the hosts of the egress blocks that a secret is sent to, or the one host of an egress grant.
	Hosts    []string        `json:"hosts"`
	Protocol policy.Protocol `json:"protocol"`
	Ports    []Ports         `json:"ports"`
	// Methods is ["*"] and Paths is ["/**"] for HTTP without a limit, and Subjects is [">"] for NATS without one.
	Methods  []string `json:"methods"`
	Paths    []string `json:"paths"`
	Subjects []string `json:"subjects"`
	Private  bool     `json:"private"`
	Approve  bool     `json:"approve"`
}

// Ports is a range of ports, including both ends.
type Ports struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

func (d describer) grant(kind Kind, target, rule string, origin policy.Origin) Grant {
	return Grant{
		Entry: d.entry(kind, target, rule, origin),
		Hosts: []string{}, Ports: []Ports{}, Methods: []string{}, Paths: []string{}, Subjects: []string{},
	}
}

// listed returns the grant of an entry of a list, such as env.pass.
func (d describer) listed(kind Kind, list, target string, origin policy.Origin) Grant {
	return d.grant(kind, target, list+" "+strconv.Quote(target), origin)
}

func isGrant(rule policy.PathRule) bool {
	switch rule.Kind {
	case policy.PathRead, policy.PathWrite, policy.PathExecute, policy.PathScratch, policy.PathState:
		return true
	}
	return false
}

func (d describer) grants() []Grant {
	p := d.Policy
	var grants []Grant
	if !p.NoSystem {
		grants = append(grants, d.grant(System, "", "the system base", policy.Origin{}))
	}
	for _, rule := range p.Paths {
		if isGrant(rule) {
			grants = append(grants, d.grant(Kind(rule.Kind), string(rule.Path), rule.String(), rule.Origin))
		}
	}
	if grants = slices.Concat(grants, d.networkGrants(), d.environmentGrants(), d.processGrants()); grants == nil {
		return []Grant{}
	}
	return grants
}

func (d describer) networkGrants() []Grant {
	var grants []Grant
	for i := range d.Policy.Egress {
		if rule := &d.Policy.Egress[i]; !rule.Empty() {
			grants = append(grants, d.egressGrants(rule)...)
		}
	}
	for _, rule := range d.Policy.Network.Listen {
		port := strconv.Itoa(int(rule.Port))
		grant := d.grant(Listen, port, "network.listen "+port, rule.Origin)
		grant.Ports = []Ports{{rule.Port, rule.Port}}
		grants = append(grants, grant)
	}
	for _, rule := range d.Policy.Network.Sockets {
		grants = append(grants, d.listed(Socket, "network.sockets", string(rule.Path), rule.Origin))
	}
	return grants
}

func (d describer) egressGrants(rule *policy.Egress) []Grant {
	grant := d.grant(Egress, "", "", rule.Origin)
	grant.Protocol, grant.Private, grant.Approve = rule.Protocol, rule.Private, rule.Approve
	for _, ports := range rule.Ports {
		grant.Ports = append(grant.Ports, Ports(ports))
	}
	switch rule.Protocol {
	case policy.HTTP:
		grant.Methods, grant.Paths = orAny(d, d.Policy.Methods(rule), wildcard), orAny(d, rule.Paths, "/**")
	case policy.NATS:
		grant.Subjects = orAny(d, rule.Subjects, ">")
	}
	var grants []Grant
	for _, host := range rule.Hosts {
		grant.Entry = d.entry(Egress, string(host.Pattern), rule.String(), cmp.Or(host.Origin, rule.Origin))
		grant.Hosts = []string{grant.Target}
		grants = append(grants, grant)
	}
	return grants
}

// orAny returns the items, or the pattern that matches everything if the list is not set.
func orAny[T ~string](d describer, items []T, everything string) []string {
	if items == nil {
		return []string{everything}
	}
	return texts(d, items, func(item T) string { return string(item) })
}

func (d describer) environmentGrants() []Grant {
	p := d.Policy
	grants := make([]Grant, 0, len(p.Env.Pass)+len(p.Env.Set)+len(p.Secrets))
	for _, pass := range p.Env.Pass {
		grants = append(grants, d.listed(EnvPass, "env.pass", pass.Pattern, pass.Origin))
	}
	for _, set := range p.Env.Set {
		grant := d.grant(EnvSet, set.Name, "env.set "+set.Name, set.Origin)
		grant.Value = d.conceal(set.Value)
		grants = append(grants, grant)
	}
	hostsOf := map[string][]policy.HostRule{}
	for _, rule := range p.Egress {
		hostsOf[rule.Name] = append(hostsOf[rule.Name], rule.Hosts...)
	}
	for _, secret := range p.Secrets {
		var hosts []policy.HostRule
		for _, name := range secret.Egress {
			hosts = append(hosts, hostsOf[name]...)
		}
		grant := d.listed(Secret, "secret", secret.Name, secret.Origin)
		grant.Value = d.conceal(secretSource(secret))
		grant.Hosts = texts(d, hosts, func(host policy.HostRule) string { return string(host.Pattern) })
		grants = append(grants, grant)
	}
	return grants
}

func secretSource(secret policy.Secret) string {
	switch {
	case secret.Env != "":
		return "env " + secret.Env
	case secret.File != "":
		return "file " + string(secret.File)
	}
	return "command " + strings.Join(secret.Command, " ")
}

func (d describer) processGrants() []Grant {
	p := d.Policy
	var grants []Grant
	if p.Programs == nil {
		grants = append(grants, d.grant(Program, wildcard, "programs is not set", policy.Origin{}))
	}
	for _, program := range p.Programs {
		grants = append(grants, d.listed(Program, "programs", program.Name, program.Origin))
	}
	if spawn := p.Decider(policy.AssumedLayout()).Decide(policy.Access{Verb: policy.Spawn}); spawn.Effect != policy.Deny {
		grants = append(grants, d.grant(Spawn, "", spawn.Rule, spawn.Origin))
	}
	for _, rule := range p.Syscalls.Allow {
		grants = append(grants, d.listed(Syscall, "syscalls.allow", rule.Name, rule.Origin))
	}
	return grants
}

func (d describer) guards() []Entry {
	p, guards := d.Policy, []Entry{}
	for _, rule := range p.Paths {
		if !isGrant(rule) {
			guards = append(guards, d.entry(Kind(rule.Kind), string(rule.Path), rule.String(), rule.Origin))
		}
	}
	for _, rule := range p.Network.Deny {
		guards = append(guards, d.entry(DenyHost, string(rule.Pattern), fmt.Sprintf("network.deny %q", rule.Pattern), rule.Origin))
	}
	for _, rule := range p.Syscalls.Deny {
		guards = append(guards, d.entry(DenySyscall, rule.Name, fmt.Sprintf("syscalls.deny %q", rule.Name), rule.Origin))
	}
	return guards
}
