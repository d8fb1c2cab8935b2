// Package postgres is the egress proxy's handler for the protocol "postgres". It reads the
// client's startup message, logs in to the server, checks that the role cannot write unless
// the policy allows that, and then relays the session without parsing it.
package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// Handler serves the PostgreSQL connections of one sandbox. Its zero value is ready to use.
type Handler struct {
	// sessions maps a sessionID to a cancelTarget for each open session. The sandbox may
	// cancel no other session's query.
	sessions sync.Map
}

type sessionID struct {
	host policy.Host
	port uint16
	key  cancelKey
}

// cancelTarget is where a session's cancel request must be sent.
type cancelTarget struct {
	target     *handler.Target
	encryption encryption
}

// encryption is how a connection starts TLS.
type encryption int

const (
	noTLS encryption = iota
	// requestedTLS follows an SSLRequest.
	requestedTLS
	// directTLS starts with the connection's first byte, as under sslnegotiation=direct.
	directTLS
)

// alpnProtocol must be negotiated by both sides of direct TLS.
const alpnProtocol = "postgresql"

// Serve is a [handler.Func].
func (h *Handler) Serve(conn *handler.Conn) {
	c := service.NewConn(conn)
	switch opening, client, err := negotiateEncryption(c); opening := opening.(type) {
	case *pgproto3.StartupMessage:
		h.serveSession(c, opening, client)
	case *pgproto3.CancelRequest:
		if err := h.cancel(c, opening); err != nil {
			c.Report(err)
		}
		c.SendAndClose(nil)
	default:
		if errors.As(err, new(service.Refusal)) {
			sendError(c, nil, err)
		}
	}
}

// negotiateEncryption accepts direct TLS or a request for TLS, and declines a request for
// GSSAPI. It returns the client's message that follows them.
func negotiateEncryption(c *service.Conn) (opening pgproto3.FrontendMessage, client encryption, err error) {
	_ = c.Client.SetDeadline(c.Timeout.Deadline()) // the read reports any failure
	defer c.Client.SetDeadline(time.Time{})        //nolint:errcheck // as above
	if direct, err := c.DetectClientTLS(alpnProtocol); err != nil {
		return nil, client, err
	} else if direct {
		client = directTLS
	}
	for range 3 {
		switch opening, err = readOpening(c.Inside); opening.(type) {
		case *pgproto3.GSSEncRequest:
			_, err = io.WriteString(c.Inside, "N")
		case *pgproto3.SSLRequest:
			if client != noTLS {
				_, err = io.WriteString(c.Inside, "N")
			} else if _, err = io.WriteString(c.Inside, "S"); err == nil {
				client, err = requestedTLS, c.TerminateClientTLS(alpnProtocol)
			}
		default:
			return opening, client, err
		}
		if err != nil {
			return nil, client, err
		}
	}
	return nil, client, service.Refusal("the client keeps asking for encryption")
}

func (h *Handler) serveSession(c *service.Conn, startup *pgproto3.StartupMessage, client encryption) {
	s, err := openSession(c, startup, client)
	if err != nil {
		sendError(c, s, err)
		return
	}
	id := sessionID{c.Route.Host, c.Route.Port, s.key}
	h.sessions.Store(id, cancelTarget{c.Target, serverEncryption(c, client)})
	defer h.sessions.Delete(id)
	_ = c.Socket.SetDeadline(time.Time{}) // the relay reports any failure
	// A client that has exited may have left queries behind, which the relay still delivers.
	_, _ = c.Inside.Write(append(encode(&pgproto3.AuthenticationOk{}), s.greeting...))
	// Any error may fall inside a message, so none is sent to the client.
	copyAll := func(from io.Reader, to io.Writer) error {
		if _, err := io.Copy(to, from); err != nil {
			return service.TruncatedError{Cause: err}
		}
		return io.EOF
	}
	c.Finish(c.RelayFiltered(copyAll, copyAll), func(string) []byte { return nil })
}

// openSession logs in, and checks the role unless the workload may write.
func openSession(c *service.Conn, startup *pgproto3.StartupMessage, client encryption) (*session, error) {
	err := c.AuthorizeTarget()
	if err == nil {
		err = chooseCredential(c, userOf(startup), databaseOf(startup))
	}
	if err != nil {
		return nil, err
	}
	if err := dial(c, serverEncryption(c, client)); err != nil {
		return nil, err
	}
	s := &session{server: c.Outside, client: c.Inside, password: func() (string, error) { return password(c) }}
	if secured, ok := c.Outside.(*tls.Conn); ok {
		s.tlsState = new(secured.ConnectionState())
	}
	if err := s.logIn(startup); err != nil {
		return s, err
	}
	requirement := "database_read needs a role that only reads"
	if c.Policy.Has(policy.DatabaseWrite) {
		if !c.DryRun {
			return s, nil
		}
		requirement = "a dry run needs a role that only reads"
	}
	switch access, err := s.findWriteAccess(); {
	case err != nil:
		return s, fmt.Errorf("%s, and the check of role %s failed: %w", requirement, service.Quote(s.user), err)
	case access != "":
		return s, service.Refuse("%s, and %s %s", requirement, service.Quote(s.user), access)
	}
	return s, nil
}

// chooseCredential selects the secret for a user and database, if the rules have secrets.
func chooseCredential(c *service.Conn, user, database string) error {
	all, err := c.Credentials()
	if len(all) == 0 {
		return err
	}
	i := slices.IndexFunc(all, func(cred *service.Credential) bool { return cred.User == user && cred.Database == database })
	if i < 0 {
		return service.Refuse("no secret logs in as %s to the database %s; connect with $%s",
			service.Quote(user), service.Quote(database), all[0].Secret.Name)
	}
	return c.Use(all[i])
}

// serverEncryption follows the secret or, without one, the client.
func serverEncryption(c *service.Conn, client encryption) encryption {
	switch {
	case c.Credential == nil && !c.Target.OnLoopback():
		return client
	case !c.CredentialNeedsTLS():
		return noTLS
	case c.Credential.DirectTLS:
		return directTLS
	}
	return requestedTLS
}

func dial(c *service.Conn, server encryption) error {
	if err := c.DialServer(); err != nil || server == noTLS {
		return err
	}
	if server == requestedTLS {
		if err := requestTLS(c.Socket); err != nil {
			return err
		}
	}
	if err := c.StartServerTLS(alpnProtocol); err != nil {
		if server == directTLS {
			err = fmt.Errorf("%w (sslnegotiation=direct needs PostgreSQL 17 or later)", err)
		}
		return err
	}
	if server == directTLS && c.Outside.(*tls.Conn).ConnectionState().NegotiatedProtocol != alpnProtocol {
		return service.ProtocolError("the server accepted direct TLS, but not for the protocol " + alpnProtocol)
	}
	return nil
}

// errNoPassword reports that a client disconnected when it was asked for a password. psql
// does that in order to prompt for one.
var errNoPassword = errors.New("the client sent no password")

// password returns the secret's password or, without a secret, the client's own.
func password(c *service.Conn) (string, error) {
	if c.Credential != nil {
		c.RecordSecretUse()
		return c.Credential.Password, nil
	}
	_ = c.Client.SetReadDeadline(c.Timeout.Deadline()) // the read reports any failure
	defer c.Client.SetReadDeadline(time.Time{})        //nolint:errcheck // as above
	own, err := askPassword(c.Inside)
	if err != nil && !errors.As(err, new(service.Refusal)) {
		err = errNoPassword
	}
	return own, err
}

// sendError records err, and ends the client's connection with it. s may be nil.
func sendError(c *service.Conn, s *session, err error) {
	code := connectionFailure
	var fromServer serverError
	switch {
	case errors.Is(err, errNoPassword):
		return
	case errors.As(err, new(service.Refusal)):
		code = insufficientPrivilege
	case errors.As(err, &fromServer):
		code = fromServer.code
	}
	var messages []pgproto3.BackendMessage
	// libpq takes an error after AuthenticationOk as final. After an earlier one it tries
	// again without TLS.
	if s != nil && s.greeting != nil {
		messages = append(messages, &pgproto3.AuthenticationOk{})
	}
	messages = append(messages, fatal(code, c.Report(err)))
	if c.Socket != nil {
		c.Socket.Close()
	}
	c.SendAndClose(encode(messages...))
}

// cancel forwards a cancel request. It needs no decision of its own, because its session has
// been authorized.
func (h *Handler) cancel(c *service.Conn, request *pgproto3.CancelRequest) error {
	found, ok := h.sessions.Load(sessionID{c.Route.Host, c.Route.Port, cancelKey{request.ProcessID, string(request.SecretKey)}})
	if !ok {
		return service.Refusal("the cancel request matches no open session of this sandbox")
	}
	to := found.(cancelTarget)
	c.Target = to.target
	if err := dial(c, to.encryption); err != nil {
		return err
	}
	if err := send(c.Outside, request); err != nil {
		return err
	}
	// The client waits for the server to close, so that the request cannot cancel its next query.
	_, _ = c.Outside.Read(make([]byte, 1))
	return nil
}
