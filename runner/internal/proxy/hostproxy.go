package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

const largestProxyAnswer = 16 << 10

// hostProxy returns the proxy through which the host itself reaches a URL.
func hostProxy(getenv func(string) string) func(*url.URL) (*url.URL, error) {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	config := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	choose := config.ProxyFunc()
	return func(to *url.URL) (*url.URL, error) {
		proxy, err := choose(to)
		if proxy != nil && proxy.Scheme != "http" && proxy.Scheme != "https" {
			return nil, fmt.Errorf("the host's proxy is %s://, and only http:// and https:// proxies work; add the server to NO_PROXY", proxy.Scheme)
		}
		return proxy, err
	}
}

// proxyLogin returns the value of Proxy-Authorization, or nothing.
func proxyLogin(proxy *url.URL) string {
	if proxy == nil || proxy.User == nil {
		return ""
	}
	password, _ := proxy.User.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password))
}

// dialProxy connects to the host's proxy, and through it if the target is a tunnel.
// It asks for the server by name, as proxies' own rules expect.
func (g *Proxy) dialProxy(ctx context.Context, t *target) (conn net.Conn, err error) {
	address := net.JoinHostPort(t.proxy.Hostname(), cmp.Or(t.proxy.Port(), t.proxy.Scheme))
	if t.proxy.Scheme == "https" {
		conn, err = (&tls.Dialer{Config: g.upstreamTLS()}).DialContext(ctx, "tcp", address)
	} else {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	if err == nil && t.tunnel {
		stop := context.AfterFunc(ctx, func() { conn.Close() })
		if err = tunnel(conn, t); !stop() {
			err = ctx.Err()
		}
		if err != nil {
			conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return conn, nil
}

func tunnel(conn net.Conn, t *target) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: t.authority()}, Host: t.authority(), Header: http.Header{"User-Agent": {"sbxc"}}}
	if login := proxyLogin(t.proxy); login != "" {
		request.Header.Set("Proxy-Authorization", login)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// A TLS server waits for its client, so nothing follows the proxy's answer.
	head := make([]byte, largestProxyAnswer)
	size := 0
	for !bytes.Contains(head[:size], []byte("\n\r\n")) && !bytes.Contains(head[:size], []byte("\n\n")) && size < len(head) {
		n, err := conn.Read(head[size:])
		if size += n; err != nil {
			return err
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(head[:size])), request)
	if err != nil {
		return errors.New("its answer is not HTTP")
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
