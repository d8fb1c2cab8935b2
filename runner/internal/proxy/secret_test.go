package proxy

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

	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

const secret = "secret \"KEY\" {\nenv = \"TOKEN\"\negress = [\"api\"]\n}\n"

func TestSecretGoesOnlyWhereItIsMeantTo(t *testing.T) {
	heard := make(chan string, 1)
	listen := func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		heard <- fmt.Sprintf("header=%s basic=%s query=%s body=%s", r.Header.Get("X-Key"), password, r.URL.RawQuery, body)
	}
	body := rule("api", host, `paths = ["/v1/**"]`, "private = true") + rule("rest", "*.example.com", `methods = ["POST"]`) + secret
	send := func(r *rig, version int, url string) string {
		key := r.Env["KEY"]
		return fetch(r.client(version), "POST", url+"?"+key, strings.NewReader(key),
			"X-Key", "Bearer "+key, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+key)))
	}

	port := serve(t, public, netlab.TLS, listen)
	r := newRig(t, port, body)
	key := r.Env["KEY"]
	for version := 1; version <= 2; version++ {
		holds(t, send(r, version, at("https", host, port, "/v1/a")), "200")
		holds(t, <-heard, fmt.Sprintf("header=Bearer %s basic=%[1]s query=%s body=%[2]s", token, key))
		for _, url := range []string{at("https", host, port, "/v2/a"), at("https", "other.example.com", port, "/v1/a")} {
			holds(t, send(r, version, url), "200")
			holds(t, <-heard, fmt.Sprintf("header=Bearer %s basic=%[1]s", key))
		}
	}
	r.expect("used KEY in POST " + at("https", host, port, "/v1/a"))
	r.expect("deny secret KEY other.example.com")

	port = serve(t, "::", netlab.Plain, listen)
	r = newRig(t, port, body)
	holds(t, send(r, 1, at("http", host, port, "/v1/a")), "403", "only over TLS or to loopback")
	r.answer(host, "127.0.0.1")
	holds(t, send(r, 1, at("http", host, port, "/v1/a")), "200")
	holds(t, <-heard, "header=Bearer "+token)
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
	stars := strings.Repeat("*", len(token))
	eachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		port := serve(t, "127.0.0.1", wire, echoKey)
		r := newRig(t, port, rule("api", "localhost")+secret, func(c *Config) { c.holdTime = time.Hour })
		for path, want := range map[string][]string{
			"/pieces": {"<" + stars + ">", "X-Echo:[" + stars, "X-Late:[" + stars}, "/gzip": {"<" + stars + ">"},
			"/brotli": {"may hide a secret"}, "/escaped": {"Basic bWU6****"},
		} {
			request, err := http.NewRequest(http.MethodGet, at(scheme, "localhost", port, path), nil)
			check(t, err)
			request.Header.Set("X-Key", r.Env["KEY"])
			request.Header.Set("Accept-Encoding", "br, gzip")
			request.SetBasicAuth("me", r.Env["KEY"])
			response, err := r.client(version).Do(request)
			check(t, err)
			body, err := io.ReadAll(response.Body)
			check(t, err)
			all := fmt.Sprint(response.Header, string(body), response.Trailer)
			if holds(t, all, want...); strings.Contains(all, token[4:12]) {
				t.Errorf("%s shows the secret: %s", path, all)
			}
		}
	})
}

func TestWebSocket(t *testing.T) {
	port := serve(t, public, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			return
		}
		defer conn.Close(websocket.StatusGoingAway, "")
		conn.SetReadLimit(-1)
		// Each answer is the message and the key, in fragments that split the key.
		for key := r.Header.Get("X-Key"); ; {
			kind, message, err := conn.Read(r.Context())
			if err != nil {
				return
			}
			if out, err := conn.Writer(r.Context(), kind); err == nil {
				fmt.Fprint(out, string(message), key[:7])
				fmt.Fprint(out, key[7:], token[:3])
				out.Close()
			}
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), waitTime)
	defer cancel()
	dial := func(r *rig, key string) (*websocket.Conn, *http.Response, error) {
		return websocket.Dial(ctx, at("wss", host, port, "/"), &websocket.DialOptions{
			HTTPClient: r.client(1), HTTPHeader: http.Header{"X-Key": {key}}, CompressionMode: websocket.CompressionContextTakeover,
		})
	}
	plain, masked := newRig(t, port, rule("api", host, `methods = ["GET"]`)), newRig(t, port, rule("api", host)+secret)
	for _, c := range []struct {
		rig       *rig
		key, want string
	}{{plain, "no secret", "no secret"}, {masked, masked.Env["KEY"], strings.Repeat("*", len(token))}} {
		conn, _, err := dial(c.rig, c.key)
		check(t, err)
		conn.SetReadLimit(-1)
		for _, message := range [][]byte{[]byte("hi"), bytes.Repeat([]byte("long"), 50000)} {
			check(t, conn.Write(ctx, websocket.MessageText, message))
			_, got, err := conn.Read(ctx)
			if want := string(message) + c.want + token[:3]; err != nil || string(got) != want {
				t.Errorf("got %d bytes that end in %q, %v", len(got), got[max(0, len(got)-50):], err)
			}
		}
		check(t, conn.Close(websocket.StatusNormalClosure, ""))
	}
	r := newRig(t, port, "capabilities = [\"network_read\"]\n"+rule("api", host))
	if _, response, _ := dial(r, "no secret"); response == nil || response.StatusCode != http.StatusForbidden {
		t.Errorf("without network_write: %v", response)
	}
	r.expect("a WebSocket needs the capability network_write")
}
