package http_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestSecretGoesOnlyWhereItIsMeantTo(t *testing.T) {
	received := make(chan string, 1)
	listen := func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		received <- fmt.Sprintf("header=%s basic=%s query=%s body=%s", r.Header.Get("X-Key"), password, r.URL.RawQuery, body)
	}
	body := proxylab.Rule("api", proxylab.Host, `paths = ["/v1/**"]`, "private = true") + proxylab.Rule("rest", "*.example.com", `methods = ["POST"]`) + proxylab.SecretBlock
	send := func(r *proxylab.Fixture, version int, url string) string {
		key := r.Env["KEY"]
		return proxylab.Fetch(r.Client(version), "POST", url+"?"+key, strings.NewReader(key),
			"X-Key", "Bearer "+key, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+key)))
	}

	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, listen)
	r := proxylab.Start(t, port, body)
	key := r.Env["KEY"]
	for version := 1; version <= 2; version++ {
		proxylab.Contains(t, send(r, version, proxylab.URL("https", proxylab.Host, port, "/v1/a")), "200")
		proxylab.Contains(t, <-received, fmt.Sprintf("header=Bearer %s basic=%[1]s query=%s body=%[2]s", proxylab.Token, key))
		for _, url := range []string{proxylab.URL("https", proxylab.Host, port, "/v2/a"), proxylab.URL("https", "other.example.com", port, "/v1/a")} {
			proxylab.Contains(t, send(r, version, url), "200")
			proxylab.Contains(t, <-received, fmt.Sprintf("header=Bearer %s basic=%[1]s", key))
		}
	}
	r.Expect("used KEY in POST " + proxylab.URL("https", proxylab.Host, port, "/v1/a"))
	r.Expect("deny secret KEY other.example.com")

	port = proxylab.Serve(t, "::", netlab.Plain, listen)
	r = proxylab.Start(t, port, body)
	proxylab.Contains(t, send(r, 1, proxylab.URL("http", proxylab.Host, port, "/v1/a")), "403", "only over TLS or to loopback")
	r.SetAddresses(proxylab.Host, "127.0.0.1")
	proxylab.Contains(t, send(r, 1, proxylab.URL("http", proxylab.Host, port, "/v1/a")), "200")
	proxylab.Contains(t, <-received, "header=Bearer "+proxylab.Token)
}

func echoKey(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("X-Key")
	w.Header().Set("X-Echo", key)
	w.Header().Set("Trailer", "X-Late")
	switch r.URL.Path {
	case "/pieces":
		for _, b := range []byte("<" + key + ">") {
			_, _ = w.Write([]byte{b})
			_ = http.NewResponseController(w).Flush()
		}
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, "<"+key+">")
		packed.Close()
	case "/brotli":
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, key)
	case "/escaped":
		quoted, _ := json.Marshal(key)
		fmt.Fprint(w, url.QueryEscape(key), strings.ReplaceAll(string(quoted), "/", `\/`), r.Header.Get("Authorization"))
	}
	w.Header().Set("X-Late", key)
}

func TestEchoesAreMasked(t *testing.T) {
	stars := strings.Repeat("*", len(proxylab.Token))
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := proxylab.Serve(t, "127.0.0.1", wire, echoKey)
		r := proxylab.Start(t, port, proxylab.Rule("api", "localhost")+proxylab.SecretBlock, func(c *proxy.Config) { c.HoldTime = time.Hour })
		for path, want := range map[string][]string{
			"/pieces": {"<" + stars + ">", "X-Echo:[" + stars, "X-Late:[" + stars}, "/gzip": {"<" + stars + ">"},
			"/brotli": {"may hide a secret"}, "/escaped": {"Basic bWU6****"},
		} {
			request, err := http.NewRequest(http.MethodGet, proxylab.URL(scheme, "localhost", port, path), nil)
			lab.Check(t, err)
			request.Header.Set("X-Key", r.Env["KEY"])
			request.Header.Set("Accept-Encoding", "br, gzip")
			request.SetBasicAuth("me", r.Env["KEY"])
			response, err := r.Client(version).Do(request)
			lab.Check(t, err)
			body, err := io.ReadAll(response.Body)
			lab.Check(t, err)
			all := fmt.Sprint(response.Header, string(body), response.Trailer)
			if proxylab.Contains(t, all, want...); strings.Contains(all, proxylab.Token[4:12]) {
				t.Errorf("%s shows the secret: %s", path, all)
			}
		}
	})
}

func TestWebSocket(t *testing.T) {
	port := proxylab.Serve(t, proxylab.Public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			return
		}
		defer conn.Close(websocket.StatusGoingAway, "")
		conn.SetReadLimit(-1)
		// Each reply is the message and the key, in fragments that split the key.
		for key := r.Header.Get("X-Key"); ; {
			kind, message, err := conn.Read(r.Context())
			if err != nil {
				return
			}
			if out, err := conn.Writer(r.Context(), kind); err == nil {
				fmt.Fprint(out, string(message), key[:7])
				fmt.Fprint(out, key[7:], proxylab.Token[:3])
				out.Close()
			}
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), proxylab.Timeout)
	defer cancel()
	dial := func(r *proxylab.Fixture, key string) (*websocket.Conn, *http.Response, error) {
		return websocket.Dial(ctx, proxylab.URL("wss", proxylab.Host, port, "/"), &websocket.DialOptions{
			HTTPClient: r.Client(1), HTTPHeader: http.Header{"X-Key": {key}}, CompressionMode: websocket.CompressionContextTakeover,
		})
	}
	plain, masked := proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host, `methods = ["GET"]`)), proxylab.Start(t, port, proxylab.Rule("api", proxylab.Host)+proxylab.SecretBlock)
	for _, c := range []struct {
		fixture   *proxylab.Fixture
		key, want string
	}{{plain, "no secret", "no secret"}, {masked, masked.Env["KEY"], strings.Repeat("*", len(proxylab.Token))}} {
		conn, _, err := dial(c.fixture, c.key)
		lab.Check(t, err)
		conn.SetReadLimit(-1)
		for _, message := range [][]byte{[]byte("hi"), bytes.Repeat([]byte("long"), 50000)} {
			lab.Check(t, conn.Write(ctx, websocket.MessageText, message))
			_, got, err := conn.Read(ctx)
			if want := string(message) + c.want + proxylab.Token[:3]; err != nil || string(got) != want {
				t.Errorf("got %d bytes that end in %q, %v", len(got), got[max(0, len(got)-50):], err)
			}
		}
		lab.Check(t, conn.Close(websocket.StatusNormalClosure, ""))
	}
	r := proxylab.Start(t, port, "capabilities = [\"network_read\"]\n"+proxylab.Rule("api", proxylab.Host))
	if _, response, _ := dial(r, "no secret"); response == nil || response.StatusCode != http.StatusForbidden {
		t.Errorf("without network_write: %v", response)
	}
	r.Expect("a WebSocket needs the capability network_write")
}
