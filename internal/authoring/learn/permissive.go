package learn

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/policy"
)

// systemDirs are not writable even while learning: no policy that writes them
// passes lint.
var systemDirs = []string{"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "libx32", "proc", "run", "sbin", "sys", "tmp", "usr"}

// Permissive returns the permissive policy that the command runs under. It needs
// [runner.Options.AllowHome]. It keeps the base's denials and approvals, and hides credentials.
func (s *Session) Permissive() (*policy.Policy, error) {
	d := draft{name: "learn", pass: s.Pass, capabilities: []policy.Capability{
		policy.FileDelete, policy.SpawnProcess, policy.EnvironmentAccess, policy.NetworkRead, policy.NetworkWrite,
	}}
	d.grant(policy.PathExecute, "/")
	d.grant(policy.PathWrite, "~/")
	d.grant(policy.PathWrite, "./")
	top, _ := os.ReadDir("/")
	for _, entry := range top {
		if name := entry.Name(); entry.IsDir() && !slices.Contains(systemDirs, name) && grantable(policy.Path("/"+name)) {
			d.grant(policy.PathWrite, policy.Path("/"+name))
		}
	}
	for _, name := range policy.QuotaNames() {
		if name != policy.QuotaConnectTimeout {
			d.quotas = append(d.quotas, string(name)+` = "unlimited"`)
		}
	}
	d.egress = s.permissiveEgress()
	var base *policy.Policy
	if s.Base != nil {
		base = s.relaxedBase()
	}
	p, err := d.policy(base)
	if err != nil {
		return nil, err
	}
	for _, t := range toolchains {
		p = merge(p, &policy.Policy{Env: s.presets[t.preset].Env, Paths: s.hideCaches(s.presets[t.preset])})
	}
	p.Paths = append(p.Paths, s.guards()...)
	// A path that the broad grants already cover gets no grant of its own, because a link could make that grant fail.
	covered := p.Decider(s.Layout)
	for _, from := range append([]*policy.Policy{s.Base}, s.toolchainPresets()...) {
		if from == nil {
			continue
		}
		for _, rule := range from.Paths {
			if verb := grantedVerb(rule.Kind); verb != "" && !covered.Decide(policy.Access{Verb: verb, Path: rule.Path}).ReachesHost() {
				p.Paths = append(slices.Clip(p.Paths), rule)
			}
		}
	}
	return p, nil
}

// grantedVerb returns the access to host files that a kind of path rule grants, or "" if there is none.
func grantedVerb(kind policy.PathKind) policy.Verb {
	switch kind {
	case policy.PathRead:
		return policy.Read
	case policy.PathExecute:
		return policy.Exec
	case policy.PathWrite:
		return policy.Write
	}
	return ""
}

func (s *Session) toolchainPresets() (presets []*policy.Policy) {
	for _, t := range toolchains {
		presets = append(presets, s.presets[t.preset])
	}
	return presets
}

// relaxedBase returns the base without its host grants, and without the limits that would
// stop the command before all of its needs are observed.
func (s *Session) relaxedBase() *policy.Policy {
	p := *s.Base
	p.Programs, p.NoSystem, p.Tests, p.Paths, p.Undo = nil, false, nil, nil, nil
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
		case policy.PathDeny, policy.PathBlank, policy.PathProtect, policy.PathApprove:
			p.Paths = append(p.Paths, anchored(rule, with(granted, "./"))...)
		case policy.PathExcept, policy.PathGit:
			p.Paths = append(p.Paths, rule)
		case policy.PathScratch, policy.PathState:
			rule.Path = s.realPath(rule.Path)
			p.Paths = append(p.Paths, rule)
		}
	}
	return &p
}

// anchored restricts a guard that starts with **/ to some grants. Otherwise the launch
// would search the whole machine for matches.
func anchored(rule policy.PathRule, grants []policy.Path) (rules []policy.PathRule) {
	if fixed, _ := rule.Path.Fixed(); fixed != "" {
		return []policy.PathRule{rule}
	}
	for _, grant := range grants {
		rules = append(rules, policy.PathRule{Kind: rule.Kind, Path: policy.Path(strings.TrimSuffix(string(grant), "/")+"/") + rule.Path, Origin: rule.Origin, Scope: rule.Scope})
	}
	return rules
}

// realPath resolves the symbolic links in a path, if it exists.
func (s *Session) realPath(p policy.Path) policy.Path {
	if abs, err := filepath.EvalSymlinks(s.Layout.Expand(p)); err == nil {
		return s.Layout.Abbreviate(abs)
	}
	return p
}

// baseAllowsRead reports whether the base already allows reading a path, whether from the host or
// from a private directory.
func (s *Session) baseAllowsRead(p policy.Path) bool {
	return s.Base != nil && s.Base.Decider(s.Layout).Decide(policy.Access{Verb: policy.Read, Path: p}).Effect == policy.Allow
}

// hideCaches hides the host's caches that a preset replaces, so that the command fetches
// what it will have to fetch under the preset. One that the host lacks is empty already.
func (s *Session) hideCaches(preset *policy.Policy) (rules []policy.PathRule) {
	for _, rule := range preset.Paths {
		if info, err := os.Stat(s.Layout.Expand(rule.Path)); rule.Kind == policy.PathState && err == nil && info.IsDir() && !s.baseAllowsRead(rule.Path) {
			rules = append(rules, policy.PathRule{Kind: policy.PathScratch, Path: s.realPath(rule.Path), Origin: rule.Origin})
		}
	}
	return rules
}

// guards returns the guards that a proposal would have, and those for paths that lint would reject.
func (s *Session) guards() (rules []policy.PathRule) {
	for _, rule := range s.presets[secretsPreset].Paths {
		if fixed, _ := rule.Path.Fixed(); s.Base == nil || fixed != "" && !s.baseGrantsWithin(fixed) {
			// The base's except entries must not lift it.
			rule.Scope = -1
			rules = append(rules, anchored(rule, []policy.Path{"./"})...)
		}
	}
	if s.Base == nil {
		rules = append(rules, s.presets[repoPreset].Paths...)
	}
	return rules
}

func (s *Session) baseGrantsWithin(p policy.Path) bool {
	return s.baseAllowsRead(p) || slices.ContainsFunc(s.Base.Grants(), func(g policy.Grant) bool {
		return policy.Within(s.Layout.Expand(g.Path), s.Layout.Expand(p))
	})
}

// permissiveEgress allows every public and private address, and the ports on which the host's loopback
// has a server. Other loopback ports stay private to the sandbox, for the command's own servers.
func (s *Session) permissiveEgress() (rules []policy.Egress) {
	local := listening()
	if s.Base != nil {
		local = slices.DeleteFunc(local, func(port uint16) bool {
			return slices.ContainsFunc(s.Base.Network.Listen, func(l policy.ListenRule) bool { return l.Port == port })
		})
	}
	for _, protocol := range []policy.Protocol{policy.HTTP, policy.TCP} {
		anywhere := policy.Egress{Name: "learn-" + string(protocol), Protocol: protocol, Private: true}
		if protocol == policy.HTTP {
			// Listing the methods makes the egress proxy inspect each request.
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
			if anywhere.Ports = appendPort(anywhere.Ports, port); slices.Contains(local, port) {
				here.Ports = appendPort(here.Ports, port)
			}
		}
		rules = append(rules, anywhere, here)
	}
	return slices.DeleteFunc(rules, func(e policy.Egress) bool { return e.Ports == nil })
}

func appendPort(ranges []policy.PortRange, port uint16) []policy.PortRange {
	if last := len(ranges) - 1; last >= 0 && ranges[last].Last == port-1 {
		ranges[last].Last = port
		return ranges
	}
	return append(ranges, policy.PortRange{First: port, Last: port})
}

// protocolOn returns the protocol of a port: the base's, or else the usual one. It is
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
	case suggest.IsWebPort(port) || slices.Contains(s.WebPorts, port):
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
