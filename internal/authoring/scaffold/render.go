package scaffold

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/policy"
)

// render writes the policy, and leaves its layout to the formatter.
func (p plan) render() []byte {
	extends := []string{"std/secrets", "std/repo", "std/git"}
	capabilities := []string{"full_file", "spawn_process"}
	paths := "write = [\"./\"]\n"
	description := "Builds and tests this project."
	var state, env []string
	read, execute := slices.Clone(p.read), slices.Clone(p.execute)
	for _, f := range p.found {
		extends, read, env = append(extends, "std/"+f.toolchain), append(read, f.read...), append(env, f.env...)
		state, execute = append(state, f.state...), append(execute, f.execute...)
	}
	if a := p.agent; a != nil {
		description = "Runs a coding agent on this project."
		extends, capabilities = append(extends, a.preset), append(capabilities, "full_network")
		env = append(env, a.env...)
	} else if slices.ContainsFunc(p.found, func(f detected) bool { return len(f.servers) > 0 }) {
		capabilities = append(capabilities, "network_read")
	}
	if p.found == nil {
		execute = append([]string{"./"}, execute...)
	}
	if len(p.execute)+len(read) > 0 {
		paths += "\n# These include tools, settings and caches of this machine. A run warns of any that another lacks.\n"
	}
	for _, list := range []struct {
		name    string
		entries []string
	}{{"execute", execute}, {"read", read}, {"state", state}} {
		if len(list.entries) > 0 {
			paths += list.name + " = " + suggest.WrappedList(list.entries) + "\n"
		}
	}
	paths += `
# These files read as empty, so a program that loads them still starts.
# What git has committed of them can still be read from .git.
blank = ["**/.env", "**/.env.*", "**/.dev.vars"]

# These are readable: dependencies, which are not searched at launch, and files that are in git anyway.
`
	if p.exceptsTracked {
		paths += "# A ./**/ entry lets git check a tracked file out in a new worktree or clone. It also exposes\n" +
			"# an untracked file whose path ends the same way, so keep secrets under other names.\n"
	}
	paths += "except = " + suggest.WrappedList(p.except) + "\n"
	var b bytes.Buffer
	fmt.Fprintf(&b, `# What is not granted here is denied.
#   sbxc run %[1]s -- %[2]s
#   sbxc lint %[1]s
policy %[3]s {
description = %[7]q

# Presets hide credentials, protect git's hooks, and provide the toolchain with private caches.
extends = %[4]s

# The upper limit on what this policy can do. Every grant below needs its capability.
capabilities = %[5]s

paths {
%[6]s}
`, FileName, p.command, hclquote.Quote(p.name), suggest.List(extends), suggest.List(capabilities), paths, description)
	for _, f := range p.found {
		f.renderEgress(&b)
	}
	if p.agent != nil {
		p.agent.render(&b)
	}
	if env != nil {
		fmt.Fprintf(&b, "\n# The toolchain's own settings files are not readable in the sandbox, since they may contain tokens.\nenv {\nset = {\n%s\n}\n}\n", strings.TrimSpace(strings.Join(env, "\n")))
	}
	fmt.Fprintf(&b, `
# Scratch (/tmp) is stored in memory, and counts toward the memory quota.
quota {
memory = "%dGiB"
cpu = 4
timeout = %q
processes = %d
open_files = 8192
file_size = "2GiB"
scratch = "2GiB"
disk = "20GiB"
}

# sbxc changes lists what a run changed, and sbxc undo restores it.
undo {
keep = "7d"
size = "2GiB"
}

# sbxc test checks these claims, so that a later edit cannot undo them unnoticed.
test "builds, and finds nothing to steal" {
allow = ["write ./build/output", "spawn"]
deny = ["read ~/.ssh/id_ed25519", "read ./.env", "write ./.git/hooks/pre-commit", "connect example.org:443"]
}
}
`, p.memory, p.timeout, p.processes)
	return b.Bytes()
}

func (f detected) renderEgress(b *bytes.Buffer) {
	name := f.toolchain + "-packages"
	if len(f.servers) == 0 {
		fmt.Fprintf(b, `
# The %s settings name no package host. To download packages, name yours here,
# and add "network_read" to the capabilities.
# egress %q {
#   hosts   = ["packages.example.com"]
#   methods = ["GET", "HEAD"]
# }
`, f.toolchain, name)
		return
	}
	// One rule for each port, since a rule grants each of its ports on each of its hosts.
	var rules []*policy.Egress
	for _, s := range f.servers {
		i := slices.IndexFunc(rules, func(e *policy.Egress) bool { return e.HasPort(s.Port) })
		if i < 0 {
			i, rules = len(rules), append(rules, &policy.Egress{
				Name: name, Protocol: policy.HTTP, Ports: []policy.PortRange{{First: s.Port, Last: s.Port}}, Methods: []policy.Method{"GET", "HEAD"},
			})
			name = fmt.Sprintf("%s-packages-%d", f.toolchain, len(rules)+1)
		}
		if host := (policy.HostRule{Pattern: policy.HostPattern(s.Host)}); !slices.Contains(rules[i].Hosts, host) {
			rules[i].Hosts = append(rules[i].Hosts, host)
		}
	}
	fmt.Fprintf(b, "\n# From %s: downloads, and no uploads.\n# A name that resolves to a private address also needs private = true.", f.source)
	for _, rule := range rules {
		fmt.Fprintf(b, "\negress %q {\n%s\n}\n", rule.Name, strings.Join(suggest.Attributes(rule), "\n"))
	}
}
