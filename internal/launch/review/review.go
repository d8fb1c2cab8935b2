// Package review puts a run's staged changes, and the requests that need approval,
// before a person or a program. Whatever is not a clear yes is a no.
package review

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch/foreground"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// patience is how long a request waits for its answer. Staged changes wait for good,
// since a no would lose them.
const patience = 2 * time.Minute

// Approver answers for one run.
type Approver struct {
	// Command is a shell command that answers. Without it the terminal is asked.
	Command string
	// Policy, Workspace and Args describe the run.
	Policy, Workspace string
	Args              []string

	// path is the command's PATH, once it has been shielded.
	path []string
}

// question is what an approver's command reads on its standard input.
type question struct {
	Version   int             `json:"version"`
	Kind      string          `json:"kind"`
	Policy    string          `json:"policy"`
	Workspace string          `json:"workspace"`
	Command   []string        `json:"command"`
	Access    string          `json:"access,omitempty"`
	Changes   []runner.Change `json:"changes,omitempty"`
	Diff      string          `json:"diff,omitempty"`
}

// Approve is a [runner.Options.Approve].
func (a *Approver) Approve(ctx context.Context, access policy.Access) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if a.Command != "" {
		return a.run(ctx, question{Kind: "access", Access: access.String()})
	}
	// The denial that follows says that there was no approval.
	yes, _ := foreground.Ask(ctx, func(io.Writer) {}, fmt.Sprintf("allow %s?", plain.Line(access.String())))
	return yes
}

// Review is a [runner.Options.Review].
func (a *Approver) Review(ctx context.Context, changes []runner.Change) bool {
	if a.Command != "" {
		var diff strings.Builder
		writeDiff(&diff, changes, false)
		return a.run(ctx, question{Kind: "changes", Changes: changes, Diff: diff.String()})
	}
	applicable := 0
	for _, c := range changes {
		if c.Skipped == "" {
			applicable++
		}
	}
	yes, err := foreground.Ask(ctx, func(tty io.Writer) {
		writeDiff(tty, changes, os.Getenv("NO_COLOR") == "")
		// A long diff has scrolled away by now.
		fmt.Fprintln(tty)
		list(tty, changes)
	}, fmt.Sprintf("apply %s?", count(applicable)))
	if errors.Is(err, foreground.ErrNoTerminal) {
		writeDiff(os.Stderr, changes, false)
		fmt.Fprintf(os.Stderr, "sbxc: %v; name a command that answers with --approver\n", err)
	}
	return yes
}

func (a *Approver) run(ctx context.Context, q question) bool {
	q.Version, q.Policy, q.Workspace, q.Command = 1, a.Policy, a.Workspace, a.Args
	var input bytes.Buffer
	encoder := json.NewEncoder(&input)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(q) != nil {
		return false
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", a.Command)
	cmd.Env = append(os.Environ(), "PATH="+strings.Join(a.path, ":"))
	// Standard output is the workload's.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &input, os.Stderr, os.Stderr
	// A group of its own lets all of a command that runs out of time be ended.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if cmd.ProcessState == nil && ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "sbxc: cannot start the approver: %v\n", err)
	}
	return cmd.ProcessState != nil && cmd.ProcessState.Success()
}
