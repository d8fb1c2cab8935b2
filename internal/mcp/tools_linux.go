package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// maxRuns bounds the commands that one server runs at once. Further calls wait.
const maxRuns = 16

// Server runs commands under one policy.
type Server struct {
	launcher           *launch.Launcher
	workspace, version string
	slots              slots
}

// NewServer loads and checks the policy.
func NewServer(request launch.Request, version string) (*Server, error) {
	launcher, err := launch.Prepare(request)
	if err != nil {
		return nil, err
	}
	workspace, err := filepath.Abs(request.Options.Workspace)
	if info, statErr := os.Stat(workspace); err != nil || statErr != nil || !info.IsDir() {
		return nil, fmt.Errorf("the workspace %s is not a directory", workspace)
	}
	return &Server{launcher: launcher, workspace: workspace, version: version, slots: make(slots, maxRuns)}, nil
}

// Serve answers one client until its input or the context ends. Each call gets a new sandbox.
func (s *Server) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	p := s.launcher.Policy()
	run := sdk.Tool{
		Name: "run",
		Description: strings.TrimSpace(fmt.Sprintf("Run a program in a new sandbox, starting in %s, and get its exit status and output. "+
			"There is no shell unless you name one. Only files in the policy's writable and state directories persist between calls. "+
			"The time limit is %s. If something is denied, the explain tool says why. The policy is %q. %s",
			s.workspace, p.Quota(policy.QuotaTimeout).Text, p.Name, p.Description)),
		InputSchema: json.RawMessage(runInput), OutputSchema: json.RawMessage(runOutput),
	}
	return serve(ctx, in, out, s.version, []tool{{run, s.run}, explainTool(s.launcher.Resolve)})
}

// slots bounds how many calls run at once.
type slots chan struct{}

// acquire waits for a slot or the end of the context. With a cancelled context the runner refuses to
// start, and the audit log records that.
func (s slots) acquire(ctx context.Context) (release func()) {
	select {
	case s <- struct{}{}:
		return func() { <-s }
	case <-ctx.Done():
		return func() {}
	}
}

// decodeStrictly decodes a tool's arguments, and rejects unknown keys.
func decodeStrictly[T any](arguments json.RawMessage) (decoded T, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(arguments))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&decoded)
	return decoded, err == nil
}

const runInput = `{"type": "object", "required": ["command"], "additionalProperties": false, "properties": {
	"command": {"type": "array", "items": {"type": "string"}, "minItems": 1, "description": "The program and its arguments, such as [\"ls\", \"-l\"]"},
	"stdin": {"type": "string", "description": "Standard input; empty if left out"}}}`

const runOutput = `{"type": "object", "required": ["version", "run", "exit", "cause", "stdout", "stderr", "truncated", "denials", "warnings"], "properties": {
	"version": {"type": "integer"}, "run": {"type": "string"},
	"exit": {"type": "integer"}, "cause": {"type": "string"}, "quota": {"type": "string"}, "message": {"type": "string"},
	"stdout": {"type": "string"}, "stderr": {"type": "string"}, "truncated": {"type": "boolean"},
	"denials": {"type": "array", "items": {"type": "object", "properties": {
		"access": {"type": "string"}, "lookup": {"type": "string"}, "reason": {"type": "string"}, "count": {"type": "integer"}, "fix": {"type": "string"}}}},
	"warnings": {"type": "array", "items": {"type": "string"}},
	"unlisted": {"type": "object", "properties": {"denials": {"type": "integer"}, "warnings": {"type": "integer"}}}}}`

type runArguments struct {
	Command []string
	Stdin   string
}

type runResult struct {
	Version   int              `json:"version"`
	Run       string           `json:"run"`
	Exit      int              `json:"exit"`
	Cause     runner.Cause     `json:"cause"`
	Quota     policy.QuotaName `json:"quota,omitempty"`
	Message   string           `json:"message,omitempty"`
	Stdout    string           `json:"stdout"`
	Stderr    string           `json:"stderr"`
	Truncated bool             `json:"truncated"`
	Denials   []runner.Denial  `json:"denials"`
	Warnings  []string         `json:"warnings"`
	Unlisted  runner.Unlisted  `json:"unlisted,omitzero"`
}

func (s *Server) run(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	arguments, ok := decodeStrictly[runArguments](request.Params.Arguments)
	if !ok || len(arguments.Command) == 0 {
		return textResult(`run takes "command", a list such as ["sh", "-c", "make test"], and may take "stdin", a string`, nil, true)
	}
	defer s.slots.acquire(ctx)()
	var stdout, stderr excerpt
	result, err := s.launcher.Run(ctx, launch.Command{Args: arguments.Command, Stdin: strings.NewReader(arguments.Stdin), Stdout: &stdout, Stderr: &stderr})
	return commandResult(result, err, &stdout, &stderr)
}

// commandResult returns the answer to a call of run. The error is the launcher's.
func commandResult(result launch.Result, err error, stdout, stderr *excerpt) *sdk.CallToolResult {
	// The message of a command that did not start is the error already.
	if err != nil && result.Message != err.Error() {
		result.Warnings = append(result.Warnings, err.Error())
	}
	r := runResult{
		Version: 1, Run: result.Run, Exit: result.Exit, Cause: result.Cause, Quota: result.Quota, Message: result.Message,
		Denials: result.Denials, Warnings: result.Warnings, Unlisted: result.Unlisted,
		Stdout: stdout.String(), Stderr: stderr.String(), Truncated: stdout.truncated() || stderr.truncated(),
	}
	return textResult(r.text(), r, r.Exit != 0)
}

// text formats the result for the model. The sandbox's messages come first, where the workload cannot forge them.
func (r *runResult) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "exit status %d\nrun id: %s\n", r.Exit, r.Run)
	if r.Message != "" {
		fmt.Fprintf(&b, "%s: %s\n", r.Cause, plain.Line(r.Message))
	}
	for _, denial := range r.Denials {
		fmt.Fprintf(&b, "denied: %s\n", plain.Line(denial.String()))
		if denial.Fix != "" {
			fmt.Fprintf(&b, "to allow it: %s\n", plain.Line(denial.Fix))
		}
	}
	for _, warning := range r.Warnings {
		fmt.Fprintf(&b, "warning: %s\n", plain.Line(warning))
	}
	for _, stream := range [][2]string{{"stdout", r.Stdout}, {"stderr", r.Stderr}} {
		if stream[1] != "" {
			fmt.Fprintf(&b, "--- %s\n%s\n", stream[0], strings.TrimSuffix(stream[1], "\n"))
		}
	}
	return b.String()
}

const explainInput = `{"type": "object", "required": ["access"], "additionalProperties": false, "properties": {"access": {"type": "string",
	"description": "Such as: read ./src/a.go, write ./out/b.txt, delete ./old, exec curl, spawn, connect example.com:443, GET https://example.com/path, listen 3000, env HOME"}}}`

const explainOutput = `{"type": "object", "required": ["version", "access", "effect", "reason"], "properties": {
	"version": {"type": "integer"}, "access": {"type": "string"}, "effect": {"type": "string", "enum": ["allow", "deny", "ask"]},
	"reason": {"type": "string"}, "fix": {"type": "string"}}}`

type explainResult struct {
	Version int           `json:"version"`
	Access  policy.Access `json:"access"`
	Effect  policy.Effect `json:"effect"`
	Reason  string        `json:"reason"`
	Fix     string        `json:"fix,omitempty"`
}

func explainTool(resolve func() (*runner.Resolution, error)) tool {
	return tool{sdk.Tool{
		Name:        "explain",
		Description: "Say whether the sandbox allows an access, and which rule decides. It runs nothing.",
		InputSchema: json.RawMessage(explainInput), OutputSchema: json.RawMessage(explainOutput),
		Annotations: readOnly(),
	}, func(_ context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
		return explain(request.Params.Arguments, resolve)
	}}
}

func readOnly() *sdk.ToolAnnotations {
	return &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
}

func explain(raw json.RawMessage, resolve func() (*runner.Resolution, error)) *sdk.CallToolResult {
	arguments, ok := decodeStrictly[struct{ Access string }](raw)
	if !ok {
		return textResult(`explain takes "access", a string such as "read ./notes.txt"`, nil, true)
	}
	access, err := policy.ParseAccess(arguments.Access)
	if err != nil {
		return textResult(err.Error(), nil, true)
	}
	resolution, err := resolve()
	if err != nil {
		return textResult("every run is refused: "+err.Error(), nil, true)
	}
	decider, target := resolution.Decider, resolution.FollowLinks(access)
	var text strings.Builder
	if target != access {
		fmt.Fprintf(&text, "%s leads through a link to %s\n", plain.Line(string(access.Path)), plain.Line(string(target.Path)))
	}
	answer := explainResult{Version: 1, Access: access, Effect: suggest.Explain(&text, decider, target), Reason: decider.Decide(target).Reason}
	if edit, err := suggest.For(decider, target); err == nil {
		answer.Fix = edit.String()
	}
	return textResult(text.String(), answer, false)
}
