package learn

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// systemDirs are not writable even while learning: no policy that writes them
// passes lint.
var systemDirs = []string{"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "libx32", "proc", "run", "sbin", "sys", "tmp", "usr"}

// webPorts are taken to carry HTTP, and all others plain TCP.
var webPorts = []uint16{80, 443, 8000, 8080, 8443}

// Wide returns the policy that the command runs under. It needs
// [runner.Options.AllowHome]. It keeps the base's denials, and hides credentials.
func (s *Session) Wide() (*policy.Policy, error) {
	d := draft{name: "learn", pass: s.Pass, capabilities: []policy.Capability{
		policy.FileDelete, policy.SpawnProcess, policy.EnvironmentAccess, policy.NetworkRead, policy.NetworkWrite,
	}}
	d.grant(policy.PathExecute, "/")
	d.grant(policy.PathWrite, "~/")
	d.grant(policy.PathWrite, "./")
	top, _ := os.ReadDir("/")
	for _, entry := range top {
		if name := entry.Name(); entry.IsDir() && !slices.Contains(systemDirs, name) && spellable(policy.Path("/"+name)) {
			d.grant(policy.PathWrite, policy.Path("/"+name))
		}
	}
	for _, name := range policy.QuotaNames() {
		if name != policy.QuotaConnectTimeout {
			d.quotas = append(d.quotas, string(name)+` = "unlimited"`)
		}
	}
	d.egress = s.wideEgress()
	var base *policy.Policy
	if s.Base != nil {
		base = s.loosen()
	}
	p, err := d.policy(base)
	if err != nil {
		return nil, err
	}
	for _, t := range toolchains {
		p = merge(p, &policy.Policy{Env: s.presets[t.preset].Env, Paths: s.caches(s.presets[t.preset])})
	}
	p.Paths = append(p.Paths, s.hidden()...)
	// What the wide grants show needs no grant of its own, which a link could make fail.
	shown := p.Decider(s.Layout)
	for _, from := range append([]*policy.Policy{s.Base}, s.toolchainPresets()...) {
		if from == nil {
			continue
		}
		for _, rule := range from.Paths {
			verb := map[policy.PathKind]policy.Verb{policy.PathRead: policy.Read, policy.PathExecute: policy.Exec, policy.PathWrite: policy.Write}[rule.Kind]
			if verb != "" && !shown.Decide(policy.Access{Verb: verb, Path: rule.Path}).ReachesHost() {
				p.Paths = append(slices.Clip(p.Paths), rule)
			}
		}
	}
	return p, nil
}

func (s *Session) toolchainPresets() (presets []*policy.Policy) {
	for _, t := range toolchains {
		presets = append(presets, s.presets[t.preset])
	}
	return presets
}

// loosen returns the base without its host grants, and without the limits that would
// keep the command from showing what it needs.
func (s *Session) loosen() *policy.Policy {
	p := *s.Base
	p.Programs, p.NoSystem, p.Tests, p.Paths = nil, false, nil, nil
	if p.Isolation != policy.Wasm {
		p.Isolation = policy.Process
	}
	var granted []policy.Path
	for _, rule := range s.Base.Paths {
		if rule.Kind == policy.PathRead || rule.Kind == policy.PathWrite || rule.Kind == policy.PathExecute {
			granted = with(granted, rule.Path)
		}
	}
	for _, rule := range s.Base.Paths {
		switch rule.Kind {
		case policy.PathDeny, policy.PathProtect:
			p.Paths = append(p.Paths, anchored(rule, with(granted, "./"))...)
		case policy.PathScratch, policy.PathState:
			rule.Path = s.real(rule.Path)
			p.Paths = append(p.Paths, rule)
		}
	}
	return &p
}

// anchored ties a guard that starts with **/ to some grants. Left floating, it would
// have the launch search the whole machine.
func anchored(rule policy.PathRule, grants []policy.Path) (rules []policy.PathRule) {
	if fixed, _ := rule.Path.Fixed(); fixed != "" {
		return []policy.PathRule{rule}
	}
	for _, grant := range grants {
		rules = append(rules, policy.PathRule{Kind: rule.Kind, Path: policy.Path(strings.TrimSuffix(string(grant), "/")+"/") + rule.Path, Origin: rule.Origin})
	}
	return rules
}

// real follows the links of a path that exists.
func (s *Session) real(p policy.Path) policy.Path {
	if abs, err := filepath.EvalSymlinks(s.Layout.Expand(p)); err == nil {
		return s.Layout.Abbreviate(abs)
	}
	return p
}

// baseHas reports whether the base already gives a path some meaning of its own.
func (s *Session) baseHas(p policy.Path) bool {
	return s.Base != nil && s.Base.Decider(s.Layout).Decide(policy.Access{Verb: policy.Read, Path: p}).Effect == policy.Allow
}

// caches hides the host's caches that a preset replaces, so that the command fetches
// what it will have to fetch under the preset. One that the host lacks is empty already.
func (s *Session) caches(preset *policy.Policy) (rules []policy.PathRule) {
	for _, rule := range preset.Paths {
		if info, err := os.Stat(s.Layout.Expand(rule.Path)); rule.Kind == policy.PathState && err == nil && info.IsDir() && !s.baseHas(rule.Path) {
			rules = append(rules, policy.PathRule{Kind: policy.PathScratch, Path: s.real(rule.Path), Origin: rule.Origin})
		}
	}
	return rules
}

// hidden returns the guards that a proposal would have, or that stand for lint's objections.
func (s *Session) hidden() (rules []policy.PathRule) {
	for _, rule := range s.presets[secretsPreset].Paths {
		if fixed, _ := rule.Path.Fixed(); s.Base == nil || fixed != "" && !s.baseGrantsWithin(fixed) {
			rules = append(rules, anchored(rule, []policy.Path{"./"})...)
		}
	}
	if s.Base == nil {
		rules = append(rules, s.presets[repoPreset].Paths...)
	}
	return rules
}

func (s *Session) baseGrantsWithin(p policy.Path) bool {
	return s.baseHas(p) || slices.ContainsFunc(s.Base.Grants(), func(g policy.Grant) bool {
		return policy.Within(s.Layout.Expand(g.Path), s.Layout.Expand(p))
	})
}

// wideEgress opens every public and private address, and the ports on which the host's
// loopback has a server. The others stay the sandbox's own, for the command's servers.
func (s *Session) wideEgress() (rules []policy.Egress) {
	local := listening()
	if s.Base != nil {
		local = slices.DeleteFunc(local, func(port uint16) bool {
			return slices.ContainsFunc(s.Base.Network.Listen, func(l policy.ListenRule) bool { return l.Port == port })
		})
	}
	for _, protocol := range []policy.Protocol{policy.HTTP, policy.TCP} {
		anywhere := policy.Egress{Name: "learn-" + string(protocol), Protocol: protocol, Private: true}
		if protocol == policy.HTTP {
			// Naming the methods has the proxy read each request.
			anywhere.Methods = []policy.Method{"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"}
		}
		here := anywhere
		here.Name, here.Private, here.Hosts = anywhere.Name+"-local", false, []policy.HostRule{{Pattern: policy.HostPattern(policy.Localhost)}}
		for _, pattern := range []policy.HostPattern{"*", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} {
			anywhere.Hosts = append(anywhere.Hosts, policy.HostRule{Pattern: pattern})
		}
		for port := uint16(1); port != 0; port++ {
			if s.protocolOn(port) != protocol {
				continue
			}
			if anywhere.Ports = extended(anywhere.Ports, port); slices.Contains(local, port) {
				here.Ports = extended(here.Ports, port)
			}
		}
		rules = append(rules, anywhere, here)
	}
	return slices.DeleteFunc(rules, func(e policy.Egress) bool { return e.Ports == nil })
}

func extended(ranges []policy.PortRange, port uint16) []policy.PortRange {
	if last := len(ranges) - 1; last >= 0 && ranges[last].Last == port-1 {
		ranges[last].Last = port
		return ranges
	}
	return append(ranges, policy.PortRange{First: port, Last: port})
}

// protocolOn returns the protocol of a port: the base's, or else the customary one. It is
// empty where the base's rules differ, since a host and port can have only one.
func (s *Session) protocolOn(port uint16) policy.Protocol {
	var protocols []policy.Protocol
	if s.Base != nil {
		for i := range s.Base.Egress {
			if rule := &s.Base.Egress[i]; rule.HasPort(port) {
				protocols = with(protocols, rule.Protocol)
			}
		}
	}
	switch {
	case len(protocols) == 1:
		return protocols[0]
	case len(protocols) > 1:
		return ""
	case slices.Contains(webPorts, port) || slices.Contains(s.WebPorts, port):
		return policy.HTTP
	}
	return policy.TCP
}

// listening lists the ports of the host's TCP servers.
func listening() (ports []uint16) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		rows, _ := os.ReadFile(table)
		for row := range strings.Lines(string(rows)) {
			// The second field is ADDRESS:PORT in hexadecimal, and the fourth the state.
			if fields := strings.Fields(row); len(fields) > 3 && fields[3] == "0A" {
				_, hex, _ := strings.Cut(fields[1], ":")
				if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
					ports = with(ports, uint16(port))
				}
			}
		}
	}
	return ports
}
