package http_test

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func gzipped(t *testing.T, text string) string {
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, text)
	lab.Check(t, packer.Close())
	return packed.String()
}

// digits returns one line of text that compresses to about half its size.
func digits(size int) string {
	random := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return fmt.Sprintf("%x", random)
}

// serveStored serves files as an object store does, with the query as their Content-Encoding.
func serveStored(files map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		http.ServeContent(w, r, "file", time.Time{}, strings.NewReader(files[r.URL.Path]))
	}
}

func TestCodingsThatChangeNothingAreMasked(t *testing.T) {
	r, port := startMasking(t, netlab.Plain, serveStored(map[string]string{"/plain": "key " + proxylab.Token, "/packed": gzipped(t, "key "+proxylab.Token)}))
	get := func(path string, headers ...string) string {
		return proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", "localhost", port, path), nil, headers...)
	}
	for _, coding := range []string{"UTF-8", "none", "aws-chunked"} {
		proxylab.Equal(t, get("/plain?"+coding), "200 key "+maskedToken)
		proxylab.Equal(t, get("/plain?"+coding, "Range", "bytes=2-5"), "206 y **")
		proxylab.Equal(t, get("/packed?gzip,"+coding), "200 key "+maskedToken)
	}
	for _, coding := range []string{"br", "utf-16", "gzip,gzip", "aws-chunked,zstd"} {
		proxylab.Contains(t, get("/packed?"+coding), "502", "may hide a secret")
	}
}

func TestStoredGzipKeepsItsBytes(t *testing.T) {
	clean := gzipped(t, digits(300_000))
	// The secret spans two of the decompressor's 32 KiB parts.
	late := gzipped(t, digits(4<<15-20)+proxylab.Token+digits(100_000))
	files := map[string]string{"/clean": clean, "/late": late, "/early": gzipped(t, proxylab.Token)}
	proxylab.EachWire(t, func(t *testing.T, version int, wire netlab.Wire, scheme string) {
		r, port := startMasking(t, wire, serveStored(files))
		client, base := r.Client(version), proxylab.URL(scheme, "localhost", port, "")
		for spec, want := range map[string]string{
			"": "200 " + clean, "bytes=0-9": "206 " + clean[:10], "bytes=90000-90099": "206 " + clean[90000:90100],
			"bytes=-50": "206 " + clean[len(clean)-50:], "bytes=70000-": "206 " + clean[70000:],
		} {
			proxylab.Equal(t, proxylab.Fetch(client, "GET", base+"/clean?gzip", nil, "Range", spec), want)
		}
		proxylab.Contains(t, proxylab.Fetch(client, "GET", base+"/early?gzip", nil, "Range", "bytes=5-"), "502", "contains a secret")
		proxylab.Contains(t, proxylab.Fetch(client, "GET", base+"/clean?br", nil, "Range", "bytes=90000-"), "502")
		proxylab.Contains(t, proxylab.Fetch(client, "GET", base+"/late?gzip", nil, "Range", "bytes=60000-"), "error:")

		response, err := client.Get(base + "/late?gzip")
		lab.Check(t, err)
		defer response.Body.Close()
		content, err := gzip.NewReader(response.Body)
		lab.Check(t, err)
		if got, err := io.ReadAll(content); err == nil || strings.Contains(string(got), proxylab.Token[:4]) {
			t.Errorf("the download ends in %q, with %v", got[max(0, len(got)-40):], err)
		}
	})
}

func TestUpstreamProxyLoginLeavesDownloadsAlone(t *testing.T) {
	const text = "enter your password\n"
	files := map[string]string{"/text": text, "/archive": gzipped(t, digits(100_000)+text), "/echo": gzipped(t, "bob:password")}
	proxyPort := proxylab.Serve(t, "127.0.0.1", netlab.Plain, serveStored(files))
	r := proxylab.Start(t, 80, proxylab.Rule("api", proxylab.Host), func(config *proxy.Config) {
		config.Getenv = proxylab.Env("HTTP_PROXY", proxylab.URL("http", "bob:password@127.0.0.1", proxyPort, ""))
	})
	for path, want := range map[string]string{"/text": text, "/archive?gzip": files["/archive"], "/text?br": text, "/echo?gzip": "************"} {
		for _, accepted := range []string{"", "gzip"} {
			proxylab.Equal(t, proxylab.Fetch(r.Client(1), "GET", proxylab.URL("http", proxylab.Host, 80, path), nil, "Accept-Encoding", accepted), "200 "+want)
		}
	}
}
