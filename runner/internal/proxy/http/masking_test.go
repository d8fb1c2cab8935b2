package http_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

var maskedToken = strings.Repeat("*", len(proxylab.Token))

// startMasking starts a proxy that holds text back for as long as it needs, in front of a server.
func startMasking(t *testing.T, wire netlab.Wire, handler http.HandlerFunc) (*proxylab.Fixture, uint16) {
	port := proxylab.Serve(t, "127.0.0.1", wire, handler)
	return proxylab.Start(t, port, proxylab.Rule("api", "localhost")+proxylab.SecretBlock, func(c *proxy.Config) { c.HoldTime = time.Hour }), port
}

// A range must be answered as a server would answer it whose file has asterisks for the secret.
func TestRangesAreCutFromTheMaskedResponse(t *testing.T) {
	file := proxylab.Token + strings.Repeat("0123456789", 2000) + proxylab.Token + strings.Repeat("abcdefghij", 2000) + proxylab.Token
	serve := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "a.txt", time.Time{}, strings.NewReader(text))
		}
	}
	r, port := startMasking(t, netlab.Plain, serve(file))
	reference := proxylab.Serve(t, "127.0.0.1", netlab.Plain, serve(strings.ReplaceAll(file, proxylab.Token, maskedToken)))
	get := func(client *http.Client, port uint16, method, ranges string) string {
		request, err := http.NewRequest(method, proxylab.URL("http", "127.0.0.1", port, "/"), nil)
		lab.Check(t, err)
		request.Header.Set("Range", ranges)
		response, err := client.Do(request)
		lab.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		lab.Check(t, err)
		if response.StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return response.Status + response.Header.Get("Content-Range")
		}
		return fmt.Sprint(response.Status, response.Header["Content-Range"], response.ContentLength, string(body))
	}
	direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for version := 1; version <= 2; version++ {
		client := r.Client(version)
		for _, spec := range []string{
			"0-0", "3-12", "0-", "20025-20040", "20045-20045", "20045-", "-10", "-20045", "-99999", "40070-99999", "40089-", "40090-", "99999-", "5-9223372036854775807",
		} {
			for _, method := range []string{"GET", "HEAD"} {
				proxylab.Equal(t, get(client, port, method, "bytes="+spec), get(direct, reference, method, "bytes="+spec))
			}
		}
		for _, ignored := range []string{"bytes=0-9,10-19", "bytes=+0-+9"} {
			proxylab.Equal(t, get(client, port, "GET", ignored), get(direct, reference, "GET", ""))
		}
	}
}

func TestPartsWithoutAMargin(t *testing.T) {
	file := strings.Repeat("x", 9990) + proxylab.Token + strings.Repeat("x", 9000)
	r, port := startMasking(t, netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Range", r.Header.Get("X-Answer"))
		w.WriteHeader(http.StatusPartialContent)
		first, last := 0, 4
		_, _ = fmt.Sscanf(r.Header.Get("X-Answer"), "bytes %d-%d", &first, &last)
		fmt.Fprint(w, file[first:last+1])
	})
	for _, c := range []struct{ asked, answer, want string }{
		{"", "bytes 9990-9999/19020", "502"},
		{"bytes=9995-", "bytes 9995-19019/19020", "502"},
		{"bytes=9990-", "bytes 0-9999/19020", "502"},
		{"bytes=0-", "bytes 0-9999/19020", "206 xxxxx"},
		{"", "bytes 0-19019/19020", "206 xxxxx"},
		{"items=0-4", "items 0-4/9", "206 xxxxx"},
	} {
		got := proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", "localhost", port, "/"), nil, "Range", c.asked, "X-Answer", c.answer)
		if !strings.HasPrefix(got, c.want) || strings.Contains(got, proxylab.Token[5:10]) {
			t.Errorf("%+v: got %.100q", c, got)
		}
	}
}

func envelope(flags byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)
}

func TestGRPCMessagesAreMaskedAndNotHeld(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, "key "+proxylab.Token)
	lab.Check(t, packer.Close())
	long := strings.Repeat("x", 100_000)
	sent := [][]byte{envelope(0, []byte("hello")), envelope(0, nil), envelope(1, packed.Bytes()), envelope(0, []byte(long+proxylab.Token))}
	want := [][]byte{sent[0], sent[1], envelope(0, []byte("key "+maskedToken)), envelope(0, []byte(long+maskedToken))}
	// The server sends a message only when the client has read the one before.
	next := make(chan struct{}, 1)
	r, port := startMasking(t, netlab.TLS, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc+proto")
		w.Header().Set("Grpc-Encoding", r.URL.Path[1:])
		for _, message := range sent {
			_, _ = w.Write(message)
			if _ = http.NewResponseController(w).Flush(); r.URL.Path == "/gzip" {
				select {
				case <-next:
				case <-r.Context().Done():
				}
			}
		}
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})
	client := r.Client(2)
	client.Timeout = proxylab.Timeout
	response, err := client.Post(proxylab.URL("https", "localhost", port, "/gzip"), "application/grpc", nil)
	lab.Check(t, err)
	defer response.Body.Close()
	for _, message := range want {
		got := make([]byte, len(message))
		_, err := io.ReadFull(response.Body, got)
		lab.Check(t, err)
		proxylab.Equal(t, string(got), string(message))
		next <- struct{}{}
	}
	if rest, err := io.ReadAll(response.Body); len(rest) > 0 || err != nil || response.Trailer.Get("Grpc-Status") != "0" {
		t.Errorf("the stream ends with %q, %v and %v", rest, err, response.Trailer)
	}
	proxylab.Contains(t, proxylab.Fetch(client, "POST", proxylab.URL("https", "localhost", port, "/snappy"), nil), "error:")
	r.Expect("may hide a secret")
}

func TestEmptyBodyMayClaimToBeCompressed(t *testing.T) {
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		r, port := startMasking(t, wire, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", r.URL.Path[1:])
			_ = http.NewResponseController(w).Flush()
		})
		for _, coding := range []string{"gzip", "deflate", "br"} {
			proxylab.Equal(t, proxylab.Fetch(r.Client(version), "GET", proxylab.URL(scheme, "localhost", port, "/"+coding), nil), "200 ")
		}
	})
}

func TestUpstreamProxyLoginIsMasked(t *testing.T) {
	proxyPort := proxylab.Serve(t, "127.0.0.1", netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimPrefix(r.Header.Get("Proxy-Authorization"), "Basic ")
		login, _ := base64.StdEncoding.DecodeString(token)
		if r.URL.Path == "/error" {
			w.WriteHeader(http.StatusProxyAuthRequired)
		}
		fmt.Fprint(w, token, " ", string(login), " ", string(login[len("me:"):]))
	})
	for _, c := range []struct{ password, path, want string }{
		{"long%2Fsecret", "/error", "407 *******************= ************** ***********"},
		{"pw", "/error", "407 *******= ***** **"},
		// Masking a word everywhere would corrupt downloads.
		{"password", "/", "200 ***************= *********** password"},
	} {
		r := proxylab.Start(t, 80, proxylab.Rule("api", proxylab.Host), func(config *proxy.Config) {
			config.Getenv = proxylab.Env("HTTP_PROXY", proxylab.URL("http", "me:"+c.password+"@127.0.0.1", proxyPort, ""))
		})
		proxylab.Equal(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", proxylab.Host, 80, c.path), nil), c.want)
	}
}

func TestGRPCWebTextIsMasked(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	encode := func(flags byte, message string) string {
		return base64.StdEncoding.EncodeToString(envelope(flags, []byte(message)))
	}
	r, port := startMasking(t, netlab.Plain, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/grpc-web-text+proto")
		w.Header().Set("Grpc-Encoding", r.URL.Path[1:])
		fmt.Fprint(w, encode(0, "hi"), encode(0, ""), encode(1, gzipped(t, long+proxylab.Token)), encode(0x80, "grpc-message: "+proxylab.Token))
	})
	proxylab.Equal(t, proxylab.Fetch(r.Client(1), "POST", proxylab.URL("http", "localhost", port, "/gzip"), nil),
		"200 "+encode(0, "hi")+encode(0, "")+encode(0, long+maskedToken)+encode(0x80, "grpc-message: "+maskedToken))
	proxylab.Contains(t, proxylab.Fetch(r.Client(1), "POST", proxylab.URL("http", "localhost", port, "/snappy"), nil), "error:")
}

func TestBase64InAFoldedHeaderIsMasked(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte(proxylab.Token))
	port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		fmt.Fprintf(conn, "HTTP/1.1 204 No Content\r\nX-Echo: %s\r\n %s\r\n\r\n", encoded[:24], encoded[24:])
	})
	r := proxylab.Start(t, port, proxylab.Rule("api", "localhost")+proxylab.SecretBlock)
	proxylab.Contains(t, r.Exchange("localhost", port, "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"), "X-Echo: "+strings.Repeat("*", len(encoded)))
}
