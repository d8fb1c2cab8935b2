package nats

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"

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
