// Package deno exports a policy as a script that starts Deno with permission flags.
package deno

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
	"github.com/sbxc/sbxc/targets/internal/shell"
)

// maxArgumentLength is the maximum length of one argument on Linux.
const maxArgumentLength = 128<<10 - 1

// usage stops Deno from reading the first argument as another flag. Deno passes everything
// after the script's name to the script.
const usage = `case ${1--} in -*)
	echo "usage: $0 SCRIPT [ARGUMENT...]" >&2
	exit 125
esac
`

// command builds Deno's command line.
type command struct {
	*gaps.Recorder
	flags []string
}

// Export returns run.sh.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	rec, err := gaps.NewForHost(p, o)
	if err != nil {
		return nil, err
	}
	// By default Deno allows imports from some hosts, and all npm: imports, without a permission.
	c := &command{rec, []string{"--no-prompt", "--deny-import", "--cached-only"}}
	if err := c.files(); err != nil {
		return nil, err
	}
	connected, err := c.network()
	if err != nil {
		return nil, err
	}
	variables := c.environment()
	c.process()
	rec.Isolation(policy.Process)
	rec.SupervisorFeatures()
	rec.Quotas(connected)
	rec.Note("Deno must be 2.9 or later; it confines the script, not its own process; fetch the script's modules first with deno install")

	out := bytes.NewBufferString("#!/bin/sh\n" + rec.Header("Usage: run.sh SCRIPT [ARGUMENT...]") + usage + "exec env \\\n")
	for _, v := range variables {
		fmt.Fprintf(out, "\t%s \\\n", shell.Quote(v.Name+"="+v.Value))
	}
	out.WriteString("\tdeno run \\\n")
	for _, flag := range c.flags {
		if name, _, _ := strings.Cut(flag, "="); len(flag) > maxArgumentLength {
			return nil, fmt.Errorf("%s would exceed the maximum length of an argument; grant fewer entries or narrower port ranges", name)
		}
		fmt.Fprintf(out, "\t%s \\\n", shell.Quote(flag))
	}
	out.WriteString("\t\"$@\"\n")
	return rec.Result(export.File{Name: "run.sh", Content: out.Bytes(), Executable: true}), nil
}

// list adds a flag unless it has no values, because a flag without values means everything.
func (c *command) list(flag string, values []string) {
	if len(values) > 0 {
		c.flags = append(c.flags, flag+"="+strings.Join(slices.Compact(slices.Sorted(slices.Values(values))), ","))
	}
}

// environment lets the script read the variables that the policy passes, and returns the
// variables to set.
func (c *command) environment() []gaps.Variable {
	variables := slices.DeleteFunc(c.Variables(), func(v gaps.Variable) bool {
		// These would select or reconfigure the Deno binary that enforces the permissions.
		affectsDeno := v.Name == "PATH" || strings.HasPrefix(v.Name, "DENO_") || strings.HasPrefix(v.Name, "LD_") || v.Name == "NODE_OPTIONS" ||
			strings.HasSuffix(strings.ToUpper(v.Name), "_PROXY")
		if affectsDeno {
			c.Loss(export.Env, "the variable would affect Deno itself", policy.Origin{}, "env.set "+v.Name)
		}
		return affectsDeno
	})
	var allowed, denied []string
	for _, v := range variables {
		allowed = append(allowed, v.Name)
	}
	for _, pass := range append([]policy.EnvPattern{{Pattern: "HOME"}, {Pattern: "LANG"}, {Pattern: "PATH"}, {Pattern: "TERM"}}, c.Policy.Env.Pass...) {
		a := policy.Access{Verb: policy.ReadEnv, Name: pass.Pattern}
		if stem := strings.TrimSuffix(a.Name, "*"); stem != "" && !gaps.IsIdentifier(stem) {
			c.LossIfAllowed(export.Env, "Deno accepts only a plain name, optionally followed by *", pass.Origin, a)
		} else if !c.Denies(a) {
			allowed = append(allowed, a.Name)
		}
	}
	withheld := c.SecretVariables()
	for _, set := range c.Policy.Env.Set {
		withheld = append(withheld, set.Name)
	}
	for _, name := range withheld {
		if slices.ContainsFunc(variables, func(v gaps.Variable) bool { return v.Name == name }) {
			continue
		} else if !strings.ContainsAny(name, ",*") {
			denied = append(denied, name)
		} else if slices.ContainsFunc(allowed, func(pattern string) bool { return strings.HasSuffix(pattern, "*") }) {
			c.GapIfDenied(export.Env, "Deno cannot deny a name with a comma or a *", policy.Origin{}, policy.Access{Verb: policy.ReadEnv, Name: name})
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

// process records the differences for programs and system calls. A script can make only
// the system calls that Deno has a function for.
func (c *command) process() {
	c.LossIfAllowed(export.Spawn, "a child process would run outside Deno's permissions, so none may start", policy.Origin{}, policy.Access{Verb: policy.Spawn})
	const native = "native code would run outside Deno's permissions, so none is loaded"
	for _, rule := range c.Policy.Paths {
		if rule.Kind == policy.PathExecute {
			c.LossIfAllowed(export.Execute, native, rule.Origin, policy.Access{Verb: policy.Exec, Path: rule.Path})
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
			c.GapIfDenied(export.Syscalls, "Deno does not filter system calls", rule.Origin, policy.Access{Verb: policy.Syscall, Name: policy.SyscallNames()[i]})
		}
	}
}
