// Package nats lets a client publish to granted subjects of a NATS server, and do
// nothing else. It holds a line or a message's headers at a time, and never a payload.
package nats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// longestLine also bounds the headers of a message.
const longestLine = 64 << 10

const (
	errNotNATS = service.Refusal(`the rule speaks only nats; protocol = "tcp" allows anything`)
	errGarbled = service.Fault("the server does not speak nats")
)

// Filter stands between one client and its server. Its two methods run side by side.
type Filter struct {
	// Rules grant the subjects.
	Rules []*policy.Egress
	// Login replaces the client's own, unless it is nil.
	Login *service.Login
	// DryRun refuses every message.
	DryRun bool
	// Report is told of each refusal and of the server's errors, and returns the words
	// for the client.
	Report func(error) string

	// answers counts PINGs: a refusal takes the place of the PONG to one of the proxy's.
	answers            *service.Answers
	connected, verbose bool
}

// NewFilter completes a filter.
func NewFilter(f Filter) *Filter {
	f.answers = service.NewAnswers()
	return &f
}

// Error returns the line that tells a client of an error, without its ending.
func Error(words string) string { return "-ERR '" + words + "'" }

// Requests passes on the client's operations until it ends or leaves the protocol.
func (f *Filter) Requests(client io.Reader, server io.Writer) error {
	p := service.NewPipe(client, server, longestLine)
	defer p.Out.Flush() //nolint:errcheck // the replies meet any failure
	for {
		line, err := p.Line()
		if err == nil && len(line) > 0 {
			err = f.operation(p, line)
		}
		if errors.Is(err, service.ErrLongLine) || errors.Is(err, service.ErrNoCRLF) {
			return errNotNATS
		} else if err != nil {
			return err
		}
	}
}

func (f *Filter) operation(p service.Pipe, line []byte) error {
	op, rest := cutOperation(line)
	if op == "CONNECT" && !f.connected {
		return f.connect(p, rest)
	} else if !f.connected {
		_ = f.connect(p, []byte("{}")) // these options are well formed
	}
	words := strings.FieldsFunc(string(rest), func(r rune) bool { return r == ' ' || r == '\t' })
	switch {
	case op == "PING":
		f.answers.Request()
		p.Put([]byte(op))
	case op == "PONG":
		p.Put([]byte(op))
	case op == "PUB" || op == "HPUB":
		return f.publish(p, op, words)
	case op == "SUB" && len(words) > 1:
		return f.refuse(p, "Subscription", words[0], "protocol nats only publishes, and cannot subscribe to "+service.Quote(words[0]))
	case op == "UNSUB" && f.verbose:
		return f.answers.Swap(p, "PING", "+OK")
	case op != "UNSUB":
		return errNotNATS
	}
	return nil
}

// publish takes the words SUBJECT [REPLY] [HEADER-SIZE] SIZE.
func (f *Filter) publish(p service.Pipe, op string, words []string) error {
	sizes := len(op) - len("PUB") + 1
	if len(words) != 1+sizes && len(words) != 2+sizes {
		return errNotNATS
	}
	subjects := words[:len(words)-sizes]
	size, ok := service.Size([]byte(words[len(words)-1]))
	headerSize := 0
	if ok && op == "HPUB" {
		headerSize, ok = service.Size([]byte(words[len(subjects)]))
	}
	if !ok || headerSize > size {
		return errNotNATS
	}
	headers, err := p.In.Peek(min(headerSize, longestLine))
	if err != nil {
		return err
	}
	reason := f.judge(subjects, headers, headerSize)
	if reason == "" {
		p.Put([]byte(op + " " + strings.Join(words, " ")))
		return p.Data(size, true)
	}
	if err := p.Data(size, false); err != nil {
		return err
	}
	return f.refuse(p, "Publish", subjects[0], reason)
}

// judge says why a message is refused, or nothing if it may pass.
func (f *Filter) judge(subjects []string, headers []byte, headerSize int) string {
	if reason := objection(f.Rules, subjects[0]); reason != "" {
		return reason
	}
	// Whoever gets the message publishes to its reply subject, on the sender's word.
	if len(subjects) > 1 {
		if reason := objection(f.Rules, subjects[1]); reason != "" {
			return "a reply subject must be granted too, and " + reason
		}
	}
	switch name, found := order(headers); {
	case found:
		return "the header " + service.Quote(name) + " gives the server an order"
	case headerSize > len(headers):
		return fmt.Sprintf("the headers are longer than %d KiB", longestLine>>10)
	case f.DryRun:
		return "a dry run refuses to publish to " + service.Quote(subjects[0])
	}
	return ""
}

// refuse answers in the words that clients know as an error which leaves the
// connection open.
func (f *Filter) refuse(p service.Pipe, action, subject, reason string) error {
	words := fmt.Sprintf("Permissions Violation for %s to %s: %s", action, service.Quote(subject), f.Report(service.Refusal(reason)))
	return f.answers.Swap(p, "PING", Error(words))
}

// Replies passes on what the server says, with the proxy's answers in their turns.
func (f *Filter) Replies(server io.Reader, client io.Writer) error {
	defer f.answers.End()
	p := service.NewPipe(server, client, longestLine)
	for {
		line, err := p.Line()
		if err != nil {
			return garbled(err)
		}
		switch op, rest := cutOperation(line); op {
		case "PONG":
			if answer, swapped := f.answers.Reply(); swapped {
				op = answer
			}
			p.Put([]byte(op))
		case "PING", "+OK":
			p.Put([]byte(op))
		case "-ERR":

			p.Put([]byte(Error(f.Report(ServerError(bytes.Trim(rest, " \t'"))))))
		case "INFO":
		default:
			return errors.Join(p.Out.Flush(), errGarbled)
		}
	}
}

// ServerError is the text of a server's own -ERR.
type ServerError string

func (e ServerError) Error() string { return string(e) }

func garbled(err error) error {
	if errors.Is(err, service.ErrLongLine) {
		return errGarbled
	}
	return err
}
