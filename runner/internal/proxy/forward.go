package proxy

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// forward sends a granted request and streams the answer back. It gives an error
// only while nothing has been answered.
func (s *session) forward(out http.ResponseWriter, r *http.Request, body *requestBody, access policy.Access) error {
	mask := s.mask()
	request := s.outgoing(r, len(mask) > 0).WithContext(r.Context())
	if r.ContentLength != 0 {
		request.Body = body
	}
	response, err := s.upstream.roundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return s.switchToWebSocket(out, r, response, mask)
	}
	content := io.Reader(response.Body)
	if len(mask) > 0 {
		if content, err = decoded(response); err != nil {
			return err
		}
	}
	body.beforeAnswer()
	if err := answer(out, response, content, mask, s.connection.gate.config.holdTime); err != nil {
		if r.Context().Err() == nil && !errors.Is(err, errUndelivered) {
			s.connection.fail(access, serverFault(err))
		}
		// A cut answer must not look whole.
		_ = http.NewResponseController(out).Flush()
		panic(http.ErrAbortHandler)
	}
	return nil
}

// mask covers the secrets that this server may ever have been sent.
func (s *session) mask() secrets.Mask {
	g := s.connection.gate
	return g.broker.Mask(func(secret *policy.Secret) bool {
		return slices.ContainsFunc(g.policy.Egress, func(e policy.Egress) bool { return e.Protocol == policy.HTTP && slices.Contains(secret.Egress, e.Name) }) &&
			g.config.Decider.Decide(policy.Access{Verb: policy.SendSecret, Name: secret.Name, Host: s.route.Host}).Effect != policy.Deny
	})
}

// outgoing builds the request anew from the parts that were judged, so that the
// server cannot read it in another way than the proxy did.
func (s *session) outgoing(r *http.Request, masked bool) *http.Request {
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
		// The answer must come in a form that the proxy can search.
		coding := "identity"
		if header["Range"] == nil && strings.Contains(header.Get("Accept-Encoding"), "gzip") {
			coding = "gzip"
		}
		header.Set("Accept-Encoding", coding)
		header.Del("Sec-Websocket-Extensions")
		header.Del("Grpc-Accept-Encoding")
	}
	host := r.Host
	// A proxy goes to the port that Host names, which may be left out.
	if t := s.upstream.target; t.proxy != nil && !t.tunnel && t.route.Port != 80 {
		host = t.authority()
	}
	return &http.Request{
		Method: r.Method, Host: host, Header: header, Trailer: r.Trailer, ContentLength: r.ContentLength,
		URL: &url.URL{
			Scheme: s.scheme(), Host: s.upstream.target.authority(),
			Path: cmp.Or(r.URL.Path, "/"), RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
		},
	}
}

// dropHopHeaders removes the headers that speak of one connection only.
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

// decoded returns a response's content without its compression, and mends the headers.
func decoded(response *http.Response) (content io.Reader, err error) {
	coding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ","))
	bodiless := response.ContentLength == 0 || response.Request.Method == http.MethodHead || response.StatusCode == http.StatusNotModified
	switch {
	case coding == "" || coding == "identity" || bodiless:
		return response.Body, nil
	case coding == "gzip" || coding == "x-gzip":
		content, err = gzip.NewReader(response.Body)
	case coding == "deflate":
		content, err = zlib.NewReader(response.Body)
	default:
		return nil, errors.New("the server compressed its answer in a way that was not asked for, and that may hide a secret")
	}
	if err != nil {
		return nil, serverFault(err)
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength = -1
	return content, nil
}

// answer writes a response, passing each piece on as it arrives.
func answer(out http.ResponseWriter, response *http.Response, content io.Reader, mask secrets.Mask, holdTime time.Duration) error {
	dropHopHeaders(response.Header)
	mask.Header(response.Header)
	header := out.Header()
	header["Date"], header["Content-Type"] = nil, nil // or the HTTP server would add its own
	maps.Copy(header, response.Header)
	out.WriteHeader(response.StatusCode)
	control := http.NewResponseController(out)
	if response.ContentLength < 0 && control.Flush() != nil {
		return errUndelivered
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	body := &responseBody{out: out, stream: secrets.Stream{Mask: mask}}
	if response.ContentLength < 0 {
		body.holdTime = holdTime
	}
	defer body.end()
	for last := false; !last; {
		n, readErr := content.Read(buffer[:])
		last = errors.Is(readErr, io.EOF)
		if !body.write(buffer[:n], last) {
			return errUndelivered
		}
		if readErr != nil && !last {
			return readErr
		}
	}
	body.end()
	mask.Header(response.Trailer)
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}
