package service

import (
	"context"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// Credential is a login, and the secret that it came from.
type Credential struct {
	Login
	Secret *policy.Secret
}

func readCredential(ctx context.Context, broker *secrets.Broker, secret *policy.Secret, protocol policy.Protocol) (*Credential, error) {
	value, err := broker.Value(ctx, secret)
	if err != nil {
		return nil, err
	}
	login, err := ParseLogin(protocol, value)
	if err != nil {
		return nil, fmt.Errorf("secret %q (%s) is for protocol %q: %w", secret.Name, secret.Origin, protocol, err)
	}
	return &Credential{login, secret}, nil
}

// Variables returns, by name, what the sandbox gets in place of each secret of a postgres,
// redis or nats rule. It fails for a secret that no connection could use.
func Variables(ctx context.Context, shared *handler.Shared) (map[string]string, error) {
	variables := map[string]string{}
	for i := range shared.Policy.Egress {
		rule := &shared.Policy.Egress[i]
		if !IsProtocol(rule.Protocol) || rule.Empty() {
			continue
		}
		for _, secret := range shared.Policy.SecretsOf(rule) {
			cred, err := readCredential(ctx, shared.Broker, secret, rule.Protocol)
			if err != nil {
				return nil, err
			}
			if cred.Host != "" && !slices.ContainsFunc(shared.Decider.Route(cred.Host, cred.Port).Rules, func(e *policy.Egress) bool {
				return e.Protocol == rule.Protocol && slices.Contains(secret.Egress, e.Name)
			}) {
				return nil, fmt.Errorf("secret %q (%s): %s does not grant the host and port of its URL; make the two agree", secret.Name, secret.Origin, rule)
			}
			variables[secret.Name] = cred.SandboxValue(secrets.Placeholder(secret.Name))
		}
	}
	return variables, nil
}

// Credentials returns the credentials for the connection's server. A URL is used only for
// the host and port that it names. If the rules have secrets and none is for this server,
// the connection is refused: the workload may not use a login of its own instead.
func (c *Conn) Credentials() (matching []*Credential, err error) {
	var other *policy.Secret
	for _, rule := range c.Target.Route.Rules {
		for _, secret := range c.Policy.SecretsOf(rule) {
			cred, err := readCredential(c.Ctx, c.Broker, secret, rule.Protocol)
			switch {
			case err != nil:
				return nil, err
			case cred.Host == "" || cred.Host == c.Route.Host && cred.Port == c.Route.Port:
				matching = append(matching, cred)
			default:
				other = secret
			}
		}
	}
	if matching == nil && other != nil {
		return nil, Refuse("the URL of secret %q names another host or port", other.Name)
	}
	return matching, nil
}

// Open authorizes the connection, selects its credential if the rules have one, and dials the
// server. It is for protocols in which a client cannot choose among several secrets.
func (c *Conn) Open() error {
	if err := c.AuthorizeTarget(); err != nil {
		return err
	}
	all, err := c.Credentials()
	if err != nil {
		return err
	}
	if len(all) > 0 {
		for _, other := range all[1:] {
			if other.User != all[0].User || other.Password != all[0].Password {
				return fmt.Errorf("secrets %s and %s are both for this server; keep one", all[0].Secret.Name, other.Secret.Name)
			}
		}
		if err := c.Use(all[0]); err != nil {
			return err
		}
	}
	return c.DialServer()
}

// Use makes cred the connection's credential, unless its password would leave the machine
// unencrypted.
func (c *Conn) Use(cred *Credential) error {
	if cred.Plain && c.passwordLeavesHost(cred) {
		return Refuse("secret %q is sent only over TLS or to loopback, and its URL turns TLS off", cred.Secret.Name)
	}
	c.Credential = cred
	return nil
}

func (c *Conn) passwordLeavesHost(cred *Credential) bool {
	return cred.Password != "" && !c.Target.OnLoopback()
}

// CredentialNeedsTLS reports whether the connection's credential may be sent only over TLS.
func (c *Conn) CredentialNeedsTLS() bool {
	return c.Credential != nil && (c.Credential.TLS || c.passwordLeavesHost(c.Credential))
}

// RecordSecretUse records that the connection's credential is about to be sent.
func (c *Conn) RecordSecretUse() { c.SecretUsed(c.Credential.Secret.Name, c.Access) }
