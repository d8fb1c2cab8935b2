package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const callWait = `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "wait"}}`

// waitTool returns a tool that signals when it starts, blocks until it is stopped, and sends the cause.
func waitTool(started chan<- struct{}, stopped chan<- error) []tool {
	return []tool{{sdk.Tool{Name: "wait", InputSchema: json.RawMessage(`{"type": "object"}`)}, func(ctx context.Context, _ *sdk.CallToolRequest) *sdk.CallToolResult {
		started <- struct{}{}
		<-ctx.Done()
		stopped <- context.Cause(ctx)
		return textResult("stopped", nil, false)
	}}}
}

func TestEveryRequestIsAnsweredBeforeTheServerExits(t *testing.T) {
	initialize := func(version string) string {
		return `{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "` + version + `"}}`
	}
	for _, test := range []struct{ input, want string }{
		{initialize("2024-11-05"), `"protocolVersion":"2024-11-05"`},
		{initialize("2025-03-26"), `"protocolVersion":"2025-03-26"`},
		{initialize("2025-06-18"), `"protocolVersion":"2025-06-18"`},
		{initialize("2026-07-28"), `"protocolVersion":"2025-11-25"`},
		{`{"jsonrpc": "2.0", "id": 1, "method": "ping"} x`, `"id":null,"error":{"code":-32700`},
		{`{"jsonrpc": "1.0", "id": 7, "method": "ping"}`, `"id":7,"error":{"code":-32600`},
		{`{"jsonrpc": "2.0", "id": 7}`, `"id":7,"error":{"code":-32600`},
		{`{"jsonrpc": "2.0", "id": 7, "method": "prompts/list"}`, `"id":7,"error":{"code":-32601`},
		{callWait, `"text":"stopped"}],"isError":false}`},
		{callWait + "\n" + callWait, `"id":1,"error":{"code":-32600`},
	} {
		var out strings.Builder
		err := serve(t.Context(), strings.NewReader(test.input), &out, "1", waitTool(make(chan struct{}, 1), make(chan error, 1)))
		if err != nil || !strings.Contains(out.String(), test.want) {
			t.Errorf("%s: got %s, %v; want %s", test.input, &out, err, test.want)
		}
	}
}

func TestACancelledCallGetsNoResponse(t *testing.T) {
	in, client := io.Pipe()
	started, stopped := make(chan struct{}), make(chan error)
	go func() {
		defer client.Close()
		_, _ = io.WriteString(client, callWait+"\n")
		<-started
		_, _ = io.WriteString(client, `{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}`+"\n")
		if cause := <-stopped; !errors.Is(cause, errCancelled) {
			t.Errorf("the call was stopped by %v", cause)
		}
	}()
	var out strings.Builder
	if err := serve(t.Context(), in, &out, "1", waitTool(started, stopped)); err != nil || out.Len() > 0 {
		t.Errorf("got %q, %v; want no output", &out, err)
	}
}

func TestAFailedWriteStopsTheCalls(t *testing.T) {
	in, client := io.Pipe()
	defer client.Close()
	closed, out := io.Pipe()
	closed.Close()
	go func() {
		_, _ = io.WriteString(client, callWait+"\n"+`{"jsonrpc": "2.0", "id": 2, "method": "ping"}`+"\n")
	}()
	stopped := make(chan error, 1)
	if err := serve(t.Context(), in, out, "1", waitTool(make(chan struct{}, 1), stopped)); err != nil || len(stopped) != 1 {
		t.Errorf("got %v with %d calls stopped; want one", err, len(stopped))
	}
}

func TestAnOversizedMessageEndsTheSession(t *testing.T) {
	err := serve(t.Context(), strings.NewReader(strings.Repeat(" ", maxMessageSize+1)), io.Discard, "1", nil)
	if err == nil || !strings.Contains(err.Error(), "more than 64 MiB") {
		t.Errorf("got %v", err)
	}
}
