package redis

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const (
	// maxLine is the server's own limit on an inline command.
	maxLine = 64 << 10
	// maxHelloArgs is the length of HELLO 3 AUTH user password SETNAME name.
	maxHelloArgs = 7

	// failingRequest is a GET without a key. The server rejects it and aborts any transaction
	// that it is part of, as it would for a command that its own ACL forbids.
	failingRequest  = "*1\r\n$3\r\nGET"
	harmlessRequest = "*1\r\n$4\r\nPING"
)

// filter checks the traffic between one client and its server. copyRequests and copyReplies
// run concurrently.
type filter struct {
	// loggedIn is set if the proxy has logged in. A client's AUTH is then not forwarded.
	loggedIn bool
	// readOnly also refuses the commands that write, for a dry run.
	readOnly bool
	// report records a refusal, and returns its text for the client.
	report func(error) string

	replies *service.ReplyQueue
}

// errorReply returns an error reply without its line ending. Clients treat NOPERM as a refusal
// that they may work around.
func errorReply(err error, text string) string {
	if errors.As(err, new(service.Refusal)) {
		return "-NOPERM " + text
	}
	return "-ERR " + text
}

// copyRequests forwards the client's commands until it closes or violates the protocol.
func (f *filter) copyRequests(client io.Reader, server io.Writer) error {
	r := &request{Pipe: service.NewPipe(client, server, maxLine)}
	defer r.Out.Flush() //nolint:errcheck // copyReplies reports any failure
	for {
		err := r.begin()
		if err == nil {
			err = r.load(1)
		}
		if err == nil && r.count() > 0 {
			err = f.command(r)
		}
		if errors.Is(err, service.ErrLongLine) || errors.Is(err, service.ErrNoCRLF) {
			return errNotRedis
		} else if err != nil {
			return err
		}
	}
}

func (f *filter) command(r *request) error {
	name := upper(r.args[0])
	effect := effects()[name]
	if strings.Contains(name, "|") {
		effect = forbidden
	} else if effect == bySubcommand {
		if err := r.load(2); err != nil {
			return err
		}
		if effect = forbidden; len(r.args) > 1 {
			sub := upper(r.args[1])
			name, effect = name+" "+sub, effects()[name+"|"+sub]
		}
	}
	switch {
	case name == "POST" || name == "HOST:":
		// These start an HTTP request. The server too closes the connection on them.
		return errNotRedis
	case effect == forbidden:
		return f.refuse(r, service.Refuse("%s is not one of the data commands that protocol redis allows", service.Quote(name)))
	case effect == writes && f.readOnly:
		return f.refuse(r, service.Refuse("a dry run refuses %s, which writes", name))
	case name == "AUTH" && f.loggedIn:
		return f.replyLocally(r, harmlessRequest, "+OK")
	case name == "HELLO" && f.loggedIn:
		if err := r.load(maxHelloArgs); err != nil {
			return err
		}
		r.args = withoutAuth(r.args)
		if r.count() > maxHelloArgs-3 {
			return f.replyLocally(r, failingRequest, "-ERR Syntax error in HELLO")
		}
	}
	f.replies.CountRequest()
	return r.finish(true)
}

// withoutAuth drops AUTH and its two arguments from a HELLO.
func withoutAuth(args [][]byte) [][]byte {
	for i := 2; i+2 < len(args); i += 2 {
		if upper(args[i]) == "AUTH" {
			return slices.Delete(args, i, i+3)
		}
	}
	return args
}

func (f *filter) refuse(r *request, refusal error) error {
	return f.replyLocally(r, failingRequest, errorReply(refusal, f.report(refusal)))
}

func (f *filter) replyLocally(r *request, substitute, line string) error {
	if err := r.finish(false); err != nil {
		return err
	}
	return f.replies.Substitute(r.Pipe, substitute, line)
}
