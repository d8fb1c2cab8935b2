// Package nats is the egress proxy's handler for the protocol "nats". It lets a client
// publish to the subjects that the policy grants, and do nothing else. It buffers one line or
// one message's headers at a time, and never a payload.
package nats

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// maxReportedSubject bounds a subject in a report. It is the default max_control_line of
// nats-server, so a server would normally reject a longer one anyway.
const maxReportedSubject = 4096

// Serve is a [handler.Func].
func Serve(conn *handler.Conn) {
	c := service.NewConn(conn)
	info, err := open(c)
	if err != nil {
		// A client reads no error until it has received INFO.
		info = serverInfo{ServerID: "sbxc", Version: "2.0.0", MaxPayload: 1 << 20}
	}
	if greet(c, info, err == nil) != nil {
		return
	}
	if err == nil {
		f := &filter{
			// The target's route is narrowed to the rules that grant the resolved address.
			decide: c.Target.Route.Publish, dryRun: c.DryRun, replies: service.NewReplyQueue(),
			deny:   func(subject string, decision policy.Decision) { recordDenial(c, subject, decision) },
			report: func(err error) string { return report(c, err) },
		}
		if c.Credential != nil {
			f.login = &c.Credential.Login
			c.RecordSecretUse()
		}
		err = c.RelayFiltered(f.copyRequests, f.copyReplies)
	}
	c.Finish(err, func(text string) []byte { return []byte(errorLine(text) + "\r\n") })
}

// greet sends the client its INFO, and terminates its TLS, which may start before or after
// that. It waits for the client's next bytes only if the session goes on.
func greet(c *service.Conn, info serverInfo, goesOn bool) (err error) {
	// A server that accepts TLS before INFO has kept the proxy waiting, so the first bytes of a
	// client that starts with TLS have arrived by now.
	state, _ := netio.StateOf(c.Client)
	early, secured := state.Unread > 0, false
	if early {
		if secured, err = c.DetectClientTLS(); err != nil {
			return err
		}
	}
	// A client that uses TLS refuses an INFO that does not mention it.
	info.TLSRequired = info.TLSRequired || secured
	// A client that has exited may have left messages behind, which the relay still delivers.
	if _, _ = c.Inside.Write(info.encode()); goesOn && !early {
		_, err = c.DetectClientTLS()
	}
	return err
}

// open connects to the server, and returns the INFO for the client. With a secret, that asks
// for neither a login nor TLS, because the proxy provides both.
func open(c *service.Conn) (info serverInfo, err error) {
	if err = c.Open(); err == nil {
		info, err = awaitInfo(c)
	}
	switch offered := info.TLSRequired || info.TLSAvailable; {
	case err != nil || c.Outside != c.Socket:
	case c.CredentialNeedsTLS() && !offered && !c.Credential.TLS:
		err = service.Refuse("secret %q is sent only over TLS or to loopback, and the server does not offer TLS", c.Credential.Secret.Name)
	case c.CredentialNeedsTLS() && !offered:
		err = errors.New("the server does not offer TLS")
	case c.CredentialNeedsTLS() || info.TLSRequired || c.Credential == nil && offered:
		err = c.StartServerTLS()
	}
	if c.Credential != nil {
		info.AuthRequired, info.Nonce, info.TLSRequired, info.TLSAvailable = false, "", false, false
	}
	return info, err
}

// recordDenial records a denied message as the access "publish SUBJECT HOST:PORT". A subject
// that is too long or unprintable is recorded as a denial on the connection instead, so that
// the workload cannot fill reports with it. The reason still quotes its start.
func recordDenial(c *service.Conn, subject string, decision policy.Decision) {
	access := c.Access
	if len(subject) <= maxReportedSubject && utf8.ValidString(subject) && !strings.ContainsFunc(subject, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		access.Verb, access.Name = policy.Publish, subject
	}
	c.Decided(access, decision)
}

// report keeps the text of a server's own error, because clients recognize errors by their text.
func report(c *service.Conn, err error) string {
	if errors.As(err, new(serverError)) {
		return c.Sanitize(err.Error())
	}
	return c.Report(err)
}
