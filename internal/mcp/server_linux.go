// Package mcp serves a sandbox as tools of the Model Context Protocol, over a pair of
// streams. It speaks the protocol itself: the SDK's package init would slow every launch.
package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// longestMessage bounds a message from the client.
const longestMessage = 64 << 20

// The error codes of JSON-RPC.
const (
	parseError     = -32700
	invalidRequest = -32600
	methodNotFound = -32601
	invalidParams  = -32602
)

type request struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	// These make it a response, to which nothing is said.
	Result, Error json.RawMessage
}

type response struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  any             `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// tool is something that a client can call.
type tool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description"`
	InputSchema  json.RawMessage `json:"inputSchema"`
	OutputSchema json.RawMessage `json:"outputSchema"`
	Annotations  map[string]bool `json:"annotations,omitempty"`

	call func(ctx context.Context, arguments json.RawMessage) toolResult
}

type toolResult struct {
	Content    []content `json:"content"`
	Structured any       `json:"structuredContent,omitempty"`
	IsError    bool      `json:"isError"`
}

type content struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func textResult(text string, structured any, isError bool) toolResult {
	return toolResult{Content: []content{{"text", text}}, Structured: structured, IsError: isError}
}

var (
	errCancelled = errors.New("the client cancelled the call")
	errClosed    = errors.New("the client closed the connection")
)

// session is one client's connection.
type session struct {
	version string
	tools   []tool
	calls   sync.WaitGroup

	writing sync.Mutex
	out     *json.Encoder
	end     context.CancelCauseFunc

	mu sync.Mutex
	// running cancels each call that is under way, by its id.
	running map[string]context.CancelCauseFunc
}

// serve answers until the input or the context ends, and then stops the calls under way.
func serve(ctx context.Context, in io.Reader, out io.Writer, version string, tools []tool) error {
	s := &session{version: version, tools: tools, out: json.NewEncoder(out), running: map[string]context.CancelCauseFunc{}}
	ctx, s.end = context.WithCancelCause(ctx)
	defer s.calls.Wait()
	defer s.end(errClosed)
	lines, scanner := make(chan []byte), bufio.NewScanner(in)
	scanner.Buffer(nil, longestMessage)
	go func() {
		defer close(lines)
		for scanner.Scan() {
			select {
			case lines <- bytes.Clone(bytes.TrimSpace(scanner.Bytes())):
			case <-ctx.Done():
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case line, open := <-lines:
			if !open && errors.Is(scanner.Err(), bufio.ErrTooLong) {
				return fmt.Errorf("the client sent a message of more than %d MiB", longestMessage>>20)
			} else if !open {
				return scanner.Err()
			} else if len(line) > 0 {
				s.handle(ctx, line)
			}
		}
	}
}

func (s *session) send(r response) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if r.Version = "2.0"; s.out.Encode(r) != nil {
		s.end(errClosed)
	}
}

func (s *session) fail(id json.RawMessage, code int, format string, args ...any) {
	s.send(response{ID: id, Error: &rpcError{code, fmt.Sprintf(format, args...)}})
}

func (s *session) handle(ctx context.Context, line []byte) {
	var r request
	switch err := json.Unmarshal(line, &r); {
	case !json.Valid(line):
		s.fail(nil, parseError, "the message is not JSON: %v", err)
	case r.Result != nil || r.Error != nil:
	case err != nil || r.Version != "2.0" || r.Method == "":
		s.fail(r.ID, invalidRequest, "the message is not one JSON-RPC 2.0 request")
	case r.ID == nil:
		if r.Method == "notifications/cancelled" {
			s.cancel(r.Params)
		}
	case r.Method == "initialize":
		s.initialize(r)
	case r.Method == "ping":
		s.send(response{ID: r.ID, Result: struct{}{}})
	case r.Method == "tools/list":
		s.send(response{ID: r.ID, Result: map[string][]tool{"tools": s.tools}})
	case r.Method == "tools/call":
		s.call(ctx, r)
	default:
		s.fail(r.ID, methodNotFound, "there is no method %q", r.Method)
	}
}

func (s *session) initialize(r request) {
	var params struct{ ProtocolVersion string }
	if err := json.Unmarshal(r.Params, &params); err != nil {
		s.fail(r.ID, invalidParams, "initialize needs a protocolVersion")
		return
	}
	if known := []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}; !slices.Contains(known, params.ProtocolVersion) {
		params.ProtocolVersion = known[0]
	}
	s.send(response{ID: r.ID, Result: struct {
		ProtocolVersion string              `json:"protocolVersion"`
		Capabilities    map[string]struct{} `json:"capabilities"`
		ServerInfo      map[string]string   `json:"serverInfo"`
	}{params.ProtocolVersion, map[string]struct{}{"tools": {}}, map[string]string{"name": "sbxc", "version": s.version}}})
}

func (s *session) call(ctx context.Context, r request) {
	var params struct {
		Name      string
		Arguments json.RawMessage
	}
	err := json.Unmarshal(r.Params, &params)
	i := slices.IndexFunc(s.tools, func(t tool) bool { return t.Name == params.Name })
	if err != nil || i < 0 {
		s.fail(r.ID, invalidParams, "there is no tool %q; see tools/list", params.Name)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[string(r.ID)] != nil {
		s.fail(r.ID, invalidRequest, "a call with this id is under way")
		return
	}
	ctx, cancel := context.WithCancelCause(ctx)
	s.running[string(r.ID)] = cancel
	s.calls.Go(func() {
		defer cancel(nil)
		result := s.tools[i].call(ctx, params.Arguments)
		s.mu.Lock()
		delete(s.running, string(r.ID))
		s.mu.Unlock()
		// The protocol wants no answer to a call that was cancelled.
		if !errors.Is(context.Cause(ctx), errCancelled) {
			s.send(response{ID: r.ID, Result: result})
		}
	})
}

func (s *session) cancel(raw json.RawMessage) {
	var params struct{ RequestID json.RawMessage }
	s.mu.Lock()
	defer s.mu.Unlock()
	if json.Unmarshal(raw, &params) == nil && s.running[string(params.RequestID)] != nil {
		s.running[string(params.RequestID)](errCancelled)
	}
}
