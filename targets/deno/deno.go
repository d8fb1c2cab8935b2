// Package deno exports a policy as the permission flags of Deno, in a script that
// starts it.
package deno

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
	"github.com/sbxc/sbxc/targets/internal/shell"
)

// longestFlag is what Linux takes in one argument.
const longestFlag = 128<<10 - 1

// usage keeps the first argument from being read as one more flag. Deno gives all
// that follow a script to the script.
const usage = `case ${1--} in -*)
	echo "usage: $0 SCRIPT [ARGUMENT...]" >&2
	exit 125
esac
`

// command is a command line that is being put together.
type command struct {
	*ledger.Ledger
	flags []string
}

// Export returns run.sh.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	l, err := ledger.OnHost(p, o)
	if err != nil {
		return nil, err
	}
	// An import needs no permission from some hosts, and an npm: import from none.
	c := &command{l, []string{"--no-prompt", "--deny-import", "--cached-only"}}
	if err := c.files(); err != nil {
		return nil, err
	}
	connected, err := c.network()
	if err != nil {
		return nil, err
	}
	variables := c.environment()
	c.process()
	l.Isolation(policy.Process)
	l.Supervisor()
	l.Quotas(connected)
	l.Note("it takes Deno 2.9 or later, which confines the script and not its own process; fetch the script's modules first, with deno install")

	out := bytes.NewBufferString("#!/bin/sh\n" + l.Header("Usage: run.sh SCRIPT [ARGUMENT...]") + usage + "exec env \\\n")
	for _, v := range variables {
		fmt.Fprintf(out, "\t%s \\\n", shell.Quote(v.Name+"="+v.Value))
	}
	out.WriteString("\tdeno run \\\n")
	for _, flag := range c.flags {
		if name, _, _ := strings.Cut(flag, "="); len(flag) > longestFlag {
			return nil, fmt.Errorf("%s would be longer than an argument can be; grant fewer entries, or narrower ranges of ports", name)
		}
		fmt.Fprintf(out, "\t%s \\\n", shell.Quote(flag))
	}
	out.WriteString("\t\"$@\"\n")
	return l.Close(export.File{Name: "run.sh", Content: out.Bytes(), Executable: true}), nil
}

// list adds a flag, unless it has no values: a bare one means everything.
func (c *command) list(flag string, values []string) {
	if len(values) > 0 {
		c.flags = append(c.flags, flag+"="+strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), ","))
	}
}

// environment lets the script read the variables that get in, and returns those to set.
func (c *command) environment() []ledger.Variable {
	variables := slices.DeleteFunc(c.Variables(), func(v ledger.Variable) bool {
		// These would choose, or reconfigure, the Deno that does the confining.
		steers := v.Name == "PATH" || strings.HasPrefix(v.Name, "DENO_") || strings.HasPrefix(v.Name, "LD_") || v.Name == "NODE_OPTIONS" ||
			strings.HasSuffix(strings.ToUpper(v.Name), "_PROXY")
		if steers {
			c.Loss(export.Env, "it would act on Deno itself", policy.Origin{}, "env.set "+v.Name)
		}
		return steers
	})
	var allowed, denied []string
	for _, v := range variables {
		allowed = append(allowed, v.Name)
	}
	for _, pass := range append([]policy.EnvPattern{{Pattern: "HOME"}, {Pattern: "LANG"}, {Pattern: "PATH"}, {Pattern: "TERM"}}, c.Policy.Env.Pass...) {
		a := policy.Access{Verb: policy.ReadEnv, Name: pass.Pattern}
		if stem := strings.TrimSuffix(a.Name, "*"); stem != "" && !ledger.IsIdentifier(stem) {
			c.Refuses(export.Env, "Deno takes a plain name, or a * at the end of one", pass.Origin, a)
		} else if !c.Denies(a) {
			allowed = append(allowed, a.Name)
		}
	}
	withheld := c.Withheld()
	for _, set := range c.Policy.Env.Set {
		withheld = append(withheld, set.Name)
	}
	for _, name := range withheld {
		if slices.ContainsFunc(variables, func(v ledger.Variable) bool { return v.Name == name }) {
			continue
		} else if !strings.ContainsAny(name, ",*") {
			denied = append(denied, name)
		} else if slices.ContainsFunc(allowed, func(pattern string) bool { return strings.HasSuffix(pattern, "*") }) {
			c.Allows(export.Env, "Deno cannot deny a name with a comma or a *", policy.Origin{}, policy.Access{Verb: policy.ReadEnv, Name: name})
		}
	}
	if slices.Contains(allowed, "*") {
		c.flags = append(c.flags, "--allow-env")
	} else {
		c.list("--allow-env", allowed)
	}
	c.list("--deny-env", denied)
	return variables
}

// process accounts for programs and system calls, of which a script makes only
// those that Deno has a function for.
func (c *command) process() {
	c.Refuses(export.Spawn, "a child would run outside Deno's permissions, so none may start", policy.Origin{}, policy.Access{Verb: policy.Spawn})
	const native = "native code would run outside Deno's permissions, so none is loaded"
	for _, rule := range c.Policy.Paths {
		if rule.Kind == policy.PathExecute {
			c.Refuses(export.Execute, native, rule.Origin, policy.Access{Verb: policy.Exec, Path: rule.Path})
		}
	}
	for _, program := range c.Policy.Programs {
		c.Loss(export.Programs, native, program.Origin, "exec "+program.Name)
	}
	for _, rule := range c.Policy.Syscalls.Allow {
		c.Loss(export.Syscalls, native, rule.Origin, "syscall "+rule.Name)
	}
	for _, rule := range c.Policy.Syscalls.Deny {
		if i := slices.IndexFunc(policy.SyscallNames(), rule.Covers); i >= 0 {
			c.Allows(export.Syscalls, "Deno filters no system call", rule.Origin, policy.Access{Verb: policy.Syscall, Name: policy.SyscallNames()[i]})
		}
	}
}
