package proxy

import (
	"errors"

	"github.com/sbxc/sbxc/runner/internal/proxy/nats"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

func serveNATS(c *connection) {
	s := newServiceConn(c)
	info, err := s.openNATS()
	if err != nil {
		// A client reads no error before it has had a greeting.
		info = nats.Info{ServerID: "sbxc", Version: "2.0.0", MaxPayload: 1 << 20}
	}
	if _, gone := s.client.Write(info.Greeting()); gone != nil {
		return
	}
	if err == nil {
		if _, gone := s.sniff(); gone != nil {
			return
		}
		filter := nats.Filter{Rules: s.target.route.Rules, DryRun: s.gate.config.DryRun, Report: s.reportNATS}
		if s.login != nil {
			filter.Login = &s.login.Login
			s.loginUsed()
		}
		f := nats.NewFilter(filter)
		err = s.converse(f.Requests, f.Replies)
	}
	s.finish(err, func(words string) []byte { return []byte(nats.Error(words) + "\r\n") })
}

// openNATS returns the greeting for the client, who is spared what the secret sees to.
func (s *serviceConn) openNATS() (info nats.Info, err error) {
	if err = s.grant(); err == nil {
		err = s.onlyLogin()
	}
	if err == nil {
		err = s.open()
	}
	if err == nil {
		info, err = nats.ReadInfo(s.outside)
	}
	switch offered := info.TLSRequired || info.TLSAvailable; {
	case err != nil:
	case s.loginNeedsTLS() && !offered && !s.login.TLS:
		err = service.Refuse("secret %q goes only over TLS or to loopback, and the server does not offer TLS", s.login.secret.Name)
	case s.loginNeedsTLS() && !offered:
		err = errors.New("the server does not offer TLS")
	case s.loginNeedsTLS() || info.TLSRequired || s.login == nil && offered:
		err = s.secureOutside()
	}
	if s.login != nil {
		info.AuthRequired, info.Nonce, info.TLSRequired, info.TLSAvailable = false, "", false, false
	}
	return info, err
}

// reportNATS leaves a server's own errors in its words, by which clients know them.
func (s *serviceConn) reportNATS(err error) string {
	if errors.As(err, new(nats.ServerError)) {
		return s.clean(err.Error())
	}
	return s.report(err)
}
