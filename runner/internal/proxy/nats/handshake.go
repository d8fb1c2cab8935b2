package nats

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// serverInfo is the part of a server's INFO that the client gets. It omits the addresses of
// the cluster's other servers, which the client would try to reach.
type serverInfo struct {
	ServerID     string `json:"server_id"`
	ServerName   string `json:"server_name,omitempty"`
	Version      string `json:"version"`
	Proto        int    `json:"proto"`
	Headers      bool   `json:"headers"`
	MaxPayload   int64  `json:"max_payload"`
	AuthRequired bool   `json:"auth_required,omitempty"`
	Nonce        string `json:"nonce,omitempty"`
	TLSRequired  bool   `json:"tls_required,omitempty"`
	TLSAvailable bool   `json:"tls_available,omitempty"`
}

// infoWait is how long a server may be silent before the proxy assumes handshake_first. It is
// well below the two seconds that such a server waits for the handshake.
const infoWait = 250 * time.Millisecond

// awaitInfo returns the INFO of a server that has just been dialed. A server with
// handshake_first sends it only inside TLS, which nothing but its silence shows.
func awaitInfo(c *service.Conn) (serverInfo, error) {
	first := make([]byte, 1)
	_ = c.Socket.SetReadDeadline(time.Now().Add(infoWait)) // the read reports any failure
	_, err := io.ReadFull(c.Socket, first)
	_ = c.Socket.SetReadDeadline(c.Timeout.Deadline())
	if err == nil {
		return readInfo(io.MultiReader(bytes.NewReader(first), c.Socket))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// An answer that is not TLS is the INFO of a server that was merely slow.
		if err = c.StartServerTLS(); errors.As(err, new(tls.RecordHeaderError)) {
			err = c.DialServer()
		}
	}
	if err != nil {
		return serverInfo{}, err
	}
	return readInfo(c.Outside)
}

// readInfo reads a server's INFO. The server then waits for its client, so nothing else is
// read.
func readInfo(server io.Reader) (info serverInfo, err error) {
	line, err := service.NewPipe(server, io.Discard, maxLine).ReadLine()
	if err != nil {
		return info, replyError(err)
	}
	if op, rest := cutOperation(line); op != "INFO" || json.Unmarshal(rest, &info) != nil {
		return info, errMalformed
	}
	return info, nil
}

// encode returns the INFO line that opens a client's connection.
func (i serverInfo) encode() []byte {
	text, _ := json.Marshal(i) // it has only strings and numbers
	return slices.Concat([]byte("INFO "), text, []byte("\r\n"))
}

// connectOptions is the part of a client's CONNECT that the server gets. Without "protocol"
// the server sends no further INFO.
type connectOptions struct {
	Verbose      bool   `json:"verbose"`
	Pedantic     bool   `json:"pedantic"`
	Headers      bool   `json:"headers"`
	NoResponders bool   `json:"no_responders"`
	Name         string `json:"name,omitempty"`
	Lang         string `json:"lang,omitempty"`
	Version      string `json:"version,omitempty"`
	credentials
}

type credentials struct {
	User      string `json:"user,omitempty"`
	Password  string `json:"pass,omitempty"`
	Token     string `json:"auth_token,omitempty"`
	JWT       string `json:"jwt,omitempty"`
	NKey      string `json:"nkey,omitempty"`
	Signature string `json:"sig,omitempty"`
}

// connect sends the server a client's CONNECT, with the proxy's login if it has one.
func (f *filter) connect(p service.Pipe, given []byte) error {
	o := connectOptions{Verbose: true}
	if json.Unmarshal(given, &o) != nil {
		return errNotNATS
	}
	if l := f.login; l != nil && l.User == "" {
		o.credentials = credentials{Token: l.Password}
	} else if l != nil {
		o.credentials = credentials{User: l.User, Password: l.Password}
	}
	text, _ := json.Marshal(o) // it has only strings and booleans
	p.WriteLine([]byte("CONNECT "), text)
	f.connected, f.verbose = true, o.Verbose
	return nil
}

// cutOperation returns a line's first word in upper case, and the rest.
func cutOperation(line []byte) (op string, rest []byte) {
	end := bytes.IndexAny(line, " \t")
	if end < 0 {
		end = len(line)
	}
	return string(bytes.ToUpper(line[:end])), line[end:]
}
