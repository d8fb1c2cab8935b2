//go:build currentservers

package postgres_test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

func TestDirectTLSOfCurrentPostgres(t *testing.T) {
	proxylab.SetUpNetwork(t)
	p := postgresServer{dblab.StartPostgres(t, proxylab.Public)}
	const direct = " sslmode=require sslnegotiation=direct"
	for _, parameters := range []string{"", "?sslnegotiation=direct", "?sslmode=verify-full&sslnegotiation=direct"} {
		r := p.as("by_tls", proxylab.ServiceHost, parameters).Start(t)
		for _, client := range []string{"", direct} {
			proxylab.Equal(t, proxylab.Output(psql(r, "user=by_tls"+client, postgresOverTLS)), "t")
		}
	}
	own := proxylab.ServiceCase{Protocol: policy.Postgres, Host: proxylab.ServiceHost, Port: p.Port}.Start(t)
	proxylab.Equal(t, proxylab.Output(psql(own, "user=by_tls password='"+dblab.Password+"'"+direct, postgresOverTLS)), "t")
}
