package test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// liveCommand is a running command whose input and output a test controls.
type liveCommand struct {
	b       *lab.Box
	cmd     *exec.Cmd
	in      *os.File
	drained chan struct{}

	mu sync.Mutex
	// output holds standard output and standard error together.
	output []byte
}

// startLive starts a command on pipes.
func startLive(b *lab.Box, cmd *exec.Cmd) *liveCommand {
	stdin, in, err := os.Pipe()
	lab.Check(b.T, err)
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	lab.Check(b.T, err)
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stdout
	lab.Check(b.T, cmd.Start())
	return captureOutput(b, cmd, in, out)
}

// startLiveOnTerminal starts a command in the foreground of a new terminal.
func startLiveOnTerminal(b *lab.Box, cmd *exec.Cmd) *liveCommand {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	lab.Check(b.T, err)
	return captureOutput(b, cmd, terminal, terminal)
}

func captureOutput(b *lab.Box, cmd *exec.Cmd, in, out *os.File) *liveCommand {
	k := &liveCommand{b: b, cmd: cmd, in: in, drained: make(chan struct{})}
	go func() {
		// Reading a pseudo-terminal ends with EIO, and not with EOF.
		_, _ = io.Copy(k, out)
		close(k.drained)
	}()
	b.T.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		in.Close()
		out.Close()
	})
	return k
}

func (k *liveCommand) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.output = append(k.output, p...)
	return len(p), nil
}

func (k *liveCommand) text() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return string(k.output)
}

func (k *liveCommand) send(text string) {
	k.b.T.Helper()
	_, err := k.in.WriteString(text)
	lab.Check(k.b.T, err)
}

func (k *liveCommand) await(text string) {
	k.b.T.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(k.text(), text); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			k.b.T.Fatalf("want %q in %q", text, k.text())
		}
	}
}

// ends waits for the command to exit, and checks its status and that its output contains text.
func (k *liveCommand) ends(status int, text string) {
	k.b.T.Helper()
	_ = k.cmd.Wait()
	if <-k.drained; k.cmd.ProcessState.ExitCode() != status || !strings.Contains(k.text(), text) {
		k.b.T.Fatalf("want status %d and %q, got %v and %q", status, text, k.cmd.ProcessState, k.text())
	}
}
