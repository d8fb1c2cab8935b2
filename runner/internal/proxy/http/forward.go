package http

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/netio"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// forward sends a granted request and streams the response back. It returns an error only if
// nothing has been written to the client yet.
func (s *session) forward(out http.ResponseWriter, r *http.Request, body *requestBody, delivery *delivery, access policy.Access) error {
	secretMask := s.secretMask()
	mask := secretMask.With(s.upstream.loginMask)
	request := s.outgoingRequest(r, len(mask) > 0).WithContext(delivery.ctx)
	var asked *byteRange
	if len(mask) > 0 {
		asked = widenRange(request.Header, mask.Reach())
	}
	if r.ContentLength != 0 {
		request.Body = body
	}
	response, err := s.upstream.roundTrip(request, delivery.markSent)
	if err == nil && asked != nil && request.Method == http.MethodGet && request.Body == nil && isCompressedPart(response) {
		response.Body.Close()
		response, err = s.upstream.roundTrip(fromTheStart(request), delivery.markSent)
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return s.switchToWebSocket(out, r, response, mask)
	}
	content, reply := io.Reader(response.Body), &responseBody{out: out, stream: secrets.Stream{Mask: mask}}
	if len(mask) > 0 {
		if response.StatusCode >= http.StatusBadRequest {
			reply.stream.Mask = mask.With(s.upstream.errorMask)
		}
		if reply.window, err = asked.narrow(response); err == nil {
			content, err = searchableContent(response, reply, len(secretMask) == 0)
		}
	}
	var size unsatisfiable
	if errors.As(err, &size) {
		body.beforeResponse()
		out.Header().Set("Content-Range", fmt.Sprintf("bytes */%d", size))
		out.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
		return nil
	} else if err != nil {
		return err
	}
	if response.ContentLength < 0 && reply.window == nil {
		reply.holdTime = s.holdTime
	}
	body.beforeResponse()
	if err := writeResponse(out, response, content, reply); err != nil {
		if r.Context().Err() == nil && !errors.Is(err, netio.ErrReceiverGone) {
			s.conn.Fail(access, sanitizeError(err))
		}
		// Abort the connection, so that a truncated response does not look complete.
		_ = http.NewResponseController(out).Flush()
		panic(http.ErrAbortHandler)
	}
	return nil
}

// secretMask returns a mask for the secrets that may ever have been sent to this server.
func (s *session) secretMask() secrets.Mask {
	c := s.conn
	return c.Broker.Mask(func(secret *policy.Secret) bool {
		return slices.ContainsFunc(c.Policy.Egress, func(e policy.Egress) bool { return e.Protocol == policy.HTTP && slices.Contains(secret.Egress, e.Name) }) &&
			c.Decider.Decide(policy.Access{Verb: policy.SendSecret, Name: secret.Name, Host: s.conn.Route.Host}).Effect != policy.Deny
	})
}

// outgoingRequest rebuilds the request from the parts that were checked, so that the server
// cannot parse it differently than the proxy did.
func (s *session) outgoingRequest(r *http.Request, masked bool) *http.Request {
	header := r.Header.Clone()
	dropHopHeaders(header)
	header.Del("Expect")
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		header.Set("Te", "trailers")
	}
	if isWebSocket(r) {
		header.Set("Connection", "Upgrade")
		header.Set("Upgrade", "websocket")
	}
	if header["User-Agent"] == nil {
		header.Set("User-Agent", "")
	}
	if masked {
		// The response must use an encoding that the proxy can search for secrets.
		coding := "identity"
		if !slices.ContainsFunc(rangeHeaders, func(name string) bool { return header[name] != nil }) && strings.Contains(header.Get("Accept-Encoding"), "gzip") {
			coding = "gzip"
		}
		header.Set("Accept-Encoding", coding)
		header.Del("Sec-Websocket-Extensions")
		header.Del("Grpc-Accept-Encoding")
		header.Del("Connect-Accept-Encoding")
	}
	host := r.Host
	// An upstream proxy connects to the port in Host, which the client may have omitted.
	if t := s.upstream.target; t.RequestsGoToProxy() && t.Route.Port != 80 {
		host = t.HostPort()
	}
	return &http.Request{
		Method: r.Method, Host: host, Header: header, Trailer: r.Trailer, ContentLength: r.ContentLength,
		URL: &url.URL{
			Scheme: s.scheme(), Host: s.upstream.target.HostPort(),
			Path: cmp.Or(r.URL.Path, "/"), RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
		},
	}
}

// dropHopHeaders removes the hop-by-hop headers.
func dropHopHeaders(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"} {
		delete(header, name)
	}
}

// writeResponse writes a response to the client, and flushes each piece as it arrives.
func writeResponse(out http.ResponseWriter, response *http.Response, content io.Reader, body *responseBody) (err error) {
	mask := body.stream.Mask
	messages := messageFormatOf(response)
	hasMessages := messages != nil && len(mask) > 0
	if hasMessages && (messages.coding != "" || messages.base64) {
		response.Header.Del("Content-Length")
	}
	dropHopHeaders(response.Header)
	mask.Header(response.Header)
	header := out.Header()
	header["Date"], header["Content-Type"] = nil, nil // or the HTTP server would add its own
	maps.Copy(header, response.Header)
	out.WriteHeader(response.StatusCode)
	control := http.NewResponseController(out)
	if response.ContentLength < 0 && control.Flush() != nil {
		return netio.ErrReceiverGone
	}
	if hasMessages {
		err = body.copyMessages(content, messages)
	} else {
		err = body.copy(content, false)
	}
	if body.stop(); err != nil {
		return err
	}
	mask.Header(response.Trailer)
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}
