package postgres

import (
	"bytes"
	"crypto/md5"
	"crypto/tls"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const (
	// maxMessages bounds what a server may send before the session is handed to the client.
	maxMessages = 256
	// maxSecretKey is the protocol's limit on the key of a cancel request.
	maxSecretKey = 256
)

const (
	errMalformed       = service.ProtocolError("the server's reply is not valid postgres")
	errUnsupportedAuth = service.ProtocolError("the server requires an authentication method other than SCRAM, md5 or password")
)

// requestTLS asks a server to start TLS.
func requestTLS(server io.ReadWriter) error {
	if err := send(server, &pgproto3.SSLRequest{}); err != nil {
		return err
	}
	var reply [1]byte
	switch _, err := io.ReadFull(server, reply[:]); {
	case err != nil:
		return err
	case reply[0] == 'N':
		return service.ProtocolError("the server does not offer TLS")
	case reply[0] != 'S':
		return errMalformed
	}
	return nil
}

// cancelKey identifies a session in a cancel request.
type cancelKey struct {
	processID uint32
	secret    string
}

// session is the proxy's connection to a server, until the relay takes it over.
type session struct {
	server io.ReadWriter
	// tlsState is nil without TLS. SCRAM binds the login to the server's certificate in it.
	tlsState *tls.ConnectionState
	// client gets the server's NegotiateProtocolVersion, which must precede authentication.
	client io.Writer
	// password is called if the server asks for one.
	password func() (string, error)

	// key and greeting are set by logIn. greeting holds the server's messages after
	// AuthenticationOk, which the client has yet to get.
	key      cancelKey
	greeting []byte

	user         string
	majorVersion int
	messages     int
	// frame is the last message received. decoder reads it from pending.
	frame   []byte
	pending bytes.Reader
	decoder *pgproto3.Frontend
}

// logIn opens the session that a client asked for.
func (s *session) logIn(startup *pgproto3.StartupMessage) error {
	s.user, s.decoder = userOf(startup), pgproto3.NewFrontend(&s.pending, io.Discard)
	if err := send(s.server, startup); err != nil {
		return err
	}
	if err := s.authenticate(); err != nil {
		return err
	}
	for {
		message, err := s.receive()
		if err != nil {
			return err
		}
		if s.greeting = append(s.greeting, s.frame...); len(s.greeting) > maxMessage {
			return errMalformed
		}
		switch m := message.(type) {
		case *pgproto3.ReadyForQuery:
			return nil
		case *pgproto3.BackendKeyData:
			if len(m.SecretKey) > maxSecretKey {
				return errMalformed
			}
			s.key = cancelKey{m.ProcessID, string(m.SecretKey)}
		case *pgproto3.ParameterStatus:
			if m.Name == "server_version" {
				_, _ = fmt.Sscanf(m.Value, "%d", &s.majorVersion) // zero counts as the newest
			}
		default:
			return errMalformed
		}
	}
}

// receive returns the server's next message that is not a notice, or its ErrorResponse as an
// error. The message is valid until the next call.
func (s *session) receive() (pgproto3.BackendMessage, error) {
	for s.messages++; s.messages < maxMessages; s.messages++ {
		var err error
		if s.frame, err = readFrame(s.server, typedHeader, errMalformed); err != nil {
			return nil, err
		}
		s.pending.Reset(s.frame)
		message, err := s.decoder.Receive()
		if err != nil {
			// pgproto3's error may quote the server, so it is not passed on.
			if method := s.decoder.GetAuthType(); method == pgproto3.AuthTypeSCMCreds || method == pgproto3.AuthTypeSSPI || method > pgproto3.AuthTypeSASLFinal {
				return nil, errUnsupportedAuth
			}
			return nil, errMalformed
		}
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			return nil, newServerError(m)
		case *pgproto3.NoticeResponse:
		default:
			return m, nil
		}
	}
	return nil, errMalformed
}

// receiveAuth returns the server's next authentication message.
func (s *session) receiveAuth() (pgproto3.BackendMessage, error) {
	message, err := s.receive()
	if _, negotiates := message.(*pgproto3.NegotiateProtocolVersion); negotiates && s.messages == 1 {
		if _, err = s.client.Write(s.frame); err == nil {
			message, err = s.receive()
		}
	}
	if _, ok := message.(pgproto3.AuthenticationResponseMessage); err == nil && !ok {
		err = errMalformed
	}
	return message, err
}

// expect returns the server's next authentication message, which must have the type M.
func expect[M pgproto3.AuthenticationResponseMessage](s *session) (M, error) {
	message, err := s.receiveAuth()
	expected, ok := message.(M)
	if err == nil && !ok {
		err = service.ProtocolError("the server skipped a step of the login")
	}
	return expected, err
}

func (s *session) authenticate() error {
	request, err := s.receiveAuth()
	if err != nil {
		return err
	}
	var respond func(password string) error
	switch m := request.(type) {
	case *pgproto3.AuthenticationOk:
		return nil
	case *pgproto3.AuthenticationCleartextPassword:
		respond = s.sendPassword
	case *pgproto3.AuthenticationMD5Password:
		respond = func(password string) error { return s.sendPassword(md5Response(s.user, password, m.Salt[:])) }
	case *pgproto3.AuthenticationSASL:
		respond = func(password string) error { return s.scram(password, m.AuthMechanisms) }
	default:
		return errUnsupportedAuth
	}
	password, err := s.password()
	if err == nil {
		err = respond(password)
	}
	if err == nil {
		_, err = expect[*pgproto3.AuthenticationOk](s)
	}
	return err
}

func (s *session) sendPassword(password string) error {
	return send(s.server, &pgproto3.PasswordMessage{Password: password})
}

func md5Response(user, password string, salt []byte) string {
	return fmt.Sprintf("md5%x", md5.Sum(fmt.Appendf(nil, "%x%s", md5.Sum([]byte(password+user)), salt)))
}
