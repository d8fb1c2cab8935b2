package http_test

import (
	"bytes"
	"slices"
	"testing"
	"testing/iotest"

	proxyhttp "github.com/sbxc/sbxc/runner/internal/proxy/http"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// The result does not depend on how the bytes are split, and no byte is lost.
func FuzzOpening(f *testing.F) {
	hello := proxylab.ClientHello(f, proxylab.Host)
	body := hello[5:]
	f.Add(hello)
	f.Add(slices.Concat([]byte{0x16, 3, 1, 0, 9}, body[:9], []byte{0x16, 3, 1, byte((len(body) - 9) >> 8), byte(len(body) - 9)}, body[9:]))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Add([]byte("SSH-2.0-x\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		rest := bytes.NewReader(sent)
		whole, err := proxyhttp.ReadOpening(rest)
		split, splitErr := proxyhttp.ReadOpening(iotest.OneByteReader(bytes.NewReader(sent)))
		if (err == nil) != (splitErr == nil) || err == nil && (whole.TLS != split.TLS || whole.ServerName != split.ServerName) {
			t.Fatalf("whole: %q, %v; split: %q, %v", whole.ServerName, err, split.ServerName, splitErr)
		}
		if err == nil && !bytes.Equal(whole.Read, sent[:len(sent)-rest.Len()]) {
			t.Fatal("bytes were lost")
		}
	})
}
