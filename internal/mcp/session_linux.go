package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// sessionTools run every call in one session. File calls have slots of their own, so that they never wait for a command.
type sessionTools struct {
	session             *launch.Session
	commands, fileCalls slots
	// warnings wait for the next result of run. They are about the session, or about a background process.
	warnings chan string
}

// maxWarnings is how many may wait. Any more are only in the audit log.
const maxWarnings = 64

func (t *sessionTools) notify(e runner.Event) {
	if e.Kind == runner.Denied {
		e.Message = "denied, outside any running command: " + e.Message
	} else if e.Kind != runner.Warning {
		return
	}
	select {
	case t.warnings <- e.Message:
	default:
	}
}

func (t *sessionTools) takeWarnings() (warnings []string) {
	for {
		select {
		case warning := <-t.warnings:
			warnings = append(warnings, warning)
		default:
			return warnings
		}
	}
}

// ServeSession is like [Server.Serve], but all calls share one session. If that ends first, as at a
// quota, each later call is answered with the reason.
func (s *Server) ServeSession(ctx context.Context, in io.Reader, out io.Writer) error {
	t := &sessionTools{commands: s.slots, fileCalls: make(slots, maxRuns), warnings: make(chan string, maxWarnings)}
	session, err := s.launcher.Open(ctx, launch.SessionOptions{Notify: t.notify})
	if err != nil {
		return err
	}
	t.session = session
	p := s.launcher.Policy()
	run := sdk.Tool{
		Name: "run",
		Description: strings.TrimSpace(fmt.Sprintf("Run a program in the sandbox, starting in %s, and get its exit status and output. "+
			"There is no shell unless you name one. All calls share the sandbox, so /tmp and background processes last between them; "+
			"redirect a background process's output to a file to read it later. The sandbox ends %s after it started. "+
			"If something is denied, the explain tool says why. The policy is %q. %s",
			session.Workspace(), p.Quota(policy.QuotaTimeout).Text, p.Name, p.Description)),
		InputSchema: json.RawMessage(execInput), OutputSchema: json.RawMessage(runOutput),
	}
	explain := explainTool(func() (*runner.Resolution, error) { return session.Resolution, nil })
	err = serve(ctx, in, out, s.version, append(t.fileTools(), tool{run, t.run}, explain))
	_, lost := session.Close()
	return errors.Join(err, lost)
}

const execInput = `{"type": "object", "required": ["command"], "additionalProperties": false, "properties": {
	"command": {"type": "array", "items": {"type": "string"}, "minItems": 1, "description": "The program and its arguments, such as [\"ls\", \"-l\"]"},
	"stdin": {"type": "string", "description": "Standard input; empty if left out"},
	"cwd": {"type": "string", "description": "The working directory; a relative one starts at the workspace"},
	"env": {"type": "object", "additionalProperties": {"type": "string"}, "description": "More environment variables, for this command alone"},
	"timeout": {"type": "number", "exclusiveMinimum": 0, "description": "Seconds after which the command and all that it started are ended"}}}`

// maxTimeout, in seconds, is the most that a [time.Duration] holds, rounded down.
const maxTimeout = 9e9

type execArguments struct {
	runArguments
	Cwd     string
	Env     map[string]string
	Timeout *float64
}

func (t *sessionTools) run(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	arguments, ok := decodeStrictly[execArguments](request.Params.Arguments)
	if !ok || len(arguments.Command) == 0 || arguments.Timeout != nil && *arguments.Timeout <= 0 {
		return textResult(`run takes "command", a list such as ["sh", "-c", "make test"], and may take "stdin" and "cwd", which are strings, `+
			`"env", an object of strings, and "timeout", a positive number of seconds`, nil, true)
	}
	var stdout, stderr excerpt
	progress := startProgress(ctx, request)
	defer progress.stop()
	defer t.commands.acquire(ctx)()
	command := runner.Command{
		Args: arguments.Command, Dir: arguments.Cwd, Env: arguments.Env, Stdin: strings.NewReader(arguments.Stdin),
		Stdout: io.MultiWriter(&stdout, progress), Stderr: io.MultiWriter(&stderr, progress),
	}
	if arguments.Timeout != nil {
		command.Timeout = max(time.Duration(min(*arguments.Timeout, maxTimeout)*float64(time.Second)), 1)
	}
	process, err := t.session.Exec(ctx, command, nil)
	if err != nil {
		return commandResult(launch.Result{Result: audit.NotStarted(err)}, err, &stdout, &stderr)
	}
	result, err := process.Wait()
	result.Warnings = append(result.Warnings, t.takeWarnings()...)
	return commandResult(result, err, &stdout, &stderr)
}
