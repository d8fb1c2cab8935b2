package proxy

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
)

// serveHTTP judges one request, and forwards it if it is granted.
func (s *session) serveHTTP(out http.ResponseWriter, r *http.Request) {
	if !s.enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.requests.Done()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	r = r.WithContext(ctx)
	body := newRequestBody(out, r, cancel)
	defer body.afterAnswer()
	access := policy.Access{
		Verb: policy.Request, Host: s.route.Host, Port: s.route.Port, TLS: s.secure,
		Method: policy.Method(clip(r.Method)), URLPath: cmp.Or(r.URL.EscapedPath(), "/"),
	}
	named := s.connection.gate.broker.Named(r.Header)
	found, decision, err := s.connection.authorize(r.Context(), access,
		func(route policy.Route) policy.Decision { return s.judge(route, access, r) },
		func() (*target, error) {
			found, err := s.resolve(r.Context(), r.ProtoMajor == 2)
			if err == nil && !s.secure && !found.onLoopback() {
				found = withoutSecrets(found, access, r.Header, named)
			}
			return found, err
		})
	if decision.Effect == policy.Deny {
		body.beforeRefusal()
		explain(out, http.StatusForbidden, fmt.Sprintf("denied: %s (%s)", access, decision.Reason))
		return
	}
	if err == nil {
		err = s.insertSecrets(r, found.route, access, named)
	}
	if err == nil {
		err = s.forward(out, r, body, access)
	}
	if err == nil {
		return
	}
	if r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	s.connection.fail(access, err)
	status := http.StatusBadGateway
	if errors.As(err, new(timeoutError)) {
		status = http.StatusGatewayTimeout
	}
	body.beforeRefusal()
	explain(out, status, fmt.Sprintf("failed: %s (%v)", access, err))
}

// explain answers in the server's place.
func explain(out http.ResponseWriter, status int, text string) {
	text = "sbxc: " + text + "\n"
	out.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out.Header().Set("Content-Length", strconv.Itoa(len(text)))
	out.WriteHeader(status)
	fmt.Fprint(out, text)
}

// judge decides a request on a route.
func (s *session) judge(route policy.Route, access policy.Access, r *http.Request) policy.Decision {
	g := s.connection.gate
	decision, _ := route.Request(access.Method, access.URLPath)
	authority := url.URL{Host: r.Host}
	switch method, err := policy.ParseMethod(r.Method); {
	case decision.Effect == policy.Deny:
		return decision
	case !s.connection.isHost(authority.Hostname()) || authority.Port() != "" && authority.Port() != strconv.Itoa(int(route.Port)):
		return refusal(fmt.Sprintf("the request names the host %q, and the connection is to %s", clip(r.Host), route.Host))
	case err != nil || method != access.Method || r.URL.Opaque != "" || strings.Contains(r.URL.RawQuery, " "):
		return refusal("servers read such a request line in different ways")
	case r.Method == http.MethodConnect:
		return refusal(`CONNECT would lead to another host; protocol = "tcp" allows it`)
	case isWebSocket(r) && !g.policy.Has(policy.NetworkWrite):
		return refusal("a WebSocket needs the capability network_write")
	case g.config.DryRun && (isWebSocket(r) || !method.ReadOnly()):
		return refusal("a dry run changes nothing")
	}
	for _, method := range overrides(r.Header) {
		switch other, _ := route.Request(method, access.URLPath); {
		case other.Effect == policy.Deny || g.config.DryRun && !method.ReadOnly():
			return refusal(fmt.Sprintf("a header asks for the method %q, which is not granted", method))
		case other.Effect == policy.Ask:
			decision = other
		}
	}
	return decision
}

// overrides lists the methods that headers ask for, as many frameworks let them. CGI
// and its heirs take an underscore in a name for a hyphen.
func overrides(header http.Header) (methods []policy.Method) {
	for name, values := range header {
		if !strings.HasPrefix(name, "X") {
			continue
		}
		switch strings.ToLower(strings.ReplaceAll(name, "_", "-")) {
		case "x-http-method-override", "x-http-method", "x-method-override":
			for _, value := range values {
				methods = append(methods, policy.Method(strings.ToUpper(clip(value))))
			}
		}
	}
	return methods
}

func isWebSocket(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket")
}

// carries reports whether a rule that matches the request is one of a secret's,
// whichever method the server takes it for.
func carries(route policy.Route, access policy.Access, header http.Header, secret *policy.Secret) bool {
	for _, method := range append(overrides(header), access.Method) {
		_, rules := route.Request(method, access.URLPath)
		if !slices.ContainsFunc(rules, func(rule *policy.Egress) bool { return slices.Contains(secret.Egress, rule.Name) }) {
			return false
		}
	}
	return true
}

// withoutSecrets turns a target into a denial if the request would carry a secret to it.
func withoutSecrets(found *target, access policy.Access, header http.Header, named []*policy.Secret) *target {
	for _, secret := range named {
		if carries(found.route, access, header, secret) {
			return &target{route: policy.Route{Decision: refusal(fmt.Sprintf("secret %q travels only over TLS or to loopback", secret.Name))}}
		}
	}
	return found
}

// insertSecrets swaps the placeholders that the request may carry. Any other goes
// out as it is, which gives nothing away.
func (s *session) insertSecrets(r *http.Request, route policy.Route, access policy.Access, named []*policy.Secret) error {
	g := s.connection.gate
	for _, secret := range named {
		if !carries(route, access, r.Header, secret) {
			g.config.Decided(policy.Access{Verb: policy.SendSecret, Name: secret.Name, Host: access.Host},
				refusal(fmt.Sprintf("no egress rule of secret %q grants %s; the placeholder was sent", secret.Name, access)))
			continue
		}
		if err := g.broker.Insert(r.Context(), r.Header, secret); err != nil {
			return err
		}
		g.config.SecretUsed(secret.Name, access)
	}
	return nil
}
