package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessageSize bounds one message from the client.
const maxMessageSize = 64 << 20

// transport carries one JSON-RPC message per line. It differs from the SDK's IOTransport in three ways:
//
//   - A malformed line gets an error response. IOTransport ends the session, and so every running sandbox.
//   - Read reports the end of the input only after every call is answered, because from then on the SDK drops responses.
//   - A call that the client cancelled gets no response, as the protocol specifies.
type transport struct {
	lines    chan []byte
	scanner  *bufio.Scanner
	done     <-chan struct{}
	shutDown context.CancelCauseFunc

	// mu is held during writes, so that a client which stops reading cannot queue further requests.
	mu  sync.Mutex
	out io.Writer
	// cancelled has an entry for each unanswered call, which is true once the client has cancelled it.
	cancelled  map[jsonrpc.ID]bool
	unanswered sync.WaitGroup
}

// newTransport starts reading from in. It calls shutDown when either stream ends, and stops
// reading when done is closed.
func newTransport(in io.Reader, out io.Writer, done <-chan struct{}, shutDown context.CancelCauseFunc) *transport {
	t := &transport{
		lines: make(chan []byte), scanner: bufio.NewScanner(in), done: done, shutDown: shutDown,
		out: out, cancelled: map[jsonrpc.ID]bool{},
	}
	t.scanner.Buffer(nil, maxMessageSize)
	// A read from standard input cannot be interrupted, so it needs its own goroutine.
	go func() {
		defer close(t.lines)
		for t.scanner.Scan() {
			select {
			case t.lines <- bytes.Clone(bytes.TrimSpace(t.scanner.Bytes())):
			case <-done:
			}
		}
	}()
	return t
}

func (t *transport) Connect(context.Context) (sdk.Connection, error) { return t, nil }

func (t *transport) SessionID() string { return "" }

func (t *transport) Close() error {
	t.shutDown(errClosed)
	return nil
}

// Read returns the next valid request.
func (t *transport) Read(context.Context) (jsonrpc.Message, error) {
	for {
		line, err := t.readLine()
		if err != nil {
			t.shutDown(errClosed)
			t.unanswered.Wait()
			return nil, err
		}
		if len(line) == 0 {
			continue
		}
		if request := t.decode(line); request != nil && t.track(request) {
			return request, nil
		}
	}
}

func (t *transport) readLine() ([]byte, error) {
	select {
	case <-t.done:
		return nil, io.EOF
	case line, open := <-t.lines:
		switch {
		case open:
			return line, nil
		case errors.Is(t.scanner.Err(), bufio.ErrTooLong):
			return nil, fmt.Errorf("the client sent a message of more than %d MiB", maxMessageSize>>20)
		case t.scanner.Err() != nil:
			return nil, t.scanner.Err()
		}
		return nil, io.EOF
	}
}

// decode returns the request on a line. If there is none, it reports that to the client and returns nil.
func (t *transport) decode(line []byte) *jsonrpc.Request {
	message, _ := jsonrpc.DecodeMessage(line)
	if request, ok := message.(*jsonrpc.Request); ok && request.Method != "" && json.Valid(line) {
		// The SDK calls missing parameters an invalid request. This makes them invalid parameters.
		if request.Params == nil {
			request.Params = json.RawMessage("{}")
		}
		return request
	}
	var fields struct{ ID, Result, Error json.RawMessage }
	err := json.Unmarshal(line, &fields)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !json.Valid(line):
		t.writeError(nil, jsonrpc.CodeParseError, "the message is not JSON: "+err.Error())
	case fields.Result == nil && fields.Error == nil: // A response is never answered.
		t.writeError(fields.ID, jsonrpc.CodeInvalidRequest, "the message is not a single JSON-RPC 2.0 request")
	}
	return nil
}

// track records a new call or a cancellation. It rejects a call whose id is in use, and then returns false.
func (t *transport) track(request *jsonrpc.Request) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if request.IsCall() {
		if _, inUse := t.cancelled[request.ID]; inUse {
			t.writeError(request.ID.Raw(), jsonrpc.CodeInvalidRequest, "a call with this id is already in progress")
			return false
		}
		t.cancelled[request.ID] = false
		t.unanswered.Add(1)
		return true
	}
	var params sdk.CancelledParams
	if request.Method == "notifications/cancelled" && json.Unmarshal(request.Params, &params) == nil {
		// An invalid id becomes the zero ID, which no call has.
		id, _ := jsonrpc.MakeID(params.RequestID)
		if _, inUse := t.cancelled[id]; inUse {
			t.cancelled[id] = true
		}
	}
	return true
}

// Write sends a message, unless it answers a cancelled call. It returns no error, because after
// one the SDK would stop passing on the responses that Read waits for.
func (t *transport) Write(_ context.Context, message jsonrpc.Message) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if response, ok := message.(*jsonrpc.Response); ok {
		cancelled, tracked := t.cancelled[response.ID]
		if tracked {
			delete(t.cancelled, response.ID)
			defer t.unanswered.Done()
		}
		if cancelled {
			return nil
		}
	}
	t.writeLine(jsonrpc.EncodeMessage(message))
	return nil
}

// writeError sends an error response. JSON-RPC requires a null id when the request's is unknown,
// which the SDK cannot encode.
func (t *transport) writeError(id any, code int64, message string) {
	t.writeLine(json.Marshal(struct {
		Version string        `json:"jsonrpc"`
		ID      any           `json:"id"`
		Error   jsonrpc.Error `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: code, Message: message}}))
}

// writeLine sends the result of encoding a message, and shuts the server down if that fails. The caller holds mu.
func (t *transport) writeLine(line []byte, err error) {
	if err == nil {
		_, err = t.out.Write(append(line, '\n'))
	}
	if err != nil {
		t.shutDown(errClosed)
	}
}
