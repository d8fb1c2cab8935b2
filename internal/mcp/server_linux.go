// Package mcp serves a sandbox as tools of the Model Context Protocol, over a pair of streams.
//
// The MCP Go SDK decodes, dispatches and cancels requests. This file configures it,
// transport_linux.go frames its messages, and tools_linux.go defines the tools.
// session_linux.go and files_linux.go define those of a server that keeps one session.
package mcp

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// protocolVersions are the revisions of the protocol that the server accepts, newest first.
var protocolVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// These errors say why a call was stopped. They appear in its audit record.
var (
	errCancelled = errors.New("the client cancelled the call")
	errClosed    = errors.New("the client closed the connection")
)

// tool is a tool's definition together with the function that handles its calls.
type tool struct {
	sdk.Tool
	call func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult
}

// textResult returns a result with text for the model and, unless structured is nil, the same facts as JSON.
func textResult(text string, structured any, isError bool) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}, StructuredContent: structured, IsError: isError}
}

// serve answers one client until its input or the context ends. It then stops the calls
// in progress, and returns once they have been recorded and answered.
func serve(ctx context.Context, in io.Reader, out io.Writer, version string, tools []tool) error {
	ctx, shutDown := context.WithCancelCause(ctx)
	defer shutDown(errClosed)

	info := &sdk.Implementation{Name: "sbxc", Version: version}
	capabilities := &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}
	server := sdk.NewServer(info, &sdk.ServerOptions{Capabilities: capabilities, SupportedProtocolVersions: protocolVersions})
	server.AddReceivingMiddleware(toolsOnly(info, capabilities))
	for _, t := range tools {
		server.AddTool(&t.Tool, t.handler(ctx))
	}

	// No tool depends on the handshake, so the session starts out initialised and a script may skip it.
	state := &sdk.ServerSessionState{InitializeParams: &sdk.InitializeParams{ProtocolVersion: protocolVersions[0]}}
	session, err := server.Connect(ctx, newTransport(in, out, ctx.Done(), shutDown), &sdk.ServerSessionOptions{State: state})
	if err != nil {
		return err
	}
	return session.Wait()
}

// handler runs each call in a context that ends when the server shuts down or the client cancels
// the call. The SDK's own context ignores the first, and gives no cause for the second.
func (t tool) handler(server context.Context) sdk.ToolHandler {
	return func(requestCtx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		ctx, cancel := context.WithCancelCause(server)
		defer cancel(nil)
		stop := context.AfterFunc(requestCtx, func() { cancel(errCancelled) })
		defer stop()
		return t.call(ctx, request), nil
	}
}

// toolsOnly limits the SDK to the methods that the server advertises. It also answers
// initialize, which the SDK refuses in a session that starts out initialised.
func toolsOnly(info *sdk.Implementation, capabilities *sdk.ServerCapabilities) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			switch method {
			case "initialize":
				result := &sdk.InitializeResult{ProtocolVersion: protocolVersions[0], Capabilities: capabilities, ServerInfo: info}
				if params, ok := request.GetParams().(*sdk.InitializeParams); ok && slices.Contains(protocolVersions, params.ProtocolVersion) {
					result.ProtocolVersion = params.ProtocolVersion
				}
				return result, nil
			case "ping", "tools/list":
				return next(ctx, method, request)
			case "tools/call":
				result, err := next(ctx, method, request)
				if called, ok := result.(*sdk.CallToolResult); ok && err == nil {
					return &callResult{Content: called.Content, StructuredContent: called.StructuredContent, IsError: called.IsError}, nil
				}
				return nil, err
			}
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}
		}
	}
}

// callResult is the result of tools/call as it is sent. Unlike the SDK's type, it includes isError
// when that is false.
type callResult struct {
	sdk.ResultBase
	Content           []sdk.Content `json:"content"`
	StructuredContent any           `json:"structuredContent,omitempty"`
	IsError           bool          `json:"isError"`
}
