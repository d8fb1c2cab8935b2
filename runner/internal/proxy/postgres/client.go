package postgres

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const (
	cancelCode = 1234<<16 | 5678
	tlsCode    = 1234<<16 | 5679
	gssCode    = 1234<<16 | 5680
	// longestName is where a server cuts a name short.
	longestName = 63
)

const errNotPostgres = service.Refusal(`the rule speaks only postgres; protocol = "tcp" allows anything`)

// Opening is a client's first message: a [Startup], a [Key], [WantsTLS] or [WantsGSS].
type Opening interface{ opening() }

// WantsTLS and WantsGSS ask for encryption. The answer is one byte, and another
// opening follows.
type (
	WantsTLS struct{}
	WantsGSS struct{}
)

// Key names a session. As an opening, it asks to cancel that session's query.
type Key string

// Startup asks for a session.
type Startup struct {
	User, Database string

	version  uint32
	settings map[string]string
}

func (WantsTLS) opening() {}
func (WantsGSS) opening() {}
func (Key) opening()      {}
func (Startup) opening()  {}

// ReadOpening reads what a client wants.
func ReadOpening(client io.Reader) (Opening, error) {
	body, err := readSized(client, errNotPostgres)
	if err != nil {
		return nil, err
	} else if len(body) < 4 {
		return nil, errNotPostgres
	}
	switch code, rest := binary.BigEndian.Uint32(body), body[4:]; {
	case code == tlsCode && len(rest) == 0:
		return WantsTLS{}, nil
	case code == gssCode && len(rest) == 0:
		return WantsGSS{}, nil
	case code == cancelCode:
		return Key(rest), nil
	case code>>16 == 3:
		return parseStartup(code, string(rest))
	}
	return nil, errNotPostgres
}

func parseStartup(version uint32, pairs string) (Opening, error) {
	s := Startup{version: version, settings: map[string]string{}}
	for pairs != "\x00" {
		parts := strings.SplitN(pairs, "\x00", 3)
		if len(parts) < 3 || parts[0] == "" {
			return nil, errNotPostgres
		}
		s.settings[parts[0]], pairs = parts[1], parts[2]
	}
	s.User = s.settings["user"]
	s.Database = cmp.Or(s.settings["database"], s.User)
	if s.User == "" || len(s.User) > longestName {
		return nil, service.Refuse("a postgres user's name has 1 to %d bytes", longestName)
	}
	return s, nil
}

// encode writes each setting once, so the server reads what the proxy has judged.
func (s Startup) encode() []byte {
	body := number(s.version)
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		body = append(append(body, text(name)...), text(s.settings[name])...)
	}
	return sized(append(body, 0))
}

// Cancel returns the request that cancels the session's query.
func (k Key) Cancel() []byte { return sized(append(number(cancelCode), k...)) }

// AskPassword has a client give its own password.
func AskPassword(client io.ReadWriter) (string, error) {
	if err := (message{authentication, number(authCleartext)}).send(client); err != nil {
		return "", err
	}
	m, err := readMessage(client, errNotPostgres)
	if err != nil {
		return "", err
	}
	given, rest, ended := bytes.Cut(m.body, []byte{0})
	if m.kind != password || !ended || len(rest) > 0 {
		return "", errNotPostgres
	}
	return string(given), nil
}

// Accepted returns the message that ends a client's login. An error after it is final,
// where one before it makes libpq try again without TLS.
func Accepted() []byte { return message{authentication, number(authOK)}.encode() }
