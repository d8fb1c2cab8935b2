package proxy

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/policy"
)

// psql prepares the real client, which connects through the proxy with the given keywords.
func (r serviceRig) psql(keywords, sql string) *exec.Cmd {
	return exec.Command(dblab.PostgresProgram(r.t, "psql"), "-XqAtw", "-c", sql,
		fmt.Sprintf("host=127.0.0.1 port=%d dbname=shop sslmode=disable %s", r.door(), keywords))
}

const postgresOverTLS = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

type postgresServer struct{ *dblab.Postgres }

// as returns a case whose secret is a role's URL, with more parameters.
func (p postgresServer) as(role, host, parameters string) serviceCase {
	return serviceCase{protocol: policy.Postgres, host: host, port: p.Port, secret: p.URL(role, host) + parameters}
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	ownNetwork(t)
	p := postgresServer{dblab.StartPostgres(t, public)}
	t.Run("logins", p.logins)
	t.Run("TLS", p.secured)
	t.Run("without_a_secret", p.withoutSecret)
	t.Run("capabilities", p.capabilities)
	t.Run("roles_that_write", p.rolesThatWrite)
	t.Run("roles_that_read", p.rolesThatRead)
	t.Run("roles_in_disguise", p.rolesInDisguise)
	t.Run("what_no_check_stops", p.unchecked)
	t.Run("cancel", p.cancel)
	t.Run("budgets", p.budgets)
}

func (p postgresServer) logins(t *testing.T) {
	for _, role := range []string{"reader", "by_md5", "by_password"} {
		r := p.as(role, "localhost", "").start(t)
		same(t, output(r.psql("user="+role, "SELECT current_user")), role)
		r.expect("used URL in connect localhost")
	}
	r := p.as("reader", "localhost", "").start(t)
	holds(t, output(r.psql("user=admin", "SELECT 1")), `sbxc: denied: no secret logs in as "admin" to the database "shop"; connect with $URL`)
	holds(t, output(r.psql("user=reader dbname=postgres", "SELECT 1")), `no secret logs in as "reader" to the database "postgres"`)
	// A client of protocol 3.9 hears which one the server has.
	holds(t, r.say(strings.Replace(postgresStartup, "\x03\x00\x00", "\x03\x00\x09", 1))[:5], "v\x00\x00\x00")

	c := p.as("reader", "localhost", "")
	c.secret = strings.Replace(c.secret, "%20", "", 1)
	holds(t, c.start(t).say(postgresStartup), "C28P01", `password authentication failed for user "reader"`)

	for escaped, password := range map[string]string{"%EF%AC%81n%C2%A0e%CC%81": `U&'\FB01n\00A0e\0301'`, "%EF%AC%81%F0%9F%94%91": `U&'\FB01\+01F511'`} {
		p.Admin("DROP ROLE IF EXISTS accented; CREATE ROLE accented LOGIN PASSWORD " + password)
		c.secret = strings.Replace(p.URL("accented", "localhost"), dblab.Escaped, escaped, 1)
		same(t, output(c.start(t).psql("user=accented", "SELECT 1")), "1")
	}
}

func (p postgresServer) secured(t *testing.T) {
	r := p.as("by_tls", serviceHost, "").start(t)
	same(t, output(r.psql("user=by_tls", postgresOverTLS)), "t")
	same(t, output(r.psql("user=by_tls sslmode=require", "SELECT length(repeat('x', 9)), repeat('x', 1000000)")), "9|"+strings.Repeat("x", 1000000))
	if r.Close(); r.count("failed") > 0 {
		t.Errorf("an ordinary session was reported: %q", r.events)
	}
	same(t, output(p.as("reader", "localhost", "").start(t).psql("user=reader", postgresOverTLS)), "f")
	same(t, output(p.as("reader", "localhost", "?sslmode=require").start(t).psql("user=reader", postgresOverTLS)), "t")

	untrusted := p.as("reader", serviceHost, "?sslmode=require")
	untrusted.adjust = func(c *Config) { c.Roots = nil }
	for cause, c := range map[string]serviceCase{
		"--ca adds a root":                  untrusted,
		"not db.example.net":                p.as("reader", "db.example.net", ""),
		"goes only over TLS or to loopback": p.as("reader", serviceHost, "?sslmode=disable"),
	} {
		r := c.start(t)
		if holds(t, r.say(postgresStartup), cause); r.count("used") > 0 {
			t.Errorf("the secret was sent, though %s", cause)
		}
	}
}

func (p postgresServer) withoutSecret(t *testing.T) {
	r := serviceCase{protocol: policy.Postgres, host: serviceHost, port: p.Port}.start(t)
	own := " password='" + dblab.Password + "'"
	same(t, output(r.psql("user=reader"+own, postgresOverTLS)), "f")
	same(t, output(r.psql("user=reader sslmode=require"+own, postgresOverTLS)), "t")
	holds(t, output(r.psql("user=reader", "SELECT 1")), "no password supplied")
	holds(t, output(r.psql("user=writer"+own, "SELECT 1")), `"writer" has INSERT on table public.orders`)
}

func (p postgresServer) capabilities(t *testing.T) {
	const insert = "BEGIN; INSERT INTO orders (item) VALUES ('jam') RETURNING item; ROLLBACK"
	holds(t, output(p.as("reader", "localhost", "").start(t).psql("user=reader", insert)), "permission denied for table orders")
	c := p.as("writer", "localhost", "")
	r := c.start(t)
	// With prefer, libpq would try again after an error in the login.
	holds(t, output(r.psql("user=writer sslmode=prefer", insert)), `FATAL:  sbxc: denied: database_read needs a role that only reads, and "writer" has`)
	if r.count("deny connect localhost") != 1 {
		t.Errorf("want one denial: %q", r.events)
	}
	c.capability = "database_write"
	same(t, output(c.start(t).psql("user=writer", insert)), "jam")
	c.adjust = dryRun
	holds(t, output(c.start(t).psql("user=writer", insert)), "a dry run needs a role that only reads")
	c.secret = p.URL("reader", "localhost")
	same(t, output(c.start(t).psql("user=reader", "SELECT item FROM orders")), "tea")
}

func (p postgresServer) cancel(t *testing.T) {
	for _, host := range []string{"localhost", serviceHost} {
		r := p.as("reader", host, "").start(t)
		var said strings.Builder
		client := r.psql("user=reader", "SELECT pg_sleep(60)")
		client.Stderr = &said
		check(t, client.Start())
		eventually(func() bool {
			return p.Admin("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
		})
		check(t, client.Process.Signal(os.Interrupt))
		_ = client.Wait() // it fails, as it should
		holds(t, said.String(), "canceling statement due to user request")

		same(t, r.say("\x00\x00\x00\x10\x04\xd2\x16\x2epid.key."), "")
		r.expect("the cancel request is for no open session of this sandbox")
	}
}

func (p postgresServer) budgets(t *testing.T) {
	for _, host := range []string{"localhost", serviceHost} {
		c := p.as("reader", host, "")
		c.blocks = "quota {\ndownload = \"100KB\"\n}"
		r := c.start(t)
		same(t, output(r.psql("user=reader", "SELECT length(repeat('x', 200000))")), "200000")
		if got := output(r.psql("user=reader", "SELECT repeat('x', 200000)")); strings.Contains(got, "xxx") {
			t.Error("the answer passed the budget")
		}
		r.expect("reached download")
	}
}

func TestPostgresServersThatMisbehaveInTheLogin(t *testing.T) {
	message := func(kind, body string) string { return fmt.Sprintf("%s\x00\x00\x00%c%s", kind, 4+len(body), body) }
	accepted, ready := message("R", "\x00\x00\x00\x00"), message("Z", "I")
	for cause, script := range map[string]string{
		"bad *******************":     message("R", "\x00\x00\x00\x03") + message("E", "Mbad "+dblab.Password+"\x00\x00"),
		"skipped a step of the login": message("R", "\x00\x00\x00\x0aSCRAM-SHA-256\x00\x00") + accepted + ready,
		"not SCRAM, md5 or a":         message("R", "\x00\x00\x00\x07"),
		`check of role "reader"`:      accepted + ready + ready,
		"does not speak postgres":     accepted + strings.Repeat(message("N", "\x00"), 1000),
	} {
		port := serveRaw(t, func(conn *net.TCPConn) {
			fmt.Fprint(conn, script)
			_, _ = io.Copy(io.Discard, conn)
		})
		holds(t, postgresServer{&dblab.Postgres{Port: port}}.as("reader", "localhost", "").start(t).say(postgresStartup), cause)
	}
}
