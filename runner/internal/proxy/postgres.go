package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/postgres"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// backends holds the sandbox's open postgres sessions, the only ones that it may cancel.
type backends struct{ sync.Map }

type backend struct {
	host policy.Host
	port uint16
	key  postgres.Key
}

// backendPlace is where a session's cancel request goes.
type backendPlace struct {
	target *target
	tls    bool
}

func servePostgres(c *connection) {
	s := newServiceConn(c)
	switch opening, err := s.readPostgresOpening(); opening := opening.(type) {
	case postgres.Startup:
		s.servePostgresSession(opening)
	case postgres.Key:
		if err := s.cancelPostgres(opening); err != nil {
			s.report(err)
		}
		s.dismiss(nil)
	default:
		if errors.As(err, new(service.Refusal)) {
			s.dismissPostgres(nil, err)
		}
	}
}

// readPostgresOpening settles the client's encryption, and returns what follows it.
func (s *serviceConn) readPostgresOpening() (postgres.Opening, error) {
	_ = s.client.SetDeadline(s.gate.patience()) // the read meets any failure
	defer s.client.SetDeadline(time.Time{})     //nolint:errcheck // as above
	for range 3 {
		opening, err := postgres.ReadOpening(s.inside)
		switch opening.(type) {
		case postgres.WantsGSS:
			_, err = io.WriteString(s.inside, "N")
		case postgres.WantsTLS:
			if _, err = io.WriteString(s.inside, "S"); err == nil {
				err = s.secureInside()
			}
		default:
			return opening, err
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, service.Refusal("the client keeps asking for encryption")
}

func (s *serviceConn) servePostgresSession(startup postgres.Startup) {
	session, err := s.openPostgres(startup)
	if err != nil {
		s.dismissPostgres(session, err)
		return
	}
	key := backend{s.route.Host, s.route.Port, session.Key}
	s.gate.backends.Store(key, backendPlace{s.target, session.Certificate != nil})
	defer s.gate.backends.Delete(key)
	_ = s.socket.SetDeadline(time.Time{}) // the relay meets any failure
	if _, err := s.inside.Write(append(postgres.Accepted(), session.Greeting...)); err != nil {
		return
	}
	if _, secured := s.inside.(*tls.Conn); !secured && session.Certificate == nil {
		s.relay(s.socket)
		return
	}
	copying := func(from io.Reader, to io.Writer) error {
		if _, err := io.Copy(to, from); err != nil {
			return service.CutError{Cause: err}
		}
		return io.EOF
	}
	s.finish(s.converse(copying, copying), nil)
}

// openPostgres logs in, and checks the role unless the workload may write.
func (s *serviceConn) openPostgres(startup postgres.Startup) (*postgres.Session, error) {
	err := s.grant()
	if err == nil {
		err = s.choosePostgresLogin(startup)
	}
	if err != nil {
		return nil, err
	}
	_, clientTLS := s.inside.(*tls.Conn)
	if err := s.dialPostgres(s.loginNeedsTLS() || s.login == nil && clientTLS && !s.target.onLoopback()); err != nil {
		return nil, err
	}
	session := &postgres.Session{Server: s.outside, Client: s.inside, Password: s.postgresPassword}
	if secured, ok := s.outside.(*tls.Conn); ok {
		session.Certificate = secured.ConnectionState().PeerCertificates[0]
	}
	if err := session.Login(startup); err != nil {
		return session, err
	}
	fix := "database_read needs a role that only reads"
	if s.gate.policy.Has(policy.DatabaseWrite) {
		if fix = "a dry run needs a role that only reads"; !s.gate.config.DryRun {
			return session, nil
		}
	}
	switch way, err := session.Writes(); {
	case err != nil:
		return session, fmt.Errorf("%s, and the check of role %s failed: %w", fix, service.Quote(startup.User), err)
	case way != "":
		return session, service.Refuse("%s, and %s %s", fix, service.Quote(startup.User), way)
	}
	return session, nil
}

func (s *serviceConn) choosePostgresLogin(startup postgres.Startup) error {
	all, err := s.logins()
	if len(all) == 0 {
		return err
	}
	i := slices.IndexFunc(all, func(l *login) bool { return l.User == startup.User && l.Database == startup.Database })
	if i < 0 {
		return service.Refuse("no secret logs in as %s to the database %s; connect with $%s",
			service.Quote(startup.User), service.Quote(startup.Database), all[0].secret.Name)
	}
	return s.use(all[i])
}

func (s *serviceConn) dialPostgres(secure bool) error {
	if err := s.open(); err != nil || !secure {
		return err
	}
	if err := postgres.RequestTLS(s.socket); err != nil {
		return err
	}
	return s.secureOutside()
}

// errNoPassword says that a client left when asked, as psql does in order to prompt.
var errNoPassword = errors.New("the client gave no password")

func (s *serviceConn) postgresPassword() (string, error) {
	if s.login != nil {
		s.loginUsed()
		return s.login.Password, nil
	}
	_ = s.client.SetReadDeadline(s.gate.patience()) // the read meets any failure
	defer s.client.SetReadDeadline(time.Time{})     //nolint:errcheck // as above
	password, err := postgres.AskPassword(s.inside)
	if err != nil && !errors.As(err, new(service.Refusal)) {
		err = errNoPassword
	}
	return password, err
}

func (s *serviceConn) dismissPostgres(session *postgres.Session, err error) {
	var words []byte
	if session != nil && session.Greeting != nil {
		words = postgres.Accepted()
	}
	var own *postgres.ServerError
	switch {
	case errors.Is(err, errNoPassword):
		return
	case errors.As(err, new(service.Refusal)):
		words = append(words, postgres.Fatal(postgres.InsufficientPrivilege, s.report(err))...)
	case errors.As(err, &own):
		words = append(words, postgres.Fatal(own.State, s.report(err))...)
	default:
		words = append(words, postgres.Fatal(postgres.ConnectionFailure, s.report(err))...)
	}
	if s.socket != nil {
		s.socket.Close()
	}
	s.dismiss(words)
}

// cancelPostgres needs no approval of its own, since its session has had that.
func (s *serviceConn) cancelPostgres(key postgres.Key) error {
	found, ok := s.gate.backends.Load(backend{s.route.Host, s.route.Port, key})
	if !ok {
		return service.Refusal("the cancel request is for no open session of this sandbox")
	}
	place := found.(backendPlace)
	s.target = place.target
	if err := s.dialPostgres(place.tls); err != nil {
		return err
	}
	if _, err := s.outside.Write(key.Cancel()); err != nil {
		return err
	}
	// The client waits for the hang-up, so that the request cannot hit its next query.
	_, _ = s.outside.Read(make([]byte, 1))
	return nil
}
