//go:build linux

package serve

import (
	"cmp"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/runner"
)

// keepAliveInterval is shorter than the minute after which common proxies close a quiet connection.
const keepAliveInterval = 30 * time.Second

// maxExplained is how many denials the error of a failed command lists.
const maxExplained = 5

type empty struct{}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct {
		Cols uint16 `json:"cols"`
		Rows uint16 `json:"rows"`
	} `json:"size"`
}

func (t *terminal) size() *runner.TerminalSize {
	if t == nil {
		return nil
	}
	return &runner.TerminalSize{Rows: t.Size.Rows, Columns: t.Size.Cols}
}

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *terminal     `json:"pty"`
	Tag     string        `json:"tag"`
	// Stdin is true if it is absent, as in clients that predate it.
	Stdin *bool `json:"stdin"`
}

// commandRequest has the fields of every request about a running command.
type commandRequest struct {
	Process struct {
		PID uint32 `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
	PTY   *terminal `json:"pty"`
	Input struct {
		Stdin []byte `json:"stdin"`
		PTY   []byte `json:"pty"`
	} `json:"input"`
	// Signal is a name or a number, like every enumeration.
	Signal any `json:"signal"`
}

type endEvent struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

func (c *call) sendEvent(kind string, event any) error {
	return c.send(map[string]any{"event": map[string]any{kind: event}})
}

// startCommand gives the command the call's timeout. If the client disconnects before that, the command keeps running.
func startCommand(c *call, r startRequest) error {
	timeout, err := connect.Timeout(c.Request.Header)
	if err != nil {
		return err
	}
	spec := fleet.CommandSpec{
		Args: append([]string{r.Process.Cmd}, r.Process.Args...), Env: r.Process.Envs, Dir: c.expandHome(r.Process.Cwd),
		Tag: r.Tag, Stdin: r.Stdin == nil || *r.Stdin, Terminal: r.PTY.size(), Timeout: timeout,
	}
	// Such a command would start only after the end of its input, and a client sends input only after the start.
	if in := c.sandbox.Template.Policy().Input; spec.Stdin && in != nil && (in.Schema != "" || len(in.Reject) > 0) {
		return notSupported("standard input under a template that has input.schema or input.reject")
	}
	command, output, err := c.sandbox.Start(spec)
	if err != nil {
		return err
	}
	return c.follow(command, output)
}

func joinCommand(c *call, r commandRequest) error {
	command, err := c.findCommand(r)
	if err != nil {
		return err
	}
	return c.follow(command, command.Subscribe())
}

// follow streams a command's events until it ends, or the client is gone.
func (c *call) follow(command *fleet.Command, output *fleet.Subscription) error {
	defer output.Close()
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()
	err := c.sendEvent("start", map[string]uint32{"pid": command.PID})
	for err == nil {
		select {
		case chunk := <-output.Output:
			stream := "stdout"
			if command.Terminal != nil {
				stream = "pty"
			} else if chunk.Stderr {
				stream = "stderr"
			}
			err = c.sendEvent("data", map[string][]byte{stream: chunk.Data})
		case <-keepAlive.C:
			err = c.sendEvent("keepalive", empty{})
		case <-c.Context().Done():
			err = c.Context().Err()
		case <-command.Done():
			return c.sendEnd(command)
		}
	}
	return err
}

func (c *call) sendEnd(command *fleet.Command) error {
	result, lost := command.Wait()
	if lost != nil {
		return connect.Errorf(connect.Internal, "the command has ended with status %d, but its audit record was lost", result.Exit)
	} else if result.Cause == runner.TimedOut {
		return connect.Errorf(connect.DeadlineExceeded, "%s", result.Message)
	} else if ordinal, ok := fleet.ReplicaOf(c.sandbox.ID); ok && result.Cause == runner.Cancelled && c.sandbox.ShutDown() {
		// An exit status would pass for a failure of the command, though the client can try again in a new sandbox.
		return errSandboxGone(fmt.Sprintf("it has ended because replica %d has shut down", ordinal))
	}
	end := endEvent{ExitCode: result.Exit, Exited: result.Cause == runner.Exited, Status: cmp.Or(result.Message, fmt.Sprint("exit status ", result.Exit))}
	if result.Exit != 0 {
		lines := []string{end.Status}
		for _, denial := range result.Denials[:min(len(result.Denials), maxExplained)] {
			lines = append(lines, "sbxc: denied "+denial.String())
		}
		end.Error = strings.Join(lines, "\n")
	}
	return c.sendEvent("end", end)
}

func (c *call) findCommand(r commandRequest) (*fleet.Command, error) {
	for _, command := range c.sandbox.Commands() {
		if command.PID == r.Process.PID || r.Process.Tag != "" && command.Tag == r.Process.Tag {
			return command, nil
		}
	}
	return nil, connect.Errorf(connect.NotFound, "no running command has that pid or tag")
}

func listCommands(c *call, _ empty) (any, error) {
	type info struct {
		Config processConfig `json:"config"`
		PID    uint32        `json:"pid"`
		Tag    string        `json:"tag,omitempty"`
	}
	all := []info{}
	for _, command := range c.sandbox.Commands() {
		all = append(all, info{processConfig{command.Args[0], command.Args[1:], command.Env, command.Dir}, command.PID, command.Tag})
	}
	return map[string]any{"processes": all}, nil
}

// onCommand makes the handler of an RPC that acts on a running command, and has an empty response.
func onCommand(act func(*call, *fleet.Command, commandRequest) error) handler {
	return unary(func(c *call, r commandRequest) (any, error) {
		command, err := c.findCommand(r)
		if err != nil {
			return nil, err
		}
		return empty{}, act(c, command, r)
	})
}

func resize(_ *call, command *fleet.Command, r commandRequest) error {
	if command.Terminal == nil {
		return connect.Errorf(connect.FailedPrecondition, "the command has no terminal")
	} else if r.PTY != nil {
		command.Resize(*r.PTY.size())
	}
	return nil
}

func sendInput(c *call, command *fleet.Command, r commandRequest) error {
	return command.SendInput(c.Context(), append(r.Input.Stdin, r.Input.PTY...))
}

func closeStdin(_ *call, command *fleet.Command, _ commandRequest) error {
	if command.Terminal != nil {
		return connect.Errorf(connect.FailedPrecondition, "a terminal's input cannot be closed; send Ctrl-D (0x04)")
	}
	command.CloseInput()
	return nil
}

func sendSignal(_ *call, command *fleet.Command, r commandRequest) error {
	switch r.Signal {
	case "SIGNAL_SIGKILL", float64(syscall.SIGKILL):
		command.Kill()
	case "SIGNAL_SIGTERM", float64(syscall.SIGTERM):
		command.Signal(syscall.SIGTERM)
	default:
		return connect.Errorf(connect.InvalidArgument, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL")
	}
	return nil
}
