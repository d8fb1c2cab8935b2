package postgres

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

const (
	scramMechanism      = "SCRAM-SHA-256"
	scramBoundMechanism = scramMechanism + "-PLUS"
	// maxIterations bounds the work that a server can demand. Its default is 4096.
	maxIterations = 1 << 20
)

// The library's errors quote the server, so these replace them.
const (
	errBadChallenge = service.ProtocolError("the server's SCRAM challenge is malformed, or asks for too much work")
	errNoProof      = service.ProtocolError("the server did not prove that it knows the password")
)

// scram authenticates with SCRAM (RFC 5802), in which the server too must prove that it
// knows the password.
func (s *session) scram(password string, offered []string) error {
	// PostgreSQL takes the user name from the startup message.
	client, err := scram.SHA256.NewClientUnprepped("", saslPrep(password), "")
	if err != nil {
		return err
	}
	// The server's scram_iterations may be as low as 1. The library's default minimum is 4096.
	client = client.WithMinIterations(1)
	mechanism, conversation := scramMechanism, client.NewConversation()
	if s.tlsState != nil && slices.Contains(offered, scramBoundMechanism) {
		// RFC 5929 defines no binding for some signature algorithms, such as Ed25519.
		if binding, err := scram.NewTLSServerEndpointBinding(s.tlsState); err == nil {
			mechanism, conversation = scramBoundMechanism, client.NewConversationWithChannelBinding(binding)
		}
	}
	if !slices.Contains(offered, mechanism) {
		return service.ProtocolError("the server does not offer " + scramMechanism)
	}

	first, err := conversation.Step("")
	if err == nil {
		err = send(s.server, &pgproto3.SASLInitialResponse{AuthMechanism: mechanism, Data: []byte(first)})
	}
	if err != nil {
		return err
	}
	challenge, err := expect[*pgproto3.AuthenticationSASLContinue](s)
	if err != nil {
		return err
	}
	if !iterationsAreBounded(string(challenge.Data)) {
		return errBadChallenge
	}
	proof, err := conversation.Step(string(challenge.Data))
	if err != nil {
		return errBadChallenge
	}
	if err := send(s.server, &pgproto3.SASLResponse{Data: []byte(proof)}); err != nil {
		return err
	}
	final, err := expect[*pgproto3.AuthenticationSASLFinal](s)
	if err != nil {
		return err
	}
	if _, err := conversation.Step(string(final.Data)); err != nil || !conversation.Valid() {
		return errNoProof
	}
	return nil
}

// iterationsAreBounded checks the third field of "r=NONCE,s=SALT,i=COUNT", on which the
// library sets no upper limit.
func iterationsAreBounded(challenge string) bool {
	fields := strings.Split(challenge, ",")
	if len(fields) != 3 {
		return false
	}
	count, ok := service.ParseSize([]byte(strings.TrimPrefix(fields[2], "i=")))
	return ok && count <= maxIterations
}
