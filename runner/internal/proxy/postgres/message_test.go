package postgres

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

func startup() *pgproto3.StartupMessage {
	return &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "app"}}
}

// framed puts the length in front of the body of a client's first message.
func framed(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(4+len(body))), body...)
}

type readWriter struct {
	io.Reader
	io.Writer
}

func newSession(server io.ReadWriter) *session {
	return &session{server: server, client: io.Discard, password: func() (string, error) { return "pw", nil }}
}

func TestMalformedOpeningsAreRefused(t *testing.T) {
	const version, cancel = "\x00\x03\x00\x00", "\x04\xd2\x16\x2e"
	for name, input := range map[string][]byte{
		"length below its own size": {0, 0, 0, 3},
		"too long":                  framed(version + "user\x00a\x00options\x00" + strings.Repeat("x", maxMessage) + "\x00\x00"),
		"no request code":           framed("abc"),
		"protocol 2":                framed("\x00\x02\x00\x00user\x00a\x00\x00"),
		"no terminator":             framed(version + "user\x00a\x00"),
		"empty parameter name":      framed(version + "user\x00a\x00\x00x\x00database\x00b\x00\x00"),
		"no user":                   framed(version + "database\x00a\x00\x00"),
		"long user":                 framed(version + "user\x00" + strings.Repeat("a", maxNameLength+1) + "\x00\x00"),
		"SSLRequest with a body":    framed("\x04\xd2\x16\x2fx"),
		"short cancel key":          framed(cancel + "pid."),
		"long cancel key":           framed(cancel + "pid." + strings.Repeat("k", maxSecretKey+1)),
	} {
		if got, err := readOpening(bytes.NewReader(input)); !errors.As(err, new(service.Refusal)) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

// The TLS handshake and the relay must find the bytes that follow on the socket.
func TestNothingIsReadAhead(t *testing.T) {
	client := bytes.NewBuffer(append(framed("\x04\xd2\x16\x2f"), "rest"...))
	if _, err := readOpening(client); err != nil || client.String() != "rest" {
		t.Errorf("%q is left of the client's bytes, %v", client, err)
	}
	server := bytes.NewBuffer(append(encode(&pgproto3.AuthenticationOk{}, &pgproto3.ReadyForQuery{TxStatus: 'I'}), "rest"...))
	if err := newSession(readWriter{server, io.Discard}).logIn(startup()); err != nil || server.String() != "rest" {
		t.Errorf("%q is left of the server's bytes, %v", server, err)
	}
}

// The server is sent the user and the database that the proxy checked.
func FuzzOpening(f *testing.F) {
	f.Add(framed("\x00\x03\x00\x09user\x00app\x00\x00"))
	f.Add(framed("\x00\x03\x00\x00user\x00a\x00database\x00\x00user\x00b\x00\x00"))
	f.Add(framed("\x04\xd2\x16\x2epid.key."))
	f.Add(append([]byte{'p'}, framed("pw\x00")...))
	f.Fuzz(func(t *testing.T, input []byte) {
		if opening, err := readOpening(bytes.NewReader(input)); err == nil {
			var sent bytes.Buffer
			lab.Check(t, send(&sent, opening))
			if again, err := readOpening(&sent); err != nil || !reflect.DeepEqual(again, opening) {
				t.Errorf("%+v became %+v, %v", opening, again, err)
			}
		}
		if given, err := askPassword(readWriter{bytes.NewReader(input), io.Discard}); err == nil && strings.Contains(given, "\x00") {
			t.Errorf("the password is %q", given)
		}
	})
}

// A role passes the check only if the server's result says so.
func FuzzSession(f *testing.F) {
	idle := &pgproto3.ReadyForQuery{TxStatus: 'I'}
	f.Add(encode(&pgproto3.NegotiateProtocolVersion{UnrecognizedOptions: []string{"a"}}, &pgproto3.AuthenticationMD5Password{}, &pgproto3.AuthenticationOk{},
		&pgproto3.ParameterStatus{Name: "server_version", Value: "14.2"}, &pgproto3.BackendKeyData{SecretKey: []byte("key.")}, idle,
		&pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, 1)}, &pgproto3.DataRow{Values: [][]byte{[]byte("reads")}}, idle))
	f.Add(encode(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{scramMechanism}},
		&pgproto3.AuthenticationSASLContinue{Data: []byte("r=a,s=YQ==,i=1")}, fatal(connectionFailure, "no")))
	f.Fuzz(func(t *testing.T, input []byte) {
		s := newSession(readWriter{bytes.NewReader(input), io.Discard})
		if s.logIn(startup()) != nil {
			return
		}
		if access, err := s.findWriteAccess(); access == "" && err == nil && !bytes.Contains(input, []byte("reads")) {
			t.Error("the role passed unchecked")
		}
	})
}

// mockSCRAM logs in to a server that sends the given challenge, in which NONCE is replaced by
// the client's, and final message. It returns what the server received, and the login's error.
func mockSCRAM(state *tls.ConnectionState, challenge, final string) (string, error) {
	near, far := net.Pipe()
	received := make(chan string)
	go func() {
		_, _ = readOpening(far)
		_ = send(far, &pgproto3.AuthenticationSASL{AuthMechanisms: []string{scramBoundMechanism, scramMechanism}})
		first, _ := readFrame(far, typedHeader, errMalformed)
		_, nonce, _ := strings.Cut(string(first), ",r=")
		_ = send(far, &pgproto3.AuthenticationSASLContinue{Data: []byte(strings.Replace(challenge, "NONCE", nonce, 1))})
		second, _ := readFrame(far, typedHeader, errMalformed)
		_ = send(far, &pgproto3.AuthenticationSASLFinal{Data: []byte(final)})
		far.Close()
		received <- string(first) + string(second)
	}()
	s := newSession(near)
	s.tlsState = state
	err := s.logIn(startup())
	near.Close()
	return <-received, err
}

func TestSCRAMServerMustProveItself(t *testing.T) {
	for _, c := range []struct {
		challenge, final string
		want             error
	}{
		{"r=NONCEx,s=YQ==,i=1", "v=YQ==", errNoProof},
		{"r=NONCEx,s=YQ==,i=1", "v=", errNoProof},
		{"r=NONCEx,s=YQ==,i=1", "e=", errNoProof},
		{"r=other,s=YQ==,i=1", "", errBadChallenge},
		{"r=NONCEx,s=YQ==,i=0", "", errBadChallenge},
		{"r=NONCEx,s=YQ==,i=2000000000", "", errBadChallenge},
		{"r=NONCEx,s=YQ==,i=+2000000000", "", errBadChallenge},
		{"r=NONCEx,s=YQ==,i=2000000000,i=1", "", errBadChallenge},
	} {
		if _, err := mockSCRAM(nil, c.challenge, c.final); !errors.Is(err, c.want) {
			t.Errorf("%s and %q: got %v", c.challenge, c.final, err)
		}
	}
}

func TestSCRAMBindsToTheCertificate(t *testing.T) {
	digest := sha256.Sum256([]byte("certificate"))
	for algorithm, binding := range map[x509.SignatureAlgorithm]string{
		x509.ECDSAWithSHA256: "p=tls-server-end-point,," + string(digest[:]),
		x509.PureEd25519:     "n,,",
	} {
		state := &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Raw: []byte("certificate"), SignatureAlgorithm: algorithm}}}
		sent, _ := mockSCRAM(state, "r=NONCEx,s=YQ==,i=1", "v=")
		if !strings.Contains(sent, "c="+base64.StdEncoding.EncodeToString([]byte(binding))+",") || strings.Contains(sent, "-PLUS") != (binding != "n,,") {
			t.Errorf("with %s the server got %q", algorithm, sent)
		}
	}
}
