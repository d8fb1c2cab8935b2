package http

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
)

const maxTunnelResponse = 16 << 10

// OpenTunnel sends CONNECT on a connection to an upstream proxy, and reads the response.
// It asks for the server by name, because proxies usually filter by name.
func OpenTunnel(conn net.Conn, t *handler.Target) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: t.HostPort()}, Host: t.HostPort(), Header: http.Header{"User-Agent": {"sbxc"}}}
	if login := t.ProxyAuthorization(); login != "" {
		request.Header.Set("Proxy-Authorization", login)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// A TLS server waits for the ClientHello, so this cannot read past the proxy's response.
	head := make([]byte, maxTunnelResponse)
	size := 0
	for !bytes.Contains(head[:size], []byte("\n\r\n")) && !bytes.Contains(head[:size], []byte("\n\n")) && size < len(head) {
		n, err := conn.Read(head[size:])
		if size += n; err != nil {
			return err
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head[:size])), request)
	if err != nil {
		return errors.New("its response is not HTTP")
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
