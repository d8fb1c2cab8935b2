// Package redis is the egress proxy's handler for the protocol "redis". It logs in with the
// rule's secret, forwards data commands, and refuses all others. It buffers one line and a
// few arguments at a time, whatever the size of a value.
package redis

import (
	"io"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/proxy/handler"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// Serve is a [handler.Func].
func Serve(conn *handler.Conn) {
	c := service.NewConn(conn)
	clientTLS, err := c.DetectClientTLS()
	if err != nil {
		return
	}
	if err = open(c, clientTLS); err == nil {
		f := &filter{loggedIn: c.Credential != nil, readOnly: c.DryRun, report: c.Report, replies: service.NewReplyQueue()}
		err = c.RelayFiltered(f.copyRequests, f.copyReplies)
	}
	c.Finish(err, func(text string) []byte { return []byte(errorReply(err, text) + "\r\n") })
}

// open connects and logs in. It uses TLS if the secret needs it. If no secret's URL decides
// that, it also uses TLS if the client does.
func open(c *service.Conn, clientTLS bool) error {
	err := c.Open()
	if err == nil && (c.CredentialNeedsTLS() || clientTLS && (c.Credential == nil || c.Credential.Host == "")) {
		err = c.StartServerTLS()
	}
	if err != nil || c.Credential == nil {
		return err
	}
	c.RecordSecretUse()
	return logIn(c.Outside, c.Credential.Login)
}

// logIn logs in to a server, and selects the login's database.
func logIn(server io.ReadWriter, login service.Login) error {
	r := &request{Pipe: service.NewPipe(server, server, maxArgument)}
	var commands [][][]byte
	if login.User != "" {
		commands = append(commands, [][]byte{[]byte("AUTH"), []byte(login.User), []byte(login.Password)})
	} else if login.Password != "" {
		commands = append(commands, [][]byte{[]byte("AUTH"), []byte(login.Password)})
	}
	if login.Database != "" {
		commands = append(commands, [][]byte{[]byte("SELECT"), []byte(login.Database)})
	}
	for _, r.args = range commands {
		if err := r.finish(true); err != nil {
			return err
		}
		// Only an error's code is quoted: its text may contain part of the password.
		line, err := r.ReadLine()
		switch code, _, _ := strings.Cut(string(line), " "); {
		case err != nil:
			return err
		case slices.Contains([]string{"-WRONGPASS", "-NOAUTH", "-NOPERM", "-DENIED", "-ERR"}, code):
			return service.ProtocolError("the server answered the secret's " + string(r.args[0]) + " with " + code[1:])
		case code != "+OK":
			return errMalformed
		}
	}
	return nil
}
