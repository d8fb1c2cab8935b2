package nats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// maxLine also bounds the headers of a message.
const maxLine = 64 << 10

const (
	errNotNATS   = service.Refusal(`the rule allows only nats; protocol = "tcp" allows anything`)
	errMalformed = service.ProtocolError("the server's reply is not valid nats")
)

// filter checks the traffic between one client and its server. copyRequests and copyReplies
// run concurrently.
type filter struct {
	// decide is [policy.Route.Publish]. A decision that asks for approval allows the message,
	// because the connection has been approved.
	decide func(subject string) policy.Decision
	// dryRun denies every message.
	dryRun bool
	// login replaces the client's own credentials, unless it is nil.
	login *service.Login
	// deny records a denied message.
	deny func(subject string, decision policy.Decision)
	// report records any other refusal, or a server's error, and returns its text for the client.
	report func(error) string

	// replies counts PINGs. The proxy's own reply replaces the PONG to a PING that it sent.
	replies            *service.ReplyQueue
	connected, verbose bool
}

// errorLine returns an -ERR line without its line ending.
func errorLine(text string) string { return "-ERR '" + text + "'" }

// copyRequests forwards the client's operations until it closes or violates the protocol.
func (f *filter) copyRequests(client io.Reader, server io.Writer) error {
	p := service.NewPipe(client, server, maxLine)
	defer p.Out.Flush() //nolint:errcheck // copyReplies reports any failure
	for {
		line, err := p.ReadLine()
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

func (f *filter) operation(p service.Pipe, line []byte) error {
	op, rest := cutOperation(line)
	if op == "CONNECT" && !f.connected {
		return f.connect(p, rest)
	} else if !f.connected {
		_ = f.connect(p, []byte("{}")) // these options are well formed
	}
	args := strings.FieldsFunc(string(rest), func(r rune) bool { return r == ' ' || r == '\t' })
	switch {
	case op == "PING":
		f.replies.CountRequest()
		p.WriteLine([]byte(op))
	case op == "PONG":
		p.WriteLine([]byte(op))
	case op == "PUB" || op == "HPUB":
		return f.publish(p, op, args)
	case op == "SUB" && len(args) > 1:
		refusal := service.Refuse("protocol nats only publishes, and cannot subscribe to %s", service.Quote(args[0]))
		return f.refuse(p, "Subscription", args[0], f.report(refusal))
	case op == "UNSUB" && f.verbose:
		return f.replies.Substitute(p, "PING", "+OK")
	case op != "UNSUB":
		return errNotNATS
	}
	return nil
}

// publish handles PUB and HPUB, whose arguments are SUBJECT [REPLY] [HEADER-SIZE] SIZE.
func (f *filter) publish(p service.Pipe, op string, args []string) error {
	sizes := len(op) - len("PUB") + 1
	if len(args) != 1+sizes && len(args) != 2+sizes {
		return errNotNATS
	}
	subjects := args[:len(args)-sizes]
	size, ok := service.ParseSize([]byte(args[len(args)-1]))
	headerSize := 0
	if ok && op == "HPUB" {
		headerSize, ok = service.ParseSize([]byte(args[len(subjects)]))
	}
	if !ok || headerSize > size {
		return errNotNATS
	}
	headers, err := p.In.Peek(min(headerSize, maxLine))
	if err != nil {
		return err
	}
	subject, decision := f.checkMessage(subjects, headers, headerSize)
	if decision.Effect != policy.Deny {
		p.WriteLine([]byte(op + " " + strings.Join(args, " ")))
		return p.CopyData(size, true)
	}
	if err := p.CopyData(size, false); err != nil {
		return err
	}
	f.deny(subject, decision)
	return f.refuse(p, "Publish", subjects[0], service.DeniedPrefix+decision.Reason)
}

// checkMessage decides a message. For a denial it also returns the subject that is denied,
// which may be the reply subject.
func (f *filter) checkMessage(subjects []string, headers []byte, headerSize int) (string, policy.Decision) {
	subject := subjects[0]
	decision := f.decide(subject)
	if decision.Effect == policy.Deny {
		return subject, decision
	}
	// A receiver publishes to the reply subject on the sender's behalf.
	if len(subjects) > 1 {
		if reply := f.decide(subjects[1]); reply.Effect == policy.Deny {
			reply.Reason = "a reply subject must be granted too, and " + reply.Reason
			return subjects[1], reply
		}
	}
	switch name, found := findControlHeader(headers); {
	case found:
		decision = handler.Denial("the header " + service.Quote(name) + " is an instruction to the server")
	case headerSize > len(headers):
		decision = handler.Denial(fmt.Sprintf("the headers are longer than %d KiB", maxLine>>10))
	case f.dryRun:
		decision = handler.Denial("a dry run refuses to publish to " + service.Quote(subject))
	}
	return subject, decision
}

// refuse replies with a Permissions Violation, which clients treat as an error that leaves
// the connection open.
func (f *filter) refuse(p service.Pipe, action, subject, text string) error {
	return f.replies.Substitute(p, "PING", errorLine(fmt.Sprintf("Permissions Violation for %s to %s: %s", action, service.Quote(subject), text)))
}

// copyReplies forwards the server's replies, with the proxy's own in their positions.
func (f *filter) copyReplies(server io.Reader, client io.Writer) error {
	defer f.replies.Close()
	p := service.NewPipe(server, client, maxLine)
	for {
		line, err := p.ReadLine()
		if err != nil {
			return replyError(err)
		}
		switch op, rest := cutOperation(line); op {
		case "PONG":
			if own, replaced := f.replies.CountReply(); replaced {
				op = own
			}
			p.WriteLine([]byte(op))
		case "PING", "+OK":
			p.WriteLine([]byte(op))
		case "-ERR":
			p.WriteLine([]byte(errorLine(f.report(serverError(bytes.Trim(rest, " \t'"))))))
		case "INFO":
		default:
			return errors.Join(p.Out.Flush(), errMalformed)
		}
	}
}

// serverError is the text of a server's own -ERR.
type serverError string

func (e serverError) Error() string { return string(e) }

func replyError(err error) error {
	if errors.Is(err, service.ErrLongLine) {
		return errMalformed
	}
	return err
}
