package connect

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"testing"
	"time"
)

// A body is accepted exactly if it is one envelope without flags, whose message is JSON or empty.
func FuzzDecodeEnvelope(f *testing.F) {
	whole := Envelope(map[string]int{"pid": 1})
	for _, body := range [][]byte{nil, whole, whole[:3], whole[:9], append(whole[:len(whole):len(whole)], ' '), EndOfStream(nil), {0, 255, 255, 255, 255}, {0, 0, 0, 0, 0}} {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		valid := len(body) >= prefixSize && body[0] == 0 && int(binary.BigEndian.Uint32(body[1:])) == len(body)-prefixSize &&
			len(body)-prefixSize <= MaxMessage && (len(body) == prefixSize || json.Valid(body[prefixSize:]))
		var message json.RawMessage
		if err := DecodeEnvelope(bytes.NewReader(body), &message); valid != (err == nil) || err != nil && ErrorOf(err).Code == Internal {
			t.Fatalf("%q: the error is %v", body, err)
		}
	})
}

func TestTimeout(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 0, "1500": 1500 * time.Millisecond, "9999999999": 9999999999 * time.Millisecond, "-1": -1, "1s": -1, "10000000000": -1} {
		got, err := Timeout(http.Header{"Connect-Timeout-Ms": {text}})
		if err != nil {
			got = -1
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
