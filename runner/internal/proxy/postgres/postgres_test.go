package postgres

import (
	"bytes"
	"io"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func startup() Startup {
	return Startup{User: "app", version: 3 << 16, settings: map[string]string{"user": "app"}}
}

func step(code uint32, data string) []byte {
	return message{authentication, append(number(code), data...)}.encode()
}

// The server is sent the user and the database that the proxy has judged.
func FuzzOpening(f *testing.F) {
	f.Add(startup().encode())
	f.Add(sized(append(number(3<<16), "user\x00a\x00database\x00\x00user\x00b\x00\x00"...)))
	f.Add(Key("pid.key.").Cancel())
	f.Fuzz(func(t *testing.T, input []byte) {
		opening, _ := ReadOpening(bytes.NewReader(input))
		if s, ok := opening.(Startup); ok {
			if again, err := ReadOpening(bytes.NewReader(s.encode())); err != nil || !reflect.DeepEqual(again, opening) {
				t.Errorf("%+v became %+v, %v", s, again, err)
			}
		}
		if given, err := AskPassword(peer{bytes.NewReader(input), io.Discard}); err == nil && strings.Contains(given, "\x00") {
			t.Errorf("the password is %q", given)
		}
	})
}

type peer struct {
	io.Reader
	io.Writer
}

func session(server io.ReadWriter) *Session {
	return &Session{Server: server, Client: io.Discard, Password: func() (string, error) { return "pw", nil }}
}

// A role passes only if the server says so.
func FuzzSession(f *testing.F) {
	idle := message{ready, []byte("I")}.encode()
	f.Add(slices.Concat(step(authMD5, "salt"), step(authOK, ""), message{parameterStatus, []byte("server_version\x0014.2\x00")}.encode(),
		message{backendKey, []byte("pid.key.")}.encode(), idle, message{dataRow, []byte("\x00\x01\x00\x00\x00\x05reads")}.encode(), idle))
	f.Add(slices.Concat(step(authSASL, "SCRAM-SHA-256\x00\x00"), step(authSASLContinue, "r=a,s=YQ==,i=1"), Fatal(ConnectionFailure, "no")))
	f.Fuzz(func(t *testing.T, input []byte) {
		s := session(peer{bytes.NewReader(input), io.Discard})
		if s.Login(startup()) != nil {
			return
		}
		if way, err := s.Writes(); way == "" && err == nil && !bytes.Contains(input, []byte("reads")) {
			t.Error("the role passed unchecked")
		}
	})
}

func TestSCRAMServerMustProveItself(t *testing.T) {
	for challenge, want := range map[string]string{
		"r=NONCEx,s=YQ==,i=1":          "did not prove",
		"r=other,s=YQ==,i=1":           "malformed",
		"r=NONCEx,s=YQ==,i=2000000000": "too much work",
	} {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_, _ = ReadOpening(far)
			_, _ = far.Write(step(authSASL, "SCRAM-SHA-256\x00\x00"))
			first, _ := readMessage(far, errGarbled)
			_, nonce, _ := strings.Cut(string(first.body), ",r=")
			_, _ = far.Write(step(authSASLContinue, strings.Replace(challenge, "NONCE", nonce, 1)))
			_, _ = readMessage(far, errGarbled)
			_, _ = far.Write(step(authSASLFinal, "v=YQ=="))
		}()
		if err := session(near).Login(startup()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", challenge, err)
		}
		near.Close()
	}
}
