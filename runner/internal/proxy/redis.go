package proxy

import (
	"github.com/sbxc/sbxc/runner/internal/proxy/redis"
)

func serveRedis(c *connection) {
	s := newServiceConn(c)
	secured, err := s.sniff()
	if err != nil {
		return
	}
	if err = s.openRedis(secured); err == nil {
		filter := redis.NewFilter(redis.Filter{LoggedIn: s.login != nil, ReadOnly: s.gate.config.DryRun, Report: s.report})
		err = s.converse(filter.Requests, filter.Replies)
	}
	s.finish(err, func(words string) []byte { return []byte(redis.Error(err, words) + "\r\n") })
}

// openRedis uses TLS as the secret needs it, or without one as the client does.
func (s *serviceConn) openRedis(clientTLS bool) error {
	err := s.grant()
	if err == nil {
		err = s.onlyLogin()
	}
	if err == nil {
		err = s.open()
	}
	if err == nil && (s.loginNeedsTLS() || clientTLS && (s.login == nil || s.login.Host == "")) {
		err = s.secureOutside()
	}
	if err != nil || s.login == nil {
		return err
	}
	s.loginUsed()
	return redis.Login(s.outside, s.login.Login)
}
