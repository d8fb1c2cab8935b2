// Package redis lets data commands through to a Redis server, and answers all others
// itself. It holds a line and a few words at a time, whatever the size of a value.
package redis

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const (
	// longestLine is the server's own limit on an inline command.
	longestLine = 64 << 10
	// helloWords is the length of HELLO 3 AUTH user password SETNAME name.
	helloWords = 7

	// failing lacks its key. The server rejects it, and with it the transaction that it
	// is part of, as it would a command that its own ACL forbids.
	failing  = "*1\r\n$3\r\nGET"
	harmless = "*1\r\n$4\r\nPING"
)

// Filter stands between one client and its server. Its two methods run side by side.
type Filter struct {
	// LoggedIn says that the proxy has logged in, so a client's AUTH has nothing to do.
	LoggedIn bool
	// ReadOnly also refuses the commands that write, for a dry run.
	ReadOnly bool
	// Report is told of each refusal, and returns the words for the client.
	Report func(error) string

	answers *service.Answers
}

// NewFilter completes a filter.
func NewFilter(f Filter) *Filter {
	f.answers = service.NewAnswers()
	return &f
}

// Error returns the reply that tells a client of an error, without its line ending.
// Clients know NOPERM as a refusal that they may work around.
func Error(err error, words string) string {
	if errors.As(err, new(service.Refusal)) {
		return "-NOPERM " + words
	}
	return "-ERR " + words
}

// Requests passes on the client's commands until it ends or leaves the protocol.
func (f *Filter) Requests(client io.Reader, server io.Writer) error {
	r := &request{Pipe: service.NewPipe(client, server, longestLine)}
	defer r.Out.Flush() //nolint:errcheck // the replies meet any failure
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

func (f *Filter) command(r *request) error {
	name := upper(r.words[0])
	effect := effects()[name]
	if strings.Contains(name, "|") {
		effect = forbidden
	} else if effect == bySubcommand {
		if err := r.load(2); err != nil {
			return err
		}
		if effect = forbidden; len(r.words) > 1 {
			sub := upper(r.words[1])
			name, effect = name+" "+sub, effects()[name+"|"+sub]
		}
	}
	switch {
	case name == "POST" || name == "HOST:":
		// The server hangs up on these too: they are the start of an HTTP request.
		return errNotRedis
	case effect == forbidden:
		return f.refuse(r, service.Refuse("%s is not one of the data commands that protocol redis allows", service.Quote(name)))
	case effect == writes && f.ReadOnly:
		return f.refuse(r, service.Refuse("a dry run refuses %s, which writes", name))
	case name == "AUTH" && f.LoggedIn:
		return f.answer(r, harmless, "+OK")
	case name == "HELLO" && f.LoggedIn:
		if err := r.load(helloWords); err != nil {
			return err
		}
		r.words = withoutLogin(r.words)
		if r.count() > helloWords-3 {
			return f.answer(r, failing, "-ERR Syntax error in HELLO")
		}
	}
	f.answers.Request()
	return r.finish(true)
}

// withoutLogin drops AUTH and its two arguments from a HELLO.
func withoutLogin(words [][]byte) [][]byte {
	for i := 2; i+2 < len(words); i += 2 {
		if upper(words[i]) == "AUTH" {
			return slices.Delete(words, i, i+3)
		}
	}
	return words
}

func (f *Filter) refuse(r *request, refusal error) error {
	return f.answer(r, failing, Error(refusal, f.Report(refusal)))
}

func (f *Filter) answer(r *request, standIn, line string) error {
	if err := r.finish(false); err != nil {
		return err
	}
	return f.answers.Swap(r.Pipe, standIn, line)
}

// Login logs in to a server, and selects the login's database.
func Login(server io.ReadWriter, login service.Login) error {
	r := &request{Pipe: service.NewPipe(server, server, longestWord)}
	var commands [][][]byte
	if login.User != "" {
		commands = append(commands, [][]byte{[]byte("AUTH"), []byte(login.User), []byte(login.Password)})
	} else if login.Password != "" {
		commands = append(commands, [][]byte{[]byte("AUTH"), []byte(login.Password)})
	}
	if login.Database != "" {
		commands = append(commands, [][]byte{[]byte("SELECT"), []byte(login.Database)})
	}
	for _, r.words = range commands {
		if err := r.finish(true); err != nil {
			return err
		}
		// Only an error's code is quoted: its text may hold a part of the password.
		line, err := r.Line()
		switch code, _, _ := strings.Cut(string(line), " "); {
		case err != nil:
			return err
		case slices.Contains([]string{"-WRONGPASS", "-NOAUTH", "-NOPERM", "-DENIED", "-ERR"}, code):
			return service.Fault("the server answered the secret's " + string(r.words[0]) + " with " + code[1:])
		case code != "+OK":
			return errGarbled
		}
	}
	return nil
}
