//go:build linux

package serve

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/serve/connect"
)

func FuzzAddressee(f *testing.F) {
	id := "sbx" + strings.Repeat("a", 26)
	f.Add("3000-"+id+".example.com", "", "")
	f.Add("api-1.example.com", "", "80")
	f.Add("example.com", id, "65536")
	f.Add("0-"+id+".example.com", "", "")
	f.Fuzz(func(t *testing.T, host, named, number string) {
		id, port, err := addressee(&http.Request{Host: host, Header: http.Header{sandboxHeader: {named}, portHeader: {number}}})
		fromHost := named == "" && strings.Contains(strings.ToLower(host), id)
		if err == nil && ((id == "") != (port == 0) || id != named && !fromHost) {
			t.Fatalf("the addressee is %q, port %d", id, port)
		}
	})
}

// Any text is a query or the client's mistake, and any metadata survives the clients' two encodings.
func FuzzListQuery(f *testing.F) {
	f.Add("limit=1&state=paused,running&metadata=a%3Db&startedAfter=2030-01-01T00:00:00Z", "a&b", "c+d %")
	f.Add("limit=-1&metadata=%25zz", "", "")
	f.Fuzz(func(t *testing.T, raw, key, value string) {
		values, _ := url.ParseQuery(raw)
		if _, err := parseListQuery(values); err != nil && classify(err).Code != connect.InvalidArgument {
			t.Fatal(err)
		}
		q, err := parseListQuery(url.Values{"metadata": {url.Values{url.PathEscape(key): {url.PathEscape(value)}}.Encode()}})
		if err != nil || !q.matches(sandboxInfo{Metadata: map[string]string{key: value}}) || q.matches(sandboxInfo{Metadata: map[string]string{key: value + "x"}}) {
			t.Fatalf("the query is %+v (%v)", q, err)
		}
	})
}

func FuzzUpload(f *testing.F) {
	const form = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a/b\"\r\n\r\ntext\r\n--b--\r\n"
	f.Add("", "multipart/form-data; boundary=b", "", form)
	f.Add("", "multipart/form-data; boundary=b", "", form[:70])
	f.Add("path=a", "application/octet-stream", "gzip", "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03")
	f.Fuzz(func(t *testing.T, query, kind, encoding, body string) {
		r := &http.Request{
			URL: &url.URL{RawQuery: query}, Header: http.Header{"Content-Type": {kind}, "Content-Encoding": {encoding}}, Body: io.NopCloser(strings.NewReader(body)),
		}
		err := eachUploaded(r, func(name string, content io.Reader) error {
			if size, _ := io.Copy(io.Discard, content); name == "" || encoding != "gzip" && size > int64(len(body)) {
				return fmt.Errorf("the file %q has %d bytes", name, size)
			}
			return nil
		})
		if err != nil && classify(err).Code == connect.Internal {
			t.Fatal(err)
		}
	})
}
