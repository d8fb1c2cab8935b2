package service

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Login is the parsed value of a secret. No error in this file quotes the value, because any
// part of a wrongly escaped URL may be the password.
type Login struct {
	// Host and Port are zero for a bare password, which is used for every server of its rule.
	Host policy.Host
	Port uint16
	// User is empty for a NATS token, which is then the Password.
	User, Password string
	Database       string
	// TLS is set if the URL requires TLS, and Plain if it forbids TLS.
	TLS, Plain bool
	// DirectTLS is set if a postgres URL asks for TLS to start without a request for it.
	DirectTLS bool
	// Settings holds the parameters of a postgres URL that are for the client.
	Settings url.Values

	protocol policy.Protocol
}

// ParseLogin reads a secret's value: a URL, or for redis and nats a bare password.
func ParseLogin(protocol policy.Protocol, value string) (Login, error) {
	plain, secure, example := "postgres", "postgresql", "postgresql://USER:PASSWORD@HOST/DATABASE"
	switch protocol {
	case policy.Redis:
		plain, secure, example = "redis", "rediss", "rediss://USER:PASSWORD@HOST"
	case policy.NATS:
		plain, secure, example = "nats", "tls", "nats://USER:PASSWORD@HOST"
	}
	if protocol != policy.Postgres && !strings.Contains(value, "://") {
		return Login{Password: value, protocol: protocol}, nil
	}
	u, err := url.Parse(value)
	if err != nil || u.Scheme != plain && u.Scheme != secure || u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") {
		return Login{}, fmt.Errorf("it is not a URL such as %s; in a password write / ? # %% as %%2F %%3F %%23 %%25", example)
	}
	l := Login{User: u.User.Username(), Database: strings.TrimPrefix(u.Path, "/"), TLS: u.Scheme == secure, Plain: protocol == policy.Redis && u.Scheme == plain, protocol: protocol}
	var hasPassword bool
	l.Password, hasPassword = u.User.Password()
	if l.Host, err = policy.ParseHost(u.Hostname()); err != nil {
		return Login{}, fmt.Errorf("its URL must name one host, as in %s", example)
	}
	if l.Port, _ = protocol.DefaultPort(); u.Port() != "" {
		if l.Port, err = policy.ParsePort(u.Port()); err != nil {
			return Login{}, errors.New("the port of its URL is not from 1 to 65535")
		}
	}
	switch {
	case protocol == policy.Postgres:
		err = l.readParameters(u.RawQuery)
	case u.RawQuery != "":
		err = errors.New("its URL has parameters, which the proxy would ignore; remove them")
	case strings.Trim(l.Database, "0123456789") != "" || protocol == policy.NATS && l.Database != "":
		err = errors.New("the path of its URL is not the number of a redis database")
	case !hasPassword:
		l.User, l.Password = "", l.User
	}
	if err == nil && strings.ContainsRune(l.User+l.Password+l.Database, 0) {
		err = errors.New("its URL contains %00")
	}
	return l, err
}

// readParameters parses libpq's URL parameters, in which + is not a space.
func (l *Login) readParameters(query string) (err error) {
	if l.Settings, err = url.ParseQuery(strings.ReplaceAll(query, "+", "%2B")); err != nil {
		return errors.New("the parameters of its URL are not NAME=VALUE, joined by &")
	}
	var mode, roots, binding, negotiation string
	for name, field := range map[string]*string{
		"user": &l.User, "password": &l.Password, "dbname": &l.Database, "sslmode": &mode, "sslrootcert": &roots, "channel_binding": &binding,
		"sslnegotiation": &negotiation,
	} {
		if l.Settings.Has(name) {
			*field = l.Settings.Get(name)
			l.Settings.Del(name)
		}
	}
	l.TLS, l.Plain = mode == "require" || mode == "verify-ca" || mode == "verify-full" || binding == "require", mode == "disable"
	if l.DirectTLS = negotiation == "direct"; l.DirectTLS {
		l.TLS = true
	}
	if l.Database == "" {
		l.Database = l.User
	}
	for name := range l.Settings {
		if !slices.Contains([]string{"application_name", "client_encoding", "connect_timeout", "options", "target_session_attrs", "schema"}, name) {
			return errors.New("its URL has a parameter that the proxy does not support; it supports user, password, dbname, sslmode, sslnegotiation, channel_binding, " +
				"application_name, client_encoding, connect_timeout, options, target_session_attrs and schema")
		}
	}
	switch {
	case roots != "" && roots != "system":
		return errors.New("its URL has sslrootcert; remove that, and give the file to the run as an extra root certificate")
	case !l.DirectTLS && negotiation != "" && negotiation != "postgres":
		return errors.New("the sslnegotiation of its URL is neither postgres nor direct")
	case l.DirectTLS && (l.Plain || mode == "prefer" || mode == "allow"):
		return errors.New("its URL has sslnegotiation=direct, which needs sslmode=require or stronger")
	case !l.TLS && !l.Plain && mode != "" && mode != "prefer" && mode != "allow":
		return errors.New("the sslmode of its URL is not valid")
	case l.User == "":
		return errors.New("its URL names no user")
	}
	return nil
}

// SandboxValue returns what the sandbox gets in place of the secret: the placeholder, or a URL
// with the placeholder as its password. The URL turns TLS off, because the connection to the
// proxy never leaves the sandbox.
func (l Login) SandboxValue(placeholder string) string {
	if l.Host == "" {
		return placeholder
	}
	u := url.URL{Scheme: string(l.protocol), User: url.UserPassword(l.User, placeholder), Host: net.JoinHostPort(string(l.Host), strconv.Itoa(int(l.Port)))}
	if l.Database != "" {
		u.Path = "/" + l.Database
	}
	switch {
	case l.protocol == policy.Postgres:
		u.Scheme, u.RawQuery = "postgresql", strings.TrimSuffix("sslmode=disable&"+strings.ReplaceAll(l.Settings.Encode(), "+", "%20"), "&")
	case l.protocol == policy.NATS && l.User == "":
		u.User = url.User(placeholder)
	}
	return u.String()
}
