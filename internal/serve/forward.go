//go:build linux

package serve

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/internal/serve/replicas"
)

// errBrokenBody keeps a client's fault from passing for a replica's.
var errBrokenBody = connect.Errorf(connect.InvalidArgument, "the request's body is malformed or incomplete")

// owner returns the other replica that an id names, or nil if this server answers for the id.
func (s *server) owner(id string) *replicas.Peer {
	if ordinal, ok := fleet.ReplicaOf(id); ok && s.replicas != nil {
		return s.replicas.Peer(ordinal)
	}
	return nil
}

func (c *call) isForwarded() bool { return c.Request.Header.Get(replicas.ForwardedHeader) != "" }

// forwardToReplica passes a request on with its token, which the owner checks again.
func (s *server) forwardToReplica(owner *replicas.Peer) handler {
	return func(c *call) (failure error) {
		if c.isForwarded() {
			return errEnded(fmt.Sprintf("a request for replica %d has reached another one; the replicas' --replica and --replica-urls disagree", owner.Ordinal))
		}
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				if s.keepOrigin(c, r); r.Out.Body != nil {
					r.Out.Body = &forwardedBody{ReadCloser: r.Out.Body}
				}
			},
			Transport: owner, FlushInterval: -1,
			ModifyResponse: func(*http.Response) error {
				owner.Record(nil)
				return nil
			},
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
				if errors.Is(err, errBrokenBody) {
					failure = errBrokenBody
					return
				}
				// The cause names the cluster's addresses, so only the log has it.
				owner.Record(err)
				failure = errEnded(fmt.Sprintf("replica %d, which holds the sandbox, does not answer; if it has stopped, the sandbox has ended with it", owner.Ordinal))
			},
			ErrorLog: log.New(io.Discard, "", 0),
		}
		proxy.ServeHTTP(c.response, c.Request)
		return failure
	}
}

// keepOrigin restores what a reverse proxy drops: the parts of a query that net/url cannot parse, and what an earlier proxy has said
// of the client.
func (s *server) keepOrigin(c *call, r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	proxied := s.behindProxy || s.replicas != nil && c.isForwarded()
	if proxied {
		r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	}
	r.SetXForwarded()
	if protocol := r.In.Header.Get("X-Forwarded-Proto"); proxied && protocol != "" {
		r.Out.Header.Set("X-Forwarded-Proto", protocol)
	}
}

// forwardedBody remembers its end. net/http closes a request's body when the response begins, and the transport, which
// reads once more after the last byte, would drop the owner's response if that read failed.
type forwardedBody struct {
	io.ReadCloser
	ended bool
}

func (b *forwardedBody) Read(data []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(data)
	if b.ended = errors.Is(err, io.EOF); err != nil && !b.ended {
		return n, errBrokenBody
	}
	return n, err
}
