package postgres

import (
	"cmp"
	"encoding/binary"
	"io"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// maxNameLength is the length at which a server truncates a name.
const maxNameLength = 63

const errNotPostgres = service.Refusal(`the rule allows only postgres; protocol = "tcp" allows anything`)

// readOpening reads a client's first message, or the one after it has negotiated encryption:
// a StartupMessage, CancelRequest, SSLRequest or GSSEncRequest.
func readOpening(client io.Reader) (pgproto3.FrontendMessage, error) {
	frame, err := readFrame(client, startupHeader, errNotPostgres)
	if err != nil {
		return nil, err
	}
	body := frame[startupHeader:]
	// Each Decode checks the request code that starts the body.
	candidates := []pgproto3.FrontendMessage{new(pgproto3.CancelRequest)}
	if len(body) == 4 {
		candidates = []pgproto3.FrontendMessage{new(pgproto3.SSLRequest), new(pgproto3.GSSEncRequest)}
	}
	for _, message := range candidates {
		if message.Decode(body) == nil {
			return message, nil
		}
	}
	return decodeStartup(body)
}

// decodeStartup keeps the last value of a repeated parameter. The proxy encodes the message
// again, with each parameter once, so the server gets the user and database that were checked.
func decodeStartup(body []byte) (pgproto3.FrontendMessage, error) {
	if len(body) < 4 || binary.BigEndian.Uint16(body) != 3 {
		return nil, errNotPostgres
	}
	// pgproto3 accepts only the minor versions that it knows. All of them share this format,
	// and it is for the server to negotiate one that it does not support.
	version := binary.BigEndian.Uint32(body)
	binary.BigEndian.PutUint32(body, pgproto3.ProtocolVersion30)
	var startup pgproto3.StartupMessage
	if startup.Decode(body) != nil {
		return nil, errNotPostgres
	}
	startup.ProtocolVersion = version
	// A server takes an empty name as the end of the list, and pgproto3 does not.
	if _, empty := startup.Parameters[""]; empty {
		return nil, errNotPostgres
	}
	if user := userOf(&startup); user == "" || len(user) > maxNameLength {
		return nil, service.Refuse("a postgres user name must have 1 to %d bytes", maxNameLength)
	}
	return &startup, nil
}

func userOf(startup *pgproto3.StartupMessage) string { return startup.Parameters["user"] }

func databaseOf(startup *pgproto3.StartupMessage) string {
	return cmp.Or(startup.Parameters["database"], userOf(startup))
}

// askPassword asks a client for its own password.
func askPassword(client io.ReadWriter) (string, error) {
	if err := send(client, &pgproto3.AuthenticationCleartextPassword{}); err != nil {
		return "", err
	}
	frame, err := readFrame(client, typedHeader, errNotPostgres)
	if err != nil {
		return "", err
	}
	var message pgproto3.PasswordMessage
	// Decode ignores whatever follows the first NUL.
	if body := frame[typedHeader:]; frame[0] != 'p' || message.Decode(body) != nil || len(message.Password) != len(body)-1 {
		return "", errNotPostgres
	}
	return message.Password, nil
}
