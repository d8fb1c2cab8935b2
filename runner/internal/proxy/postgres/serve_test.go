package postgres_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

// psql prepares the real client, which connects through the proxy with the given keywords.
func psql(r proxylab.Service, keywords, sql string) *exec.Cmd {
	return exec.Command(dblab.PostgresProgram(r.T, "psql"), "-XqAtw", "-c", sql,
		fmt.Sprintf("host=127.0.0.1 port=%d dbname=shop sslmode=disable %s", r.Listen(), keywords))
}

const postgresOverTLS = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

type postgresServer struct{ *dblab.Postgres }

// as returns a case whose secret is a role's URL, with more parameters.
func (p postgresServer) as(role, host, parameters string) proxylab.ServiceCase {
	return proxylab.ServiceCase{Protocol: policy.Postgres, Host: host, Port: p.Port, Secret: p.URL(role, host) + parameters}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	proxylab.SetUpNetwork(t)
	p := postgresServer{dblab.StartPostgres(t, proxylab.Public)}
	t.Run("logins", p.logins)
	t.Run("TLS", p.secured)
	t.Run("a_client_with_direct_TLS", p.directClient)
	t.Run("without_a_secret", p.withoutSecret)
	t.Run("capabilities", p.capabilities)
	t.Run("roles_that_write", p.rolesThatWrite)
	t.Run("roles_that_read", p.rolesThatRead)
	t.Run("hostile_session_settings", p.hostileSettings)
	t.Run("writes_that_pass_the_check", p.unchecked)
	t.Run("cancel", p.cancel)
	t.Run("budgets", p.budgets)
}

func (p postgresServer) logins(t *testing.T) {
	for _, role := range []string{"reader", "by_md5", "by_password"} {
		r := p.as(role, "localhost", "").Start(t)
		proxylab.Equal(t, proxylab.Output(psql(r, "user="+role, "SELECT current_user")), role)
		r.Expect("used URL in connect localhost")
	}
	r := p.as("reader", "localhost", "").Start(t)
	proxylab.Contains(t, proxylab.Output(psql(r, "user=admin", "SELECT 1")), `sbxc: denied: no secret logs in as "admin" to the database "shop"; connect with $URL`)
	proxylab.Contains(t, proxylab.Output(psql(r, "user=reader dbname=postgres", "SELECT 1")), `no secret logs in as "reader" to the database "postgres"`)
	// A client of protocol 3.9 gets the server's NegotiateProtocolVersion.
	proxylab.Contains(t, r.Send(strings.Replace(proxylab.PostgresStartup, "\x03\x00\x00", "\x03\x00\x09", 1))[:5], "v\x00\x00\x00")

	c := p.as("reader", "localhost", "")
	c.Secret = strings.Replace(c.Secret, "%20", "", 1)
	proxylab.Contains(t, c.Start(t).Send(proxylab.PostgresStartup), "C28P01", `password authentication failed for user "reader"`)

	for escaped, password := range map[string]string{
		"%EF%AC%81n%C2%A0e%CC%81": `U&'\FB01n\00A0e\0301'`,
		"%EF%AC%81%F0%9F%94%91":   `U&'\FB01\+01F511'`,
		// The server's SASLprep differs from the library's for these.
		"a%E2%80%8Bb":                      `U&'a\200Bb'`,
		"a%F0%9F%84%B0":                    `U&'a\+01F130'`,
		"%C2%AD":                           `U&'\00AD'`,
		"a" + strings.Repeat("%CC%81", 40): `U&'a` + strings.Repeat(`\0301`, 40) + `'`,
		// The server removes these characters.
		"a%C2%ADb":    `U&'a\00ADb'`,
		"a%E1%A0%86b": `U&'a\1806b'`,
	} {
		p.Admin("DROP ROLE IF EXISTS accented; CREATE ROLE accented LOGIN PASSWORD " + password)
		c.Secret = strings.Replace(p.URL("accented", "localhost"), dblab.Escaped, escaped, 1)
		proxylab.Equal(t, proxylab.Output(psql(c.Start(t), "user=accented", "SELECT 1")), "1")
	}
}

func (p postgresServer) secured(t *testing.T) {
	r := p.as("by_tls", proxylab.ServiceHost, "").Start(t)
	proxylab.Equal(t, proxylab.Output(psql(r, "user=by_tls", postgresOverTLS)), "t")
	proxylab.Equal(t, proxylab.Output(psql(r, "user=by_tls sslmode=require", "SELECT length(repeat('x', 9)), repeat('x', 1000000)")), "9|"+strings.Repeat("x", 1000000))
	if r.Close(); r.Count("failed") > 0 {
		t.Errorf("an ordinary session was reported: %q", r.Events())
	}
	proxylab.Equal(t, proxylab.Output(psql(p.as("reader", "localhost", "").Start(t), "user=reader", postgresOverTLS)), "f")
	proxylab.Equal(t, proxylab.Output(psql(p.as("reader", "localhost", "?sslmode=require").Start(t), "user=reader", postgresOverTLS)), "t")

	untrusted := p.as("reader", proxylab.ServiceHost, "?sslmode=require")
	untrusted.Adjust = func(c *proxy.Config) { c.Roots = nil }
	for cause, c := range map[string]proxylab.ServiceCase{
		"give the run its root certificate":    untrusted,
		"not db.example.net":                   p.as("reader", "db.example.net", ""),
		"is sent only over TLS or to loopback": p.as("reader", proxylab.ServiceHost, "?sslmode=disable"),
	} {
		r := c.Start(t)
		if proxylab.Contains(t, r.Send(proxylab.PostgresStartup), cause); r.Count("used") > 0 {
			t.Errorf("the secret was sent, though %s", cause)
		}
	}
}

func (p postgresServer) directClient(t *testing.T) {
	r := p.as("reader", "localhost", "").Start(t)
	config := r.TLSConfig("localhost")
	config.NextProtos = []string{"postgresql"}
	conn := tls.Client(r.Open(), config)
	fmt.Fprint(conn, proxylab.PostgresStartup, "X\x00\x00\x00\x04")
	got, _ := io.ReadAll(conn)
	proxylab.Contains(t, string(got), "server_version")
	proxylab.Equal(t, conn.ConnectionState().NegotiatedProtocol, "postgresql")
}

func (p postgresServer) withoutSecret(t *testing.T) {
	r := proxylab.ServiceCase{Protocol: policy.Postgres, Host: proxylab.ServiceHost, Port: p.Port}.Start(t)
	own := " password='" + dblab.Password + "'"
	proxylab.Equal(t, proxylab.Output(psql(r, "user=reader"+own, postgresOverTLS)), "f")
	proxylab.Equal(t, proxylab.Output(psql(r, "user=reader sslmode=require"+own, postgresOverTLS)), "t")
	proxylab.Contains(t, proxylab.Output(psql(r, "user=reader", "SELECT 1")), "no password supplied")
	proxylab.Contains(t, proxylab.Output(psql(r, "user=writer"+own, "SELECT 1")), `"writer" has INSERT on table public.orders`)
}

func (p postgresServer) capabilities(t *testing.T) {
	const insert = "BEGIN; INSERT INTO orders (item) VALUES ('jam') RETURNING item; ROLLBACK"
	proxylab.Contains(t, proxylab.Output(psql(p.as("reader", "localhost", "").Start(t), "user=reader", insert)), "permission denied for table orders")
	c := p.as("writer", "localhost", "")
	r := c.Start(t)
	// With prefer, libpq would try again after an error in the login.
	proxylab.Contains(t, proxylab.Output(psql(r, "user=writer sslmode=prefer", insert)), `FATAL:  sbxc: denied: database_read needs a role that only reads, and "writer" has`)
	if r.Count("deny connect localhost") != 1 {
		t.Errorf("want one denial: %q", r.Events())
	}
	c.Capability = "database_write"
	proxylab.Equal(t, proxylab.Output(psql(c.Start(t), "user=writer", insert)), "jam")
	c.Adjust = proxylab.DryRun
	proxylab.Contains(t, proxylab.Output(psql(c.Start(t), "user=writer", insert)), "a dry run needs a role that only reads")
	c.Secret = p.URL("reader", "localhost")
	proxylab.Equal(t, proxylab.Output(psql(c.Start(t), "user=reader", "SELECT item FROM orders")), "tea")
}

func (p postgresServer) cancel(t *testing.T) {
	for _, host := range []string{"localhost", proxylab.ServiceHost} {
		r := p.as("reader", host, "").Start(t)
		var stderr strings.Builder
		client := psql(r, "user=reader", "SELECT pg_sleep(60)")
		client.Stderr = &stderr
		lab.Check(t, client.Start())
		proxylab.Eventually(func() bool {
			return p.Admin("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
		})
		lab.Check(t, client.Process.Signal(os.Interrupt))
		_ = client.Wait() // it fails, as it should
		proxylab.Contains(t, stderr.String(), "canceling statement due to user request")

		proxylab.Equal(t, r.Send("\x00\x00\x00\x10\x04\xd2\x16\x2epid.key."), "")
		r.Expect("the cancel request matches no open session of this sandbox")
	}
}

func (p postgresServer) budgets(t *testing.T) {
	for _, host := range []string{"localhost", proxylab.ServiceHost} {
		c := p.as("reader", host, "")
		c.Blocks = "quota {\ndownload = \"100KB\"\n}"
		r := c.Start(t)
		proxylab.Equal(t, proxylab.Output(psql(r, "user=reader", "SELECT length(repeat('x', 200000))")), "200000")
		if got := proxylab.Output(psql(r, "user=reader", "SELECT repeat('x', 200000)")); strings.Contains(got, "xxx") {
			t.Error("the result exceeded the quota")
		}
		r.Expect("reached download")
	}
}

func TestPostgresServersThatMisbehaveInTheLogin(t *testing.T) {
	message := func(kind, body string) string { return fmt.Sprintf("%s\x00\x00\x00%c%s", kind, 4+len(body), body) }
	accepted, ready := message("R", "\x00\x00\x00\x00"), message("Z", "I")
	for cause, script := range map[string]string{
		"bad *******************":     message("R", "\x00\x00\x00\x03") + message("E", "Mbad "+dblab.Password+"\x00\x00"),
		"skipped a step of the login": message("R", "\x00\x00\x00\x0aSCRAM-SHA-256\x00\x00") + accepted + ready,
		"other than SCRAM, md5 or":    message("R", "\x00\x00\x00\x07"),
		"requires an authentication":  message("R", "\x00\x00\x00\x09"),
		"reply is not valid":          "R\x00\x01\x00\x01",
		`check of role "reader"`:      accepted + ready + ready,
		"not valid postgres":          accepted + strings.Repeat(message("N", "\x00"), 1000),
	} {
		port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
			fmt.Fprint(conn, script)
			_, _ = io.Copy(io.Discard, conn)
		})
		proxylab.Contains(t, postgresServer{&dblab.Postgres{Port: port}}.as("reader", "localhost", "").Start(t).Send(proxylab.PostgresStartup), cause)
	}
}

func TestDirectTLSToTheServerNeedsALPN(t *testing.T) {
	for want, protocols := range map[string][]string{"got the startup message": {"postgresql"}, "not for the protocol postgresql": nil} {
		port := proxylab.ServeTCP(t, func(conn *net.TCPConn) {
			secured := tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{netlab.ServerIdentity().Certificate}, NextProtos: protocols})
			if _, err := io.ReadFull(secured, make([]byte, len(proxylab.PostgresStartup))); err == nil {
				fmt.Fprint(secured, "E\x00\x00\x00\x1eMgot the startup message\x00\x00")
			}
		})
		r := postgresServer{&dblab.Postgres{Port: port}}.as("reader", "localhost", "?sslnegotiation=direct").Start(t)
		proxylab.Contains(t, r.Send(proxylab.PostgresStartup), want)
	}
}
