package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Protocol is the protocol that the egress proxy allows on a connection.
type Protocol string

// The protocols.
const (
	HTTP     Protocol = "http"
	TCP      Protocol = "tcp"
	Postgres Protocol = "postgres"
	Redis    Protocol = "redis"
	NATS     Protocol = "nats"
)

// DefaultPort returns the port of a rule that sets no ports. TCP has no default.
func (p Protocol) DefaultPort() (uint16, bool) {
	switch p {
	case HTTP:
		return 443, true
	case Postgres:
		return 5432, true
	case Redis:
		return 6379, true
	case NATS:
		return 4222, true
	}
	return 0, false
}

// Method is an HTTP method, in upper case.
type Method string

// ParseMethod parses a method in any letter case.
func ParseMethod(text string) (Method, error) {
	upper := strings.ToUpper(text)
	if upper == "" || strings.Trim(upper, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
		return "", fmt.Errorf("%q is not an HTTP method such as GET or POST", text)
	}
	return Method(upper), nil
}

// ReadOnly reports whether network_read is enough for the method.
func (m Method) ReadOnly() bool { return m == "GET" || m == "HEAD" || m == "OPTIONS" }

// PortRange is the ports from First to Last, inclusive.
type PortRange struct{ First, Last uint16 }

// ParsePort parses a port from 1 to 65535.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

// ParsePortRange parses "443" or "8000-8100".
func ParsePortRange(text string) (PortRange, error) {
	from, to, ranged := strings.Cut(text, "-")
	if !ranged {
		to = from
	}
	first, err1 := ParsePort(from)
	last, err2 := ParsePort(to)
	if err1 != nil || err2 != nil {
		return PortRange{}, fmt.Errorf("%q is not a port from 1 to 65535, or a range such as \"8000-8100\"", text)
	}
	if first > last {
		return PortRange{}, fmt.Errorf("range %q is reversed; write \"%d-%d\"", text, last, first)
	}
	return PortRange{first, last}, nil
}

// Contains reports whether the range includes a port.
func (r PortRange) Contains(port uint16) bool { return r.First <= port && port <= r.Last }

// String is the inverse of [ParsePortRange].
func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// MarshalText implements [encoding.TextMarshaler].
func (r PortRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *PortRange) UnmarshalText(text []byte) (err error) {
	*r, err = ParsePortRange(string(text))
	return err
}

// Egress is one egress block. It is evaluated as a unit, and never merged with another.
type Egress struct {
	Name  string     `json:"name"`
	Hosts []HostRule `json:"hosts"`
	// Ports has the protocol's default filled in.
	Ports    []PortRange `json:"ports"`
	Protocol Protocol    `json:"protocol"`
	// Methods is nil for all methods that the capabilities allow; see [Policy.Methods].
	Methods []Method `json:"methods,omitzero"`
	// Paths is nil for every path.
	Paths []URLPattern `json:"paths,omitzero"`
	// Subjects is nil for every NATS subject.
	Subjects []string `json:"subjects,omitzero"`
	Private  bool     `json:"private,omitempty"`
	Approve  bool     `json:"approve,omitempty"`
	Origin   Origin   `json:"origin"`
}

// String names the rule as decisions do: egress "model".
func (e *Egress) String() string { return fmt.Sprintf("egress %q", e.Name) }

// HasPort reports whether the rule names a port.
func (e *Egress) HasPort(port uint16) bool {
	return slices.ContainsFunc(e.Ports, func(r PortRange) bool { return r.Contains(port) })
}

// Empty reports whether an empty list leaves the rule nothing to grant.
func (e *Egress) Empty() bool {
	return len(e.Hosts) == 0 || len(e.Ports) == 0 ||
		e.Methods != nil && len(e.Methods) == 0 || e.Paths != nil && len(e.Paths) == 0 ||
		e.Subjects != nil && len(e.Subjects) == 0
}

// Methods returns the methods that an HTTP rule allows, or nil for any.
func (p *Policy) Methods(e *Egress) []Method {
	if e.Methods == nil && e.Protocol == HTTP && !p.Has(NetworkWrite) {
		return []Method{"GET", "HEAD", "OPTIONS"}
	}
	return e.Methods
}

// SecretsOf lists the secrets that are sent to a rule.
func (p *Policy) SecretsOf(e *Egress) []*Secret {
	var secrets []*Secret
	for i := range p.Secrets {
		if slices.Contains(p.Secrets[i].Egress, e.Name) {
			secrets = append(secrets, &p.Secrets[i])
		}
	}
	return secrets
}

// Inspects reports whether an HTTP rule makes the egress proxy read requests. All traffic
// to a host and port is inspected if any rule for them needs it.
func (p *Policy) Inspects(e *Egress) bool { return p.inspects(e, p.SecretsOf(e)) }

func (p *Policy) inspects(e *Egress, secrets []*Secret) bool {
	return e.Protocol == HTTP && (p.Methods(e) != nil || e.Paths != nil || len(secrets) > 0)
}

// Network is the network block.
type Network struct {
	Deny    []HostRule   `json:"deny,omitempty"`
	Listen  []ListenRule `json:"listen,omitempty"`
	Sockets []SocketRule `json:"sockets,omitempty"`
}

// ListenRule publishes a port on the host's loopback.
type ListenRule struct {
	Port   uint16 `json:"port"`
	Origin Origin `json:"origin"`
}

// SocketRule allows connections to one Unix socket of the host.
type SocketRule struct {
	Path   Path   `json:"path"`
	Origin Origin `json:"origin"`
}
