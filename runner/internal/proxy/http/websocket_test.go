package http

import (
	"bufio"
	"bytes"
	"io"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner/internal/proxy/secrets"
)

// The output consists of whole frames, and no message in them contains the secret.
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
			lab.Check(t, err)
			payload := make([]byte, size)
			_, err = io.ReadFull(&out, payload)
			lab.Check(t, err)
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
