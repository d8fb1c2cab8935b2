package proxy

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// However the bytes are split, the same is found, and none is lost.
func FuzzOpening(f *testing.F) {
	hello := clientHello(f, host)
	body := hello[5:]
	f.Add(hello)
	f.Add(slices.Concat([]byte{0x16, 3, 1, 0, 9}, body[:9], []byte{0x16, 3, 1, byte((len(body) - 9) >> 8), byte(len(body) - 9)}, body[9:]))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Add([]byte("SSH-2.0-x\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		rest := bytes.NewReader(sent)
		whole, err := readOpening(rest)
		split, splitErr := readOpening(iotest.OneByteReader(bytes.NewReader(sent)))
		if (err == nil) != (splitErr == nil) || err == nil && (whole.tls != split.tls || whole.serverName != split.serverName) {
			t.Fatalf("whole: %q, %v; split: %q, %v", whole.serverName, err, split.serverName, splitErr)
		}
		if err == nil && !bytes.Equal(whole.read, sent[:len(sent)-rest.Len()]) {
			t.Fatal("bytes were lost")
		}
	})
}

// What leaves is made of whole frames, and no message in them holds the secret.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x81\x06secret"))
	f.Add([]byte("\x01\x03sec\x89\x06secret\x80\x7e\x00\x03ret"))
	f.Add([]byte("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xffsec"))
	mask := secrets.NewMask("secret")
	f.Fuzz(func(t *testing.T, sent []byte) {
		var out bytes.Buffer
		_ = maskFrames(bufio.NewWriter(&out), bytes.NewReader(sent), mask)
		for message := []byte{}; out.Len() > 0; {
			first, size, err := readFrameHeader(&out)
			check(t, err)
			payload := make([]byte, size)
			_, err = io.ReadFull(&out, payload)
			check(t, err)
			if first&frameControl == 0 {
				payload = append(message, payload...)
				if message = payload; first&frameFinal != 0 {
					message = nil
				}
			}
			if bytes.Contains(payload, []byte("secret")) {
				t.Fatalf("%q", payload)
			}
		}
	})
}
