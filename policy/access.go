package policy

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// Verb is the kind of an [Access].
type Verb string

// The verbs. Request is written as its HTTP method, and ConnectUnix as
// "connect unix:PATH".
const (
	Read        Verb = "read"
	Write       Verb = "write"
	Delete      Verb = "delete"
	Exec        Verb = "exec"
	Spawn       Verb = "spawn"
	Connect     Verb = "connect"
	ConnectUnix Verb = "connect unix"
	Request     Verb = "request"
	Listen      Verb = "listen"
	Syscall     Verb = "syscall"
	ReadEnv     Verb = "env"
	SendSecret  Verb = "secret"
	Publish     Verb = "publish"
)

// Access is one action that a workload may attempt. [ParseAccess] and [Access.String]
// convert it from and to the access notation, such as "read ./src".
type Access struct {
	Verb Verb
	// Path is set for Read, Write, Delete, ConnectUnix, and Exec of a path. A * in
	// it is part of a name.
	Path Path
	// Name is the program of Exec, or the system call, variable, secret or NATS subject.
	Name string
	// Host is set for Connect, Request, SendSecret and Publish.
	Host Host
	// Port is set for Connect, Request, Listen and Publish.
	Port uint16
	// Method, TLS and URLPath are set for Request. URLPath is escaped as on the
	// wire, and has no query.
	Method  Method
	TLS     bool
	URLPath string
}

const notationHint = `write one of "read PATH", "write PATH", "delete PATH", "exec PROGRAM", "spawn", "connect HOST:PORT", ` +
	`"connect unix:PATH", "GET URL", "publish SUBJECT HOST:PORT", "listen PORT", "syscall NAME", "env NAME" or "secret NAME HOST"`

// ParseAccess parses the access notation.
func ParseAccess(text string) (Access, error) {
	word, rest, _ := strings.Cut(strings.TrimLeft(text, " \t"), " ")
	a, err := parseAccess(word, strings.TrimLeft(rest, " "))
	if err != nil {
		return Access{}, fmt.Errorf("%q is not an access: %w", text, err)
	}
	return a, nil
}

func parseAccess(word, rest string) (a Access, err error) {
	fields := strings.Fields(rest)
	if len(fields) == 1 && (strings.HasPrefix(rest, "http://") || strings.HasPrefix(rest, "https://")) && word != "connect" {
		return parseRequest(word, fields[0])
	}
	a.Verb = Verb(strings.ToLower(word))
	want, known := a.Verb.operands()
	if !known {
		return a, errors.New(notationHint)
	}
	if a.Verb == Publish {
		// NATS separates words with ASCII blanks only, so a subject may contain other spaces.
		fields = strings.FieldsFunc(rest, func(r rune) bool { return r == ' ' || r == '\t' })
	}
	socket, unix := strings.CutPrefix(rest, "unix:")
	switch {
	case a.Verb == Connect && unix && strings.Trim(socket, "0123456789") != "":
		a.Verb = ConnectUnix
		a.Path, err = parseOnePath(socket)
	case want == "PATH" && rest != "", a.Verb == Exec && strings.Contains(rest, "/"):
		a.Path, err = parseOnePath(rest)
	case len(fields) != len(strings.Fields(want)):
		err = fmt.Errorf("write %q", strings.TrimSpace(string(a.Verb)+" "+want))
	case a.Verb == Connect:
		a.Host, a.Port, err = parseHostPort(fields[0], "connect HOST:PORT")
	case a.Verb == Publish:
		a.Name = fields[0]
		a.Host, a.Port, err = parseHostPort(fields[1], "publish SUBJECT HOST:PORT")
	case a.Verb == Listen:
		a.Port, err = ParsePort(fields[0])
	case a.Verb == SendSecret:
		a.Name = fields[0]
		a.Host, err = ParseHost(fields[1])
	case a.Verb == Syscall:
		a.Name, err = fields[0], checkSyscallName(fields[0])
	case a.Verb != Spawn:
		a.Name = fields[0]
	}
	return a, err
}

// operands returns what follows the verb in the access notation. It returns false
// for a verb that is not written as its own name.
func (v Verb) operands() (string, bool) {
	switch v {
	case Read, Write, Delete:
		return "PATH", true
	case Exec:
		return "PROGRAM", true
	case Spawn:
		return "", true
	case Connect:
		return "HOST:PORT", true
	case Publish:
		return "SUBJECT HOST:PORT", true
	case Listen:
		return "PORT", true
	case Syscall, ReadEnv:
		return "NAME", true
	case SendSecret:
		return "NAME HOST", true
	}
	return "", false
}

func parseOnePath(text string) (Path, error) {
	if strings.HasPrefix(text, floatingAnchor) {
		return "", errors.New("an access names one path, which starts with ./, ~/ or /")
	}
	return ParsePath(text)
}

func parseHostPort(text, form string) (Host, uint16, error) {
	name, number, err := net.SplitHostPort(text)
	if err != nil || strings.Contains(text, "/") {
		return "", 0, fmt.Errorf("write %q, with an IPv6 address in brackets", form)
	}
	host, err := ParseHost(name)
	if err != nil {
		return "", 0, err
	}
	port, err := ParsePort(number)
	return host, port, err
}

func parseRequest(method, address string) (a Access, err error) {
	a.Verb = Request
	if a.Method, err = ParseMethod(method); err != nil {
		return a, err
	}
	u, err := url.Parse(address)
	if err != nil {
		return a, errors.Unwrap(err)
	}
	if u.User != nil {
		return a, errors.New("leave the user name out of the URL")
	}
	if a.Host, err = ParseHost(u.Hostname()); err != nil {
		return a, err
	}
	a.TLS = u.Scheme == "https"
	if a.URLPath = u.EscapedPath(); a.URLPath == "" {
		a.URLPath = "/"
	}
	if a.Port = schemePort(a.TLS); u.Port() != "" {
		a.Port, err = ParsePort(u.Port())
	}
	return a, err
}

func schemePort(tls bool) uint16 {
	if tls {
		return 443
	}
	return 80
}

// String is the inverse of [ParseAccess].
func (a Access) String() string {
	port := strconv.Itoa(int(a.Port))
	switch a.Verb {
	case Spawn:
		return string(Spawn)
	case Connect:
		return "connect " + net.JoinHostPort(string(a.Host), port)
	case ConnectUnix:
		return "connect unix:" + string(a.Path)
	case Request:
		scheme, authority := "http", net.JoinHostPort(string(a.Host), port)
		if a.TLS {
			scheme = "https"
		}
		if a.Port == schemePort(a.TLS) {
			authority = strings.TrimSuffix(authority, ":"+port)
		}
		return fmt.Sprintf("%s %s://%s%s", a.Method, scheme, authority, a.URLPath)
	case Publish:
		return "publish " + a.Name + " " + net.JoinHostPort(string(a.Host), port)
	case Listen:
		return "listen " + port
	case SendSecret:
		return "secret " + a.Name + " " + string(a.Host)
	default:
		return string(a.Verb) + " " + string(a.Path) + a.Name
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (a Access) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (a *Access) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAccess(string(text))
	return err
}
