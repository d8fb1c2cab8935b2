//go:build linux

// Package rpc serves a session as JSON-RPC 2.0, one message a line. docs/sdk.md describes the protocol.
//
// A client sends [MethodHello] first. A command or a file call is one request, whose response comes when it is over. Until
// then its id names it, as the member "call" of the messages about its streams.
package rpc

import (
	"encoding/json"
	"time"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Version changes when a client of the one before would break. A new method or member does not change it.
const Version = 1

// The limits of one connection.
const (
	// MaxLine is the most bytes in a client's message.
	MaxLine = 4 << 20
	// MaxCalls is the most commands and file calls in progress.
	MaxCalls = 256
	// MaxChunk is the most data in one [Input] or [Output].
	MaxChunk = 256 << 10
	// MaxPendingInputs is the most [Input] messages of one call that may wait to be read.
	MaxPendingInputs = 4
	// Window is the most output of one call that the server sends ahead of the client's [Ack].
	Window = 1 << 20
)

// Method names a request or a notification.
type Method string

// The client's methods, each with its parameters and its result. Without an id, a method has no response.
const (
	MethodHello Method = "hello" // Hello; Info
	MethodInfo  Method = "info"  // none; Info
	MethodPort  Method = "port"  // Port; Address
	MethodClose Method = "close" // none; Result

	MethodExec   Method = "exec"         // Exec; Result
	MethodRead   Method = "files.read"   // File; FileResult, after Output notifications
	MethodWrite  Method = "files.write"  // File; FileResult, after Input messages
	MethodStat   Method = "files.stat"   // File; FileResult
	MethodList   Method = "files.list"   // File; FileResult
	MethodMkdir  Method = "files.mkdir"  // File; FileResult
	MethodRemove Method = "files.remove" // File; FileResult
	MethodRename Method = "files.rename" // File; FileResult

	MethodInput  Method = "input"  // Input; empty, once the data is read
	MethodAck    Method = "ack"    // Ack; empty
	MethodSignal Method = "signal" // Signal; empty
	MethodResize Method = "resize" // Resize; empty
	MethodKill   Method = "kill"   // Kill; empty
)

// The server's notifications.
const (
	MethodStarted Method = "started" // Started
	MethodOutput  Method = "output"  // Output
	MethodEvent   Method = "event"   // Event
	MethodEnded   Method = "ended"   // Result, of the session
)

// ID is a request's id. This protocol has only integers.
type ID int64

// Message is a request, a notification or a response, as a client decodes it.
type Message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      *ID             `json:"id,omitempty"`
	Method  Method          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

// Hello names the version that the client speaks.
type Hello struct {
	Version int `json:"version"`
}

// Info describes the session.
type Info struct {
	Version   int       `json:"version"`
	Session   string    `json:"session"`
	Policy    string    `json:"policy"`
	Workspace Text      `json:"workspace"`
	Started   time.Time `json:"started"`
	// PID is the supervisor's.
	PID int `json:"pid"`
	// ChecksInput says that the policy checks all of standard input, so that a command starts only after its end.
	ChecksInput bool `json:"checks_input"`
}

// Port is a port of network.listen.
type Port struct {
	Port uint16 `json:"port"`
}

// Address is where the host reaches a [Port].
type Address struct {
	Host string `json:"host"`
	Port uint16 `json:"port"`
}

// Exec is a command, as in [runner.Command].
type Exec struct {
	Args      []Text          `json:"args"`
	Dir       Text            `json:"cwd,omitempty"`
	Env       map[string]Text `json:"env,omitempty"`
	TimeoutMS int64           `json:"timeout_ms,omitempty"`
	Labels    audit.Labels    `json:"labels,omitempty"`
	// Stdin says that [Input] messages follow. Without it, standard input is empty.
	Stdin    bool  `json:"stdin,omitempty"`
	Terminal *Size `json:"terminal,omitempty"`
	// MergeOutput sends both streams as stdout, in their order. DiscardOutput sends neither.
	MergeOutput   bool `json:"merge_output,omitempty"`
	DiscardOutput bool `json:"discard_output,omitempty"`
	// Events asks for [Event] notifications.
	Events bool `json:"events,omitempty"`
}

// Size is a terminal's size in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Result is the outcome of a command, or of the session. It has the keys of a run's report.
type Result struct {
	launch.Result
	Labels audit.Labels `json:"labels,omitempty"`
}

// File holds the parameters of a file call.
type File struct {
	Path Text `json:"path"`
	// To is the new name, for files.rename.
	To Text `json:"to,omitempty"`
	// Mode has the permissions of a file that files.write creates. The default is 0666, less the umask.
	Mode *uint16 `json:"mode,omitempty"`
	// Recursive lets files.remove remove what a directory holds.
	Recursive bool `json:"recursive,omitempty"`
}

// FileResult is the result of a file call.
type FileResult struct {
	Run string `json:"run"`
	// Entries has one entry for files.stat, and the directory's for files.list.
	Entries []Entry `json:"entries,omitempty"`
	// Created says that files.mkdir made a new directory.
	Created bool `json:"created,omitempty"`
}

// FileType is "file", "directory", "symlink" or "other".
type FileType string

// Entry describes a file.
type Entry struct {
	Name       Text     `json:"name"`
	Type       FileType `json:"type"`
	Mode       uint16   `json:"mode"`
	Size       int64    `json:"size"`
	ModifiedMS int64    `json:"modified_ms"`
	Target     Text     `json:"target,omitempty"`
}

// Input is a part of a command's standard input, or of a file's content.
type Input struct {
	Call ID     `json:"call"`
	Data []byte `json:"data,omitempty"`
	// EOF ends the input after Data.
	EOF bool `json:"eof,omitempty"`
}

// Ack says that the client has consumed more bytes of a call's output.
type Ack struct {
	Call  ID  `json:"call"`
	Bytes int `json:"bytes"`
	// Close names a stream that has lost its reader. The command's later writes to it get a broken pipe.
	Close Stream `json:"close,omitempty"`
}

// Signal sends a signal, by its Linux number, to a command or to its process group.
type Signal struct {
	Call   ID   `json:"call"`
	Signal int  `json:"signal"`
	Group  bool `json:"group,omitempty"`
}

// Resize changes the size of a command's terminal.
type Resize struct {
	Call ID `json:"call"`
	Size
}

// Kill ends a command with all that it started, or cancels a file call.
type Kill struct {
	Call ID `json:"call"`
}

// Started says that a command is running. It comes before the command's output.
type Started struct {
	Call ID     `json:"call"`
	Run  string `json:"run"`
}

// Stream names an output stream. A terminal's output and a file's content are [Stdout].
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Output is a part of a call's output. The client answers with [Ack] once it has consumed it.
type Output struct {
	Call   ID     `json:"call"`
	Stream Stream `json:"stream"`
	Data   []byte `json:"data"`
}

// Event is a [runner.Event] of a command. Events that the client is too slow for are dropped.
type Event struct {
	Call     ID               `json:"call"`
	Kind     runner.EventKind `json:"kind"`
	Message  string           `json:"message"`
	Access   policy.Access    `json:"access,omitzero"`
	Lookup   policy.Host      `json:"lookup,omitempty"`
	Fix      string           `json:"fix,omitempty"`
	Unlisted int              `json:"unlisted,omitempty"`
}
