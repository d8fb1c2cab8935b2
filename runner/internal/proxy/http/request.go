package http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
)

// serveHTTP decides one request, and forwards it if it is granted.
func (s *session) serveHTTP(out http.ResponseWriter, r *http.Request) {
	if !s.enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.requests.Done()
	delivery := s.newDelivery(r)
	defer delivery.end()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	r = r.WithContext(ctx)
	body := newRequestBody(out, r, func() { cancel(); delivery.cancel() })
	defer body.afterResponse()
	access := policy.Access{
		Verb: policy.Request, Host: s.conn.Route.Host, Port: s.conn.Route.Port, TLS: s.secure,
		Method: policy.Method(truncate(r.Method)), URLPath: cmp.Or(r.URL.EscapedPath(), "/"),
	}
	named := s.conn.Broker.Named(r.Header)
	target, decision, err := s.conn.Authorize(r.Context(), access,
		func(route policy.Route) policy.Decision { return s.decide(route, access, r) },
		func() (*handler.Target, error) {
			target, err := s.resolve(delivery.ctx, r.ProtoMajor == 2)
			if err == nil && !s.secure && !target.OnLoopback() {
				target = denyPlaintextSecrets(target, access, r.Header, named)
			}
			return target, err
		})
	if decision.Effect == policy.Deny {
		delivery.markSent()
		body.beforeRefusal()
		writeError(out, http.StatusForbidden, fmt.Sprintf("denied: %s (%s)", access, decision.Reason))
		return
	}
	if err == nil {
		err = s.insertSecrets(delivery.ctx, r, target.Route, access, named)
	}
	if err == nil {
		err = s.forward(out, r, body, delivery, access)
	}
	if err == nil {
		// The response may overtake the news that the request has left.
		if body.ended.Load() {
			delivery.markSent()
		}
		return
	}
	if delivery.ctx.Err() != nil {
		panic(http.ErrAbortHandler)
	}
	s.conn.Fail(access, err)
	delivery.markSent()
	status := http.StatusBadGateway
	if errors.As(err, new(netio.TimeoutError)) {
		status = http.StatusGatewayTimeout
	}
	body.beforeRefusal()
	writeError(out, status, fmt.Sprintf("failed: %s (%v)", access, err))
}

// writeError sends the proxy's own response in place of the server's.
func writeError(out http.ResponseWriter, status int, text string) {
	text = "sbxc: " + text + "\n"
	out.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out.Header().Set("Content-Length", strconv.Itoa(len(text)))
	out.WriteHeader(status)
	fmt.Fprint(out, text)
}

// decide applies the route's rules to a request, and then the checks that only the proxy can make.
func (s *session) decide(route policy.Route, access policy.Access, r *http.Request) policy.Decision {
	decision, _ := route.Request(access.Method, access.URLPath)
	authority := url.URL{Host: r.Host}
	switch method, err := policy.ParseMethod(r.Method); {
	case decision.Effect == policy.Deny:
		return decision
	case !isHost(authority.Hostname(), s.conn.Route.Host) || authority.Port() != "" && authority.Port() != strconv.Itoa(int(route.Port)):
		return handler.Denial(fmt.Sprintf("the request names the host %q, and the connection is to %s", truncate(r.Host), route.Host))
	case err != nil || method != access.Method || r.URL.Opaque != "" || strings.Contains(r.URL.RawQuery, " "):
		return handler.Denial("the request line is ambiguous, and servers parse it in different ways")
	case r.Method == http.MethodConnect:
		return handler.Denial(`CONNECT would open a tunnel to another host; protocol = "tcp" allows it`)
	case isWebSocket(r) && !s.conn.Policy.Has(policy.NetworkWrite):
		return handler.Denial("a WebSocket needs the capability network_write")
	case s.conn.DryRun && (isWebSocket(r) || !method.ReadOnly()):
		return handler.Denial("a dry run allows only GET, HEAD and OPTIONS")
	}
	for _, method := range methodOverrides(r.Header) {
		switch other, _ := route.Request(method, access.URLPath); {
		case other.Effect == policy.Deny || s.conn.DryRun && !method.ReadOnly():
			return handler.Denial(fmt.Sprintf("a header asks for the method %q, which is not granted", method))
		case other.Effect == policy.Ask:
			decision = other
		}
	}
	return decision
}

// methodOverrides lists the methods that override headers ask for, which many frameworks obey.
// CGI and its successors treat an underscore in a header name as a hyphen.
func methodOverrides(header http.Header) (methods []policy.Method) {
	for name, values := range header {
		if !strings.HasPrefix(name, "X") {
			continue
		}
		switch strings.ToLower(strings.ReplaceAll(name, "_", "-")) {
		case "x-http-method-override", "x-http-method", "x-method-override":
			for _, value := range values {
				methods = append(methods, policy.Method(strings.ToUpper(truncate(value))))
			}
		}
	}
	return methods
}

func isWebSocket(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket")
}

// maySendSecret reports whether one of the secret's rules matches the request, under its own
// method and under every override.
func maySendSecret(route policy.Route, access policy.Access, header http.Header, secret *policy.Secret) bool {
	for _, method := range append(methodOverrides(header), access.Method) {
		_, rules := route.Request(method, access.URLPath)
		if !slices.ContainsFunc(rules, func(rule *policy.Egress) bool { return slices.Contains(secret.Egress, rule.Name) }) {
			return false
		}
	}
	return true
}

// denyPlaintextSecrets returns a denial in place of the target if the request would carry a
// secret. It is for connections that leave the machine unencrypted.
func denyPlaintextSecrets(target *handler.Target, access policy.Access, header http.Header, named []*policy.Secret) *handler.Target {
	for _, secret := range named {
		if maySendSecret(target.Route, access, header, secret) {
			return &handler.Target{Route: policy.Route{Decision: handler.Denial(fmt.Sprintf("secret %q is sent only over TLS or to loopback", secret.Name))}}
		}
	}
	return target
}

// insertSecrets replaces the placeholders of the secrets that the request may carry. Any other
// placeholder is sent unchanged, which reveals nothing.
func (s *session) insertSecrets(ctx context.Context, r *http.Request, route policy.Route, access policy.Access, named []*policy.Secret) error {
	for _, secret := range named {
		if !maySendSecret(route, access, r.Header, secret) {
			s.conn.Decided(policy.Access{Verb: policy.SendSecret, Name: secret.Name, Host: access.Host},
				handler.Denial(fmt.Sprintf("no egress rule of secret %q grants %s; the placeholder was sent", secret.Name, access)))
			continue
		}
		if err := s.conn.Broker.Insert(ctx, r.Header, secret); err != nil {
			return err
		}
		s.conn.SecretUsed(secret.Name, access)
	}
	return nil
}
