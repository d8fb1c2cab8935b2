//go:build linux

package serve

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"

	"github.com/sbxc/sbxc/internal/serve/replicas"
)

// forwardTo passes a request on to a port of the sandbox's network.listen.
func (s *server) forwardTo(port uint16) handler {
	return func(c *call) error {
		session := c.sandbox.Session
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				// Development servers refuse a Host that they do not know.
				r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "http", fmt.Sprint("localhost:", port), ""
				s.keepOrigin(c, r)
				for _, header := range []string{apiKeyHeader, accessTokenHeader, trafficTokenHeader, sandboxHeader, portHeader, replicas.ForwardedHeader} {
					r.Out.Header.Del(header)
				}
			},
			// A transport for one request cannot hand a connection to another sandbox's.
			Transport: &http.Transport{
				DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return session.Dial(ctx, port) },
				DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeader,
			},
			FlushInterval: -1,
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
				c.reply(http.StatusBadGateway, map[string]any{"code": http.StatusBadGateway, "message": err.Error()})
			},
			// A workload must not be able to fill the operator's log.
			ErrorLog: log.New(io.Discard, "", 0),
		}
		proxy.ServeHTTP(c.response, c.Request)
		return nil
	}
}
