package resolve

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// CommandError says that a command does not exist, or else that it may not be started.
type CommandError struct {
	NotFound bool
	Err      error
}

func (e *CommandError) Error() string { return e.Err.Error() }

// FindOnHost returns the file that a command would start outside the sandbox, or "".
func (p *Plan) FindOnHost(command string) string {
	if !strings.Contains(command, "/") {
		if found := p.findPrograms(command, p.hostPath()); len(found) > 0 {
			return found[0]
		}
	} else if at := p.resolveFromWorkspace(command); at.Err == nil {
		return at.Path
	}
	return ""
}

// AddCommand adds the links that lead to a command. It returns a warning if the command is
// a different program inside than on the host.
func (p *Plan) AddCommand(command string) (warning string) {
	if strings.Contains(command, "/") {
		at := p.resolveFromWorkspace(command)
		for _, link := range at.Links {
			if c := p.Tree.At(link.Path); p.executable(at.Path) && !denied(c) && c.Region().Backing == policy.BackedByNothing {
				p.Files.Links = append(p.Files.Links, protocol.Link(link))
			}
		}
		return ""
	}
	if p.request.Image != "" {
		return ""
	}
	host, inside := p.FindOnHost(command), p.findPrograms(command, p.Path)
	if len(inside) == 0 || p.host.Resolve(host).Path == p.host.Resolve(inside[0]).Path {
		return ""
	}
	return fmt.Sprintf("%s is %s in the sandbox, but %s on the host; to use that one, extend its preset or add its directory to paths.execute", command, inside[0], host)
}

// ExplainMissing says why init did not find a command: the policy hides it, or it does not exist.
func (p *Plan) ExplainMissing(command string) error {
	file := p.FindOnHost(command)
	if file == "" {
		return &CommandError{NotFound: true, Err: fmt.Errorf("%s: command not found", command)}
	}
	return p.ExplainHidden(command, file)
}

// ExplainHidden says why a command that is the given file on the host cannot start inside.
func (p *Plan) ExplainHidden(command, file string) error {
	return p.notPermitted(command, file, "it does not exist in the sandbox")
}

// ExplainExec says why execve failed on a command.
func (p *Plan) ExplainExec(command string, f *protocol.Failure) error {
	file := p.FindOnHost(f.Program)
	reason := f.Errno.Error()
	switch interpreter := interpreterOf(file); {
	case f.Errno == unix.E2BIG:
		return fmt.Errorf("cannot start %s: %w", command, f.Errno)
	case interpreter != "" && unix.Access(file, unix.X_OK) == nil:
		reason = fmt.Sprintf("its interpreter %s cannot be started", interpreter)
		if decision := p.Decider.Decide(policy.Access{Verb: policy.Exec, Path: policy.Path(interpreter)}); decision.Effect == policy.Deny {
			reason += ": " + decision.Reason
		}
	case f.Errno == unix.ENOENT:
		reason = "its dynamic loader does not exist in the sandbox"
	}
	return p.notPermitted(command, file, reason)
}

// notPermitted returns the policy's reason for refusing a program, or else the given one.
func (p *Plan) notPermitted(command, file, reason string) error {
	access := policy.Access{Verb: policy.Exec, Path: p.Layout.Abbreviate("/" + strings.TrimPrefix(file, "/"))}
	decision := p.Decider.Decide(access)
	if target := p.host.Resolve(file).Path; file != "" && target != file {
		atTarget := policy.Access{Verb: policy.Exec, Path: p.Layout.Abbreviate(target)}
		const fix = "%s is a link to it, so add the directory that it is installed in to paths.execute"
		if d := p.Decider.Decide(atTarget); d.Effect == policy.Deny && d.Cause == policy.CauseUngranted {
			return &CommandError{Err: fmt.Errorf("denied: %s (%s); "+fix, atTarget, d.Reason, access.Path)}
		} else if d.Private {
			return &CommandError{Err: fmt.Errorf("cannot start %s: scratch or state hides %s; "+fix, command, atTarget.Path, access.Path)}
		}
	}
	if file == "" || decision.Effect == policy.Allow {
		return &CommandError{Err: fmt.Errorf("cannot start %s: %s", command, reason)}
	}
	if byName := (policy.Access{Verb: policy.Exec, Name: command}); !strings.Contains(command, "/") {
		if named := p.Decider.Decide(byName); named.Effect == policy.Deny {
			access, decision = byName, named
		}
	}
	return &CommandError{Err: fmt.Errorf("denied: %s (%s)", access, decision.Reason)}
}

// interpreterOf returns the program in a script's #! line.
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
