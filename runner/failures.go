package runner

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	landlockFix = "it needs Linux 5.13 or later, with landlock in the lsm= boot option, and no seccomp filter that hides it"
	procFix     = "parts of the host's /proc are masked, as in a container; start the container with --security-opt systempaths=unconfined, or in Kubernetes with procMount: Unmasked"
)

// explainNamespaces adds the likely cause and its fix to a failure to make or use
// the sandbox's namespaces.
func explainNamespaces(err error) error {
	sysctl := func(name string) string {
		value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
		return string(bytes.TrimSpace(value))
	}
	fix := "a container or a security module may forbid them; in Docker add --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
	switch {
	case sysctl("user.max_user_namespaces") == "0":
		fix = "they are switched off; set the sysctl user.max_user_namespaces above 0"
	case errors.Is(err, unix.ENOSPC):
		fix = "this user has too many; raise the sysctls user.max_*_namespaces"
	case errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENOMEM):
		fix = "the machine is short of processes or memory"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		fix = "only root may make them; set the sysctl kernel.unprivileged_userns_clone to 1"
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		fix = "AppArmor restricts them; install sbxc's profile, packaging/apparmor/sbxc, in /etc/apparmor.d and load it with apparmor_parser -r"
	}
	return fmt.Errorf("cannot use user namespaces (%w): %s", err, fix)
}

// explainFailure turns init's report into an error that says what to do.
func (s *Sandbox) explainFailure(f *protocol.Failure) error {
	switch f.Stage {
	case protocol.StageNamespaces:
		return explainNamespaces(f)
	case protocol.StageProc:
		return fmt.Errorf("cannot mount a private /proc (%w): %s", f, procFix)
	case protocol.StageCgroup:
		return fmt.Errorf("cannot start the command in its cgroup (%w); the caller must itself run inside the delegated subtree", f)
	case protocol.StageLookup:
		return s.explainMissing()
	case protocol.StageExec:
		return s.explainExec(f)
	}
	return f
}

// explainMissing tells a command that the policy hides from one that does not exist.
func (s *Sandbox) explainMissing() error {
	command := s.options.Args[0]
	file := s.plan.OnHost(command)
	if file == "" {
		return &StartError{Cause: NotFound, Err: fmt.Errorf("%s: command not found", command)}
	}
	return s.notPermitted(file, "it does not exist in the sandbox")
}

func (s *Sandbox) explainExec(f *protocol.Failure) error {
	file := s.plan.OnHost(f.Program)
	reason := f.Errno.Error()
	switch interpreter := interpreterOf(file); {
	case f.Errno == unix.E2BIG:
		return fmt.Errorf("cannot start %s: %w", s.options.Args[0], f.Errno)
	case interpreter != "" && unix.Access(file, unix.X_OK) == nil:
		reason = fmt.Sprintf("its interpreter %s cannot be started", interpreter)
		if decision := s.plan.Decider.Decide(policy.Access{Verb: policy.Exec, Path: policy.Path(interpreter)}); decision.Effect == policy.Deny {
			reason += ": " + decision.Reason
		}
	case f.Errno == unix.ENOENT:
		reason = "its dynamic loader does not exist in the sandbox"
	}
	return s.notPermitted(file, reason)
}

// notPermitted returns the policy's reason for refusing a program, or else the one given.
func (s *Sandbox) notPermitted(file, reason string) error {
	command := s.options.Args[0]
	access := policy.Access{Verb: policy.Exec, Path: s.plan.Layout.Abbreviate("/" + strings.TrimPrefix(file, "/"))}
	decision := s.plan.Decider.Decide(access)
	if file == "" || decision.Effect == policy.Allow {
		return &StartError{Cause: NotPermitted, Err: fmt.Errorf("cannot start %s: %s", command, reason)}
	}
	if byName := (policy.Access{Verb: policy.Exec, Name: command}); !strings.Contains(command, "/") {
		if named := s.plan.Decider.Decide(byName); named.Effect == policy.Deny {
			access, decision = byName, named
		}
	}
	return &StartError{Cause: NotPermitted, Err: fmt.Errorf("denied: %s (%s)", access, decision.Reason)}
}

// interpreterOf returns the program in a script's first line.
func interpreterOf(script string) string {
	file, err := os.OpenFile(script, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	head := make([]byte, 256)
	n, _ := file.Read(head)
	line, ok := bytes.CutPrefix(head[:n], []byte("#!"))
	if fields := bytes.Fields(line); ok && len(fields) > 0 && fields[0][0] == '/' {
		return string(fields[0])
	}
	return ""
}
