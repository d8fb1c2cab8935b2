package postgres

import (
	"bytes"
	"crypto/md5"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const (
	authOK           = 0
	authCleartext    = 3
	authMD5          = 5
	authSASL         = 10
	authSASLContinue = 11
	authSASLFinal    = 12

	// mostMessages bounds what a server may say before a client has the session.
	mostMessages = 256
	longestKey   = 4 + 256
)

// RequestTLS asks a server to start TLS.
func RequestTLS(server io.ReadWriter) error {
	if _, err := server.Write(sized(number(tlsCode))); err != nil {
		return err
	}
	var answer [1]byte
	switch _, err := io.ReadFull(server, answer[:]); {
	case err != nil:
		return err
	case answer[0] == 'N':
		return service.Fault("the server does not offer TLS")
	case answer[0] != 'S':
		return errGarbled
	}
	return nil
}

// Session is the proxy's side of a connection to a server.
type Session struct {
	Server io.ReadWriter
	// Certificate is the server's, under TLS. SCRAM binds the login to it.
	Certificate *x509.Certificate
	// Client is told at once if the server offers an older protocol.
	Client io.Writer
	// Password is called if the server wants one.
	Password func() (string, error)

	// Key and Greeting are set by [Session.Login]. The greeting is what the client
	// is to hear after [Accepted].
	Key      Key
	Greeting []byte

	user     string
	version  int
	messages int
}

// Login opens the session that a client asked for.
func (s *Session) Login(startup Startup) error {
	s.user = startup.User
	if _, err := s.Server.Write(startup.encode()); err != nil {
		return err
	}
	if err := s.authenticate(); err != nil {
		return err
	}
	for {
		m, err := s.next()
		if err != nil {
			return err
		}
		switch s.Greeting = append(s.Greeting, m.encode()...); {
		case len(s.Greeting) > largestMessage:
			return errGarbled
		case m.kind == ready:
			return nil
		case m.kind == backendKey && len(m.body) <= longestKey:
			s.Key = Key(m.body)
		case m.kind != parameterStatus:
			return errGarbled
		}
		if version, ok := bytes.CutPrefix(m.body, text("server_version")); ok {
			_, _ = fmt.Sscanf(string(version), "%d", &s.version) // zero counts as the newest
		}
	}
}

// next returns the server's next message that is not a notice, or its error.
func (s *Session) next() (message, error) {
	for s.messages++; s.messages < mostMessages; s.messages++ {
		switch m, err := readMessage(s.Server, errGarbled); {
		case err != nil:
			return m, err
		case m.kind == errorResponse:
			return m, serverError(m.body)
		case m.kind != notice:
			return m, nil
		}
	}
	return message{}, errGarbled
}

// challenge returns the next step of the login.
func (s *Session) challenge() (step uint32, data []byte, err error) {
	m, err := s.next()
	if err == nil && m.kind == negotiation && s.messages == 1 {
		if err = m.send(s.Client); err == nil {
			m, err = s.next()
		}
	}
	if err != nil {
		return 0, nil, err
	} else if m.kind != authentication || len(m.body) < 4 {
		return 0, nil, errGarbled
	}
	return binary.BigEndian.Uint32(m.body), m.body[4:], nil
}

// respond answers a challenge, and returns the data of the step that must follow.
func (s *Session) respond(answer []byte, following uint32) ([]byte, error) {
	if err := (message{password, answer}).send(s.Server); err != nil {
		return nil, err
	}
	return s.expect(following)
}

func (s *Session) expect(wanted uint32) ([]byte, error) {
	step, data, err := s.challenge()
	if err == nil && step != wanted {
		err = service.Fault("the server skipped a step of the login")
	}
	return data, err
}

func (s *Session) authenticate() error {
	step, data, err := s.challenge()
	if err != nil || step == authOK {
		return err
	}
	if !slices.Contains([]uint32{authCleartext, authMD5, authSASL}, step) {
		return service.Fault("the server wants a login that is not SCRAM, md5 or a password")
	}
	secret, err := s.Password()
	switch {
	case err != nil:
		return err
	case step == authSASL:
		return s.scram(secret, data)
	case step == authMD5:
		secret = fmt.Sprintf("md5%x", md5.Sum(fmt.Appendf(nil, "%x%s", md5.Sum([]byte(secret+s.user)), data)))
	}
	_, err = s.respond(text(secret), authOK)
	return err
}
