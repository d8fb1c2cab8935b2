//go:build linux

package serve

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/internal/serve/replicas"
	"github.com/sbxc/sbxc/internal/serve/templates"
	"github.com/sbxc/sbxc/internal/serve/tokens"
)

// The headers of E2B's clients.
const (
	apiKeyHeader       = "X-Api-Key"
	accessTokenHeader  = "X-Access-Token"
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	sandboxHeader      = "E2b-Sandbox-Id"
	portHeader         = "E2b-Sandbox-Port"
	nextTokenHeader    = "X-Next-Token"
)

// sandboxAPIPort is the port number under which clients address the sandbox API.
const sandboxAPIPort = 49983

type server struct {
	tokens      tokens.Table
	templates   []templates.Template
	fleet       *fleet.Fleet
	meter       *meter
	connections *connections
	// replicas is nil if the server runs alone.
	replicas    *replicas.Set
	behindProxy bool
	// key makes the sandboxes' tokens.
	key                     []byte
	platformAPI, sandboxAPI *http.ServeMux
}

// call is a request whose token has been checked. It is also the response writer that the muxes pass on.
type call struct {
	*response
	*http.Request
	tenant string
	// sandbox is nil in the platform API, but for a route that names one. It is also nil if another replica holds it.
	sandbox *fleet.Sandbox
}

func (c *call) Header() http.Header { return c.response.Header() }

func (c *call) Write(data []byte) (int, error) { return c.response.Write(data) }

type handler func(*call) error

func (h handler) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c := w.(*call)
	if err := h(c); err != nil {
		c.fail(err)
	}
}

func (s *server) addRoutes() {
	s.platformAPI = newMux(map[string]handler{
		"POST /sandboxes":                 s.create,
		"POST /v2/sandboxes":              s.create,
		"GET /sandboxes":                  s.list,
		"GET /v2/sandboxes":               s.list,
		"GET /sandboxes/{id}":             s.owned(describe),
		"DELETE /sandboxes/{id}":          s.owned(kill),
		"POST /sandboxes/{id}/timeout":    s.owned(setTimeout),
		"POST /sandboxes/{id}/connect":    s.owned(s.connect),
		"POST /v2/sandboxes/{id}/connect": s.owned(s.connect),
		"/sandboxes/{id}/{rest...}":       s.owned(unknownRoute),
	})
	s.sandboxAPI = newMux(map[string]handler{
		"GET /health":                         noContent,
		"GET /files":                          download,
		"POST /files":                         upload,
		"POST /process.Process/Start":         streaming(startCommand),
		"POST /process.Process/Connect":       streaming(joinCommand),
		"POST /process.Process/List":          unary(listCommands),
		"POST /process.Process/Update":        onCommand(resize),
		"POST /process.Process/SendInput":     onCommand(sendInput),
		"POST /process.Process/SendSignal":    onCommand(sendSignal),
		"POST /process.Process/CloseStdin":    onCommand(closeStdin),
		"POST /filesystem.Filesystem/Stat":    unary(statFile),
		"POST /filesystem.Filesystem/ListDir": unary(listDir),
		"POST /filesystem.Filesystem/MakeDir": unary(makeDir),
		"POST /filesystem.Filesystem/Move":    unary(moveFile),
		"POST /filesystem.Filesystem/Remove":  unary(removeFile),
	})
}

func newMux(routes map[string]handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("/", handler(unknownRoute))
	for pattern, h := range routes {
		mux.Handle(pattern, h)
	}
	return mux
}

func unknownRoute(c *call) error { return notSupported(c.Method + " " + c.URL.EscapedPath()) }

func noContent(c *call) error {
	c.WriteHeader(http.StatusNoContent)
	return nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	// The copy leaves net/http its own body, whose type it inspects.
	c := &call{response: &response{ResponseWriter: w, control: control, status: http.StatusOK}, Request: r.WithContext(r.Context())}
	c.Body = requestBody{r.Body, c.response}
	// After the handler, net/http still reads the rest of the body and sends the rest of the response.
	defer c.endWithin(stallTimeout)
	defer func() { s.meter.count(c.tenant, c.status) }()
	handler(s.route).ServeHTTP(c, c.Request)
}

func (s *server) route(c *call) error {
	if origin := c.Request.Header.Get("Origin"); origin != "" {
		if parsed, err := url.Parse(origin); err != nil || parsed.Host != c.Host {
			return connect.Errorf(connect.PermissionDenied, "cross-origin requests are not allowed; call this server from a back end")
		}
	}
	id, port, err := addressee(c.Request)
	var next http.Handler
	switch {
	case err != nil:
	case id != "" && port == sandboxAPIPort:
		next, err = s.sandboxAPI, cmp.Or(s.authorizeSandbox(c, id, accessTokenHeader), checkUser(c.Request))
	case id != "":
		next, err = s.forwardTo(port), s.authorizeSandbox(c, id, trafficTokenHeader, accessTokenHeader)
	case c.URL.Path == "/healthz":
		return s.health(c)
	default:
		next, err = s.authorizeTenant(c)
	}
	if err != nil {
		return err
	} else if owner := s.owner(id); owner != nil {
		next = s.forwardToReplica(owner)
	}
	// A tenant that is at its bound can still kill a sandbox, which closes that sandbox's requests.
	if exempt := id == "" && c.Method == http.MethodDelete; !s.meter.enter(c.tenant, exempt) {
		return fmt.Errorf("%w: a tenant may have %d requests and streams open at once; close one first", fleet.ErrFull, s.meter.limit)
	}
	defer s.meter.leave(c.tenant)
	defer s.connections.hold(c.Context(), c.tenant)()
	if c.sandbox != nil {
		defer c.sandbox.AtEnd(func() { c.endWithin(endedTimeout) })()
	}
	next.ServeHTTP(c, c.Request)
	return nil
}

// addressee returns the sandbox and the port that a request names, in its headers or in a host name of the form PORT-ID.DOMAIN.
func addressee(r *http.Request) (id string, port uint16, err error) {
	id, number := r.Header.Get(sandboxHeader), r.Header.Get(portHeader)
	if id == "" {
		label, _, _ := strings.Cut(strings.ToLower(r.Host), ".")
		if number, id, _ = strings.Cut(label, "-"); !fleet.IsID(id) {
			return "", 0, nil
		}
	}
	parsed, err := strconv.ParseUint(cmp.Or(number, strconv.Itoa(sandboxAPIPort)), 10, 16)
	if err != nil || parsed == 0 {
		return "", 0, connect.Errorf(connect.InvalidArgument, "the sandbox's port must be a number from 1 to 65535")
	}
	return id, uint16(parsed), nil
}

// sandboxToken returns the token that a sandbox takes in a header. It can be checked without the sandbox, so a refusal does
// not tell whether the sandbox exists. A replica's token ends in the tenant's name, so that any other replica can count
// the request against that tenant's bound before it forwards it.
func (s *server) sandboxToken(id, tenant, header string) string {
	suffix := ""
	if s.replicas != nil {
		suffix = "." + tenant
	}
	mac := hmac.New(sha256.New, s.key)
	fmt.Fprintf(mac, "%s %q%s", header, id, suffix)
	return hex.EncodeToString(mac.Sum(nil)) + suffix
}

func (s *server) authorizeSandbox(c *call, id string, headers ...string) error {
	for _, header := range headers {
		token := c.Request.Header.Get(header)
		_, tenant, _ := strings.Cut(token, ".")
		if !hmac.Equal([]byte(token), []byte(s.sandboxToken(id, tenant, header))) {
			continue
		} else if s.owner(id) != nil {
			c.tenant = tenant
			return nil
		} else if c.sandbox = s.fleet.Find(id); c.sandbox == nil {
			return errSandboxGone("it was killed or has expired, or its server has restarted")
		}
		c.tenant = c.sandbox.Tenant
		return nil
	}
	if s.replicas != nil {
		return errNoToken(c, "this sandbox's token in "+headers[0]+", and replicas that all have the same --replica-key")
	}
	return errNoToken(c, "this sandbox's token in "+headers[0])
}

func tenantToken(r *http.Request) string {
	bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return cmp.Or(r.Header.Get(apiKeyHeader), bearer)
}

func (s *server) authorizeTenant(c *call) (next http.Handler, err error) {
	tenant, known := s.tokens.Tenant(tenantToken(c.Request))
	switch c.tenant = tenant; {
	case !known:
		return nil, errNoToken(c, "a token of the server's tokens file in "+apiKeyHeader)
	case (tenant == tokens.Operator) != (c.URL.Path == "/metrics"):
		return nil, connect.Errorf(connect.PermissionDenied, "/metrics takes the operator's token, and every other route a tenant's")
	case tenant == tokens.Operator:
		return handler(s.metrics), nil
	}
	return s.platformAPI, nil
}

func errNoToken(c *call, wanted string) error {
	if c.URL.Query().Has("signature") {
		wanted += "; signed URLs are not supported"
	}
	return connect.Errorf(connect.Unauthenticated, "the request needs %s", wanted)
}

// owned finds the sandbox that a route names. Another tenant's looks like one that does not exist.
func (s *server) owned(next handler) handler {
	return func(c *call) error {
		if owner := s.owner(c.PathValue("id")); owner != nil {
			return s.forwardToReplica(owner)(c)
		} else if c.sandbox = s.fleet.Find(c.PathValue("id")); c.sandbox == nil || c.sandbox.Tenant != c.tenant {
			return connect.Errorf(connect.NotFound, "there is no such sandbox; it may have been killed, or have expired")
		}
		return next(c)
	}
}

// checkUser accepts only E2B's default user, since a sandbox has one user.
func checkUser(r *http.Request) error {
	name, _, _ := r.BasicAuth()
	if name = cmp.Or(name, r.URL.Query().Get("username"), "user"); name != "user" {
		return notSupported(fmt.Sprintf("acting as the user %q", name))
	}
	return nil
}
