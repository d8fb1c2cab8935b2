package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// isService reports whether the proxy itself logs in to the servers of a protocol.
func isService(protocol policy.Protocol) bool {
	return protocol == policy.Postgres || protocol == policy.Redis || protocol == policy.NATS
}

// login is a secret of a service's rule.
type login struct {
	service.Login
	secret *policy.Secret
}

func (g *Proxy) login(ctx context.Context, secret *policy.Secret, protocol policy.Protocol) (*login, error) {
	value, err := g.broker.Value(ctx, secret)
	if err != nil {
		return nil, err
	}
	parsed, err := service.ParseLogin(protocol, value)
	if err != nil {
		return nil, fmt.Errorf("secret %q (%s) is for protocol %q: %w", secret.Name, secret.Origin, protocol, err)
	}
	return &login{parsed, secret}, nil
}

// prepareServices refuses a secret that no connection could use, and returns each that
// is a URL a variable that clients can connect with.
func (g *Proxy) prepareServices(ctx context.Context) error {
	for i := range g.policy.Egress {
		rule := &g.policy.Egress[i]
		if !isService(rule.Protocol) || rule.Empty() {
			continue
		}
		for _, secret := range g.policy.SecretsOf(rule) {
			l, err := g.login(ctx, secret, rule.Protocol)
			if err != nil {
				return err
			}
			if l.Host != "" && !slices.ContainsFunc(g.config.Decider.Route(l.Host, l.Port).Rules, func(e *policy.Egress) bool {
				return e.Protocol == rule.Protocol && slices.Contains(secret.Egress, e.Name)
			}) {
				return fmt.Errorf("secret %q (%s): %s does not grant the host and port of its URL; make the two agree", secret.Name, secret.Origin, rule)
			}
			g.Env[secret.Name] = l.Inside(secrets.Placeholder(secret.Name))
		}
	}
	return nil
}

// logins returns the secrets for the connection's server. A URL goes only to the host
// and port that it names. Where a rule has secrets, the workload has no other login.
func (s *serviceConn) logins() (suited []*login, err error) {
	var other *policy.Secret
	for _, rule := range s.target.route.Rules {
		for _, secret := range s.gate.policy.SecretsOf(rule) {
			l, err := s.gate.login(s.ctx, secret, rule.Protocol)
			switch {
			case err != nil:
				return nil, err
			case l.Host == "" || l.Host == s.route.Host && l.Port == s.route.Port:
				suited = append(suited, l)
			default:
				other = secret
			}
		}
	}
	if suited == nil && other != nil {
		return nil, service.Refuse("the URL of secret %q names another host or port", other.Name)
	}
	return suited, nil
}

// onlyLogin is for protocols in which a client cannot choose among secrets.
func (s *serviceConn) onlyLogin() error {
	all, err := s.logins()
	if len(all) == 0 {
		return err
	}
	if i := slices.IndexFunc(all, func(l *login) bool { return l.User != all[0].User || l.Password != all[0].Password }); i >= 0 {
		return errors.New("secrets " + all[0].secret.Name + " and " + all[i].secret.Name + " are both for this server; keep one")
	}
	return s.use(all[0])
}

// use makes a secret the connection's login.
func (s *serviceConn) use(l *login) error {
	if l.Plain && s.leaves(l) {
		return service.Refuse("secret %q goes only over TLS or to loopback, and its URL turns TLS off", l.secret.Name)
	}
	s.login = l
	return nil
}

// leaves reports whether a login would send a password to another machine.
func (s *serviceConn) leaves(l *login) bool { return l.Password != "" && !s.target.onLoopback() }

// loginNeedsTLS reports whether the connection's secret may only be used over TLS.
func (s *serviceConn) loginNeedsTLS() bool {
	return s.login != nil && (s.login.TLS || s.leaves(s.login))
}

// loginUsed records that the secret is on its way.
func (s *serviceConn) loginUsed() { s.gate.config.SecretUsed(s.login.secret.Name, s.access) }
