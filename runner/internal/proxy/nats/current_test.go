//go:build currentservers

package nats_test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestHandshakeFirstOfCurrentNATS(t *testing.T) {
	proxylab.SetUpNetwork(t)
	// The second lets a client that waits for INFO connect too.
	for _, setting := range []string{"true", "auto"} {
		server := dblab.StartNATS(t, dblab.NATSSetup{Token: true, TLS: true, HandshakeFirst: setting})
		checkHandshakeFirst(t, server.Port, server.Received)
	}
}
