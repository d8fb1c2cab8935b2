//go:build agents

package test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

const (
	realKey     = "sk-the-real-key-0123456789"
	finalAnswer = "The work is finished."
)

type object = map[string]any

// toolCall is a step of the mock model's script.
type toolCall struct {
	name string
	// input is an object, or the text of a free-form tool.
	input any
}

// mockModel serves the streaming APIs of Anthropic, OpenAI and Google under their real names, on
// a simulated host. It makes the calls of its script in turn, and then gives the final answer.
type mockModel struct {
	script []toolCall

	mu sync.Mutex
	// bodies are those of the requests that had the real key.
	bodies []string
}

func newMockModel(b *lab.Box, script []toolCall) *mockModel {
	hosts := []string{"api.anthropic.com", "platform.claude.com", "api.openai.com", "generativelanguage.googleapis.com"}
	netlab.AddAddresses(b.T, publicAddress)
	resolver, identity := netlab.NewResolver(b), netlab.NewIdentity(hosts...)
	for _, host := range hosts {
		resolver.Set(host, publicAddress)
	}
	b.Env = append(b.Env, "SSL_CERT_FILE="+b.Write(filepath.Join(b.Base, "root.pem"), string(identity.RootPEM)))
	listener, err := tls.Listen("tcp", publicAddress+":443", &tls.Config{Certificates: []tls.Certificate{identity.Certificate}})
	lab.Check(b.T, err)
	m := &mockModel{script: script}
	server := &http.Server{Handler: m, ErrorLog: log.New(io.Discard, "", 0)}
	b.T.Cleanup(func() { server.Close() })
	// Serve returns only when the server is closed.
	go func() { _ = server.Serve(listener) }()
	return m
}

// received reports whether the body of a request contained a text.
func (m *mockModel) received(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.bodies, func(body string) bool { return strings.Contains(body, text) })
}

func (m *mockModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	keys := []string{r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}
	switch {
	case strings.HasSuffix(r.URL.Path, "/hello"):
		fmt.Fprint(w, "{}")
		return
	case !slices.Contains(keys, realKey):
		http.Error(w, `{"error": {"message": "wrong key"}}`, http.StatusUnauthorized)
		return
	case r.Header.Get("Upgrade") != "":
		// Codex takes this status as the sign to use server-sent events.
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	}
	m.mu.Lock()
	m.bodies = append(m.bodies, string(body))
	m.mu.Unlock()
	switch path := r.URL.Path; {
	case path == "/v1/messages":
		m.anthropic(w, body)
	case path == "/v1/responses":
		m.openAI(w, body)
	case strings.HasSuffix(path, ":streamGenerateContent"):
		m.google(w, body)
	default:
		http.NotFound(w, r)
	}
}

// next returns the call that follows the tool results in a request, with an id. It returns nil at the
// end of the script, and for a request that does not offer the tool, such as one for a title.
func (m *mockModel) next(body []byte, resultMarker string) (*toolCall, string) {
	done := bytes.Count(body, []byte(resultMarker))
	if done >= len(m.script) || !bytes.Contains(body, fmt.Appendf(nil, `"name":%q`, m.script[done].name)) {
		return nil, ""
	}
	return &m.script[done], fmt.Sprint("call_", done)
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // The values are maps, lists and strings.
	return string(text)
}

func sendEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if kind, named := event["type"]; named {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", jsonText(event))
	}
}

func (m *mockModel) anthropic(w http.ResponseWriter, body []byte) {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": finalAnswer}, "end_turn"
	call, id := m.next(body, `"type":"tool_result"`)
	if call != nil {
		block = object{"type": "tool_use", "id": id, "name": call.name, "input": object{}}
		delta, reason = object{"type": "input_json_delta", "partial_json": jsonText(call.input)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	sendEvents(w,
		object{"type": "message_start", "message": object{"id": "msg_" + id, "type": "message", "role": "assistant", "model": "mock", "content": []any{}, "usage": usage}},
		object{"type": "content_block_start", "index": 0, "content_block": block},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		object{"type": "message_stop"})
}

func (m *mockModel) openAI(w http.ResponseWriter, body []byte) {
	item := object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{{"type": "output_text", "text": finalAnswer}}}
	if call, id := m.next(body, `_call_output"`); call != nil {
		item = object{"type": "function_call", "call_id": id, "name": call.name, "arguments": jsonText(call.input)}
		if text, freeForm := call.input.(string); freeForm {
			item = object{"type": "custom_tool_call", "call_id": id, "name": call.name, "input": text}
		}
	}
	response := object{"id": "resp_1", "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
	sendEvents(w,
		object{"type": "response.created", "response": response},
		object{"type": "response.output_item.done", "output_index": 0, "item": item},
		object{"type": "response.completed", "response": response})
}

func (m *mockModel) google(w http.ResponseWriter, body []byte) {
	part := object{"text": finalAnswer}
	if call, _ := m.next(body, `"functionResponse"`); call != nil {
		part = object{"functionCall": object{"name": call.name, "args": call.input}}
	}
	sendEvents(w, object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}})
}
