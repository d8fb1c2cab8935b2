//go:build linux

package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Text is an argument, a variable's value or a path. One that is not UTF-8 travels as {"base64": "…"}.
type Text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(encodedText{[]byte(t)})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Text) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("{")) {
		return jsonv2.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	err := jsonv2.Unmarshal(data, &encoded, jsonv2.RejectUnknownMembers(true))
	*t = Text(encoded.Base64)
	return err
}

var errLongLine = errorf(CodeLimit, "a message is longer than %d bytes; send data in chunks", MaxLine)

// readLine returns the next line. It skips one that is too long without keeping it, and then returns errLongLine.
func readLine(from *bufio.Reader) (line []byte, err error) {
	for size := 0; ; {
		part, err := from.ReadSlice('\n')
		if size += len(part); size <= MaxLine {
			line = append(line, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case size > MaxLine && err == nil:
			return nil, errLongLine
		default:
			return line, err
		}
	}
}

type request struct {
	JSONRPC string         `json:"jsonrpc"`
	ID      *ID            `json:"id"`
	Method  Method         `json:"method"`
	Params  jsontext.Value `json:"params"`
}

func parseRequest(line []byte) (r request, _ *Error) {
	// Invalid text is refused with the parameters, when the error can have the request's id.
	err := jsonv2.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &r, jsontext.AllowInvalidUTF8(true))
	if _, syntax := errors.AsType[*jsontext.SyntacticError](err); syntax {
		return request{}, errorf(CodeParse, "a line is not JSON: %.200v", err)
	} else if err != nil {
		return request{}, errorf(CodeInvalidRequest, "a message must be one object, whose id is an integer: %.200v", err)
	} else if r.JSONRPC != "2.0" || r.Method == "" {
		return r, errorf(CodeInvalidRequest, `a request needs "jsonrpc": "2.0" and a method`)
	}
	return r, nil
}

// decode refuses an unknown member, which may be a limit that the client relies on.
func decode[T any](r request) (params T, _ *Error) {
	if len(r.Params) == 0 {
		return params, nil
	} else if err := jsonv2.Unmarshal(r.Params, &params, jsonv2.RejectUnknownMembers(true)); err != nil {
		return params, errorf(CodeInvalidParams, "the parameters of %s: %.300v", r.Method, err)
	}
	return params, nil
}

type response struct {
	JSONRPC string `json:"jsonrpc"`
	ID      *ID    `json:"id"`
	Result  any    `json:"result,omitempty"`
	Error   *Error `json:"error,omitempty"`
}

type notification struct {
	JSONRPC string `json:"jsonrpc"`
	Method  Method `json:"method"`
	Params  any    `json:"params"`
}

// sender writes whole messages. It keeps no queue, so a client that does not read holds up only the calls that write to it.
type sender struct {
	mu     sync.Mutex
	to     io.Writer
	failed func(error)
}

func (s *sender) send(message any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := json.NewEncoder(s.to).Encode(message); err != nil {
		s.failed(err)
	}
}

func (s *sender) notify(method Method, params any) { s.send(notification{"2.0", method, params}) }

// reply answers a request, unless it is a notification. A nil result is the empty object.
func (s *sender) reply(id *ID, result any, failure *Error) {
	switch {
	case id == nil:
	case failure != nil:
		s.send(response{"2.0", id, nil, failure})
	case result == nil:
		s.send(response{"2.0", id, struct{}{}, nil})
	default:
		s.send(response{"2.0", id, result, nil})
	}
}

// callOf returns the call that malformed parameters name, if they name one.
func callOf(r request) ID {
	named := Kill{Call: -1}
	_ = jsonv2.Unmarshal(r.Params, &named) // The request's error is already known.
	return named.Call
}
