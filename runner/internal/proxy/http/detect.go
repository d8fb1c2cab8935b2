package http

import (
	"bytes"
	"errors"
	"io"

	proxytls "github.com/sbxc/sbxc/runner/internal/proxy/tls"
)

const (
	maxOpeningBytes = 128 << 10
	maxMethodLength = 24
)

// opening describes a client's first bytes.
type opening struct {
	// Read holds those bytes, which must still be forwarded or parsed.
	Read       []byte
	TLS        bool
	ServerName string
}

var errNotHTTPOrTLS = errors.New("neither HTTP nor TLS")

// readOpening reads enough to distinguish HTTP from TLS, and for TLS the whole ClientHello.
func readOpening(client io.Reader) (opening, error) {
	var seen bytes.Buffer
	client = io.TeeReader(io.LimitReader(client, maxOpeningBytes), &seen)
	for piece := make([]byte, 2048); ; {
		if _, err := client.Read(piece); err != nil {
			return opening{}, err
		}
		start := seen.Bytes()
		if len(start) > 0 && start[0] == proxytls.HandshakeRecord {
			name, err := proxytls.ReadServerName(io.MultiReader(bytes.NewReader(bytes.Clone(start)), client))
			if errors.Is(err, proxytls.ErrNotTLS) {
				err = errNotHTTPOrTLS
			}
			return opening{Read: seen.Bytes(), TLS: true, ServerName: name}, err
		}
		end := bytes.IndexFunc(start, func(r rune) bool { return (r|0x20 < 'a' || r|0x20 > 'z') && r != '-' })
		switch {
		case end > 0 && end <= maxMethodLength && start[end] == ' ':
			return opening{Read: start}, nil
		case end >= 0 || len(start) > maxMethodLength:
			return opening{}, errNotHTTPOrTLS
		}
	}
}
