// Package review asks a person or a program to approve a run's staged changes, and the
// requests that need approval. Anything other than a clear yes is a refusal.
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

// requestTimeout is how long a request waits for its answer. Staged changes have no timeout,
// because a refusal would discard them.
const requestTimeout = 2 * time.Minute

// Approver obtains the approvals for one run.
type Approver struct {
	// Command is a shell command that decides. If it is empty, the user is asked on the
	// terminal.
	Command string
	// Policy, Workspace and Args describe the run.
	Policy, Workspace string
	Args              []string

	// path is the command's PATH, without the directories that the workload can write.
	path   []string
	layout policy.Layout
	// kept holds where each file was saved, if no one could be asked about the changes.
	kept map[policy.Path]string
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

// Approve implements [runner.Options.Approve].
func (a *Approver) Approve(ctx context.Context, access policy.Access) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if a.Command != "" {
		yes, _ := a.run(ctx, question{Kind: "access", Access: access.String()})
		return yes
	}
	// An error needs no message, because the denial that follows says that approval was not
	// given.
	yes, _ := foreground.Ask(ctx, func(io.Writer) {}, fmt.Sprintf("allow %s?", plain.Line(access.String())))
	return yes
}

// Review implements [runner.Options.Review].
func (a *Approver) Review(ctx context.Context, changes []runner.Change) bool {
	if a.Command != "" {
		var diff strings.Builder
		WriteDiff(&diff, changes, false)
		yes, started := a.run(ctx, question{Kind: "changes", Changes: changes, Diff: diff.String()})
		if !started {
			a.keep(changes)
		}
		return yes
	}
	applicable := 0
	for _, c := range changes {
		if c.Skipped == "" {
			applicable++
		}
	}
	yes, err := foreground.Ask(ctx, func(tty io.Writer) {
		WriteDiff(tty, changes, os.Getenv("NO_COLOR") == "")
		// List the changes again, because a long diff has scrolled off the screen.
		fmt.Fprintln(tty)
		listChanges(tty, changes)
	}, fmt.Sprintf("apply %s?", countChanges(applicable)))
	if errors.Is(err, foreground.ErrNoTerminal) {
		WriteDiff(foreground.Stderr, changes, false)
		fmt.Fprintf(foreground.Stderr, "sbxc: %v; use --approver to name a command that answers\n", err)
		a.keep(changes)
	}
	return yes
}

// run runs the approver's command.
func (a *Approver) run(ctx context.Context, q question) (yes, started bool) {
	q.Version, q.Policy, q.Workspace, q.Command = 1, a.Policy, a.Workspace, a.Args
	var input bytes.Buffer
	encoder := json.NewEncoder(&input)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(q) != nil {
		return false, false
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", a.Command)
	cmd.Env = append(os.Environ(), "PATH="+strings.Join(a.path, ":"))
	// Standard output is reserved for the workload.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = &input, os.Stderr, os.Stderr
	// With its own process group, all of the command's processes can be killed when it times
	// out.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	// The shell exits with 126 if it cannot execute the command, and with 127 if it cannot find it.
	status := cmd.ProcessState.ExitCode()
	started = cmd.ProcessState != nil && status != 126 && status != 127
	if !started && ctx.Err() == nil {
		fmt.Fprintf(foreground.Stderr, "sbxc: cannot start the approver: %v\n", err)
	}
	return status == 0, started
}
