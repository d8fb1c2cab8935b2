package test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"slices"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// serviceRun is a run whose one rule grants a server on loopback, with the secret URL.
type serviceRun struct {
	capability, protocol, host string
	port                       uint16
	url, attributes            string
	flags                      []string
}

// searchForPassword prints all that the workload can read about its own processes.
const searchForPassword = `; env >&2; cat /proc/*/environ /proc/*/cmdline >&2 || true`

func (s serviceRun) body() string {
	return fmt.Sprintf(`capabilities = ["spawn_process", "file_read", %q]
		paths { execute = ["./"] }
		egress "service" {
			hosts    = [%q]
			ports    = [%d]
			protocol = %q
			private  = true
			%s
		}
		secret "URL" {
			env    = "URL"
			egress = ["service"]
		}`, s.capability, s.host, s.port, s.protocol, s.attributes)
}

func (s serviceRun) shell(b *lab.Box, script string) lab.Outcome {
	b.T.Helper()
	flags := append([]string{"--resolve", "db.example.com=127.0.0.1", "--ca", netlab.RootFile(b)}, s.flags...)
	cmd := b.Sandboxed(s.body(), flags, "sh", "-c", script)
	cmd.Env = append(cmd.Env, "URL="+s.url)
	return b.Finish(cmd).Hides(dblab.Password[:7])
}

func TestPostgresInASandbox(t *testing.T) {
	server := dblab.StartPostgres(t)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := serviceRun{capability: "database_read", protocol: "postgres", host: "localhost", port: server.Port, url: server.URL("reader", "127.0.0.1")}
		run.shell(b, `psql "$URL" -Atc 'SELECT item FROM orders'`).Prints("tea\n").Quiet()
		run.shell(b, "true"+searchForPassword).Says("URL=postgresql://reader:sbxc-placeholder-")

		run.host, run.url = "db.example.com", server.URL("by_tls", "db.example.com")+"?sslmode=verify-full"
		run.shell(b, `psql "$URL" -Atc 'SELECT current_user'`).Prints("by_tls\n").Quiet()
		run.shell(b, `psql "${URL%disable}verify-full&sslrootcert=$SSL_CERT_FILE" -Atc 'SELECT 1'`).Prints("1\n")

		const insert = `psql "$URL" -qAtc "BEGIN; INSERT INTO orders (item) VALUES ('jam') RETURNING item; ROLLBACK"`
		const why = `database_read needs a role that only reads, and "writer" has INSERT on table public.orders`
		run.url = server.URL("writer", "db.example.com")
		run.shell(b, insert).Fails().Says("FATAL:  sbxc: denied: " + why).Says(fmt.Sprintf("sbxc: denied: connect db.example.com:%d (%s)", server.Port, why))
		run.capability = "database_write"
		run.shell(b, insert).Prints("jam\n")

		run.url = server.URL("writer", "elsewhere.example.com")
		run.shell(b, "true").Exits(125).Says(`egress "service" does not grant the host and port of its URL`)
	})
}

func TestRedisInASandbox(t *testing.T) {
	server := dblab.StartRedis(t)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		key := filepath.Base(b.Base)
		run := serviceRun{capability: "cache_access", protocol: "redis", host: "db.example.com", port: server.TLSPort,
			url: fmt.Sprintf("rediss://app:%s@db.example.com:%d", dblab.Escaped, server.TLSPort)}
		run.shell(b, `redis-cli -u "$URL" SET `+key+` kept; redis-cli -u "$URL" FLUSHALL; redis-cli -u "$URL" CONFIG GET requirepass`+searchForPassword).
			Shows("OK\nNOPERM sbxc: denied: \"FLUSHALL\"").Says(fmt.Sprintf(`sbxc: denied: connect db.example.com:%d ("FLUSHALL" is not`, server.TLSPort))
		if got := server.Admin("GET", key); got != "kept" {
			t.Errorf("the server has %q", got)
		}
		run.host, run.port, run.url = "localhost", server.Port, dblab.Password
		run.shell(b, fmt.Sprintf("redis-cli -p %d GET %s", server.Port, key)).Prints("kept\n").Quiet()
	})
}

func TestNATSInASandbox(t *testing.T) {
	built := filepath.Join(t.TempDir(), "publish")
	compile := sync.OnceValues(exec.Command(lab.Program(t, "gcc"), "-o", built, "testdata/publish.c", "-lnats").CombinedOutput)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		if output, err := compile(); err != nil {
			t.Fatalf("make test installs libnats-dev: %v\n%s", err, output)
		}
		lab.Check(t, exec.Command("cp", built, b.Workspace).Run())
		server := dblab.StartNATS(t, dblab.NATSSetup{TLS: true})
		run := serviceRun{capability: "queue_publish", protocol: "nats", host: "db.example.com", port: server.Port,
			url: fmt.Sprintf("tls://app:%s@db.example.com:%d", dblab.Escaped, server.Port), attributes: `subjects = ["jobs.>"]`}
		run.shell(b, "./publish jobs.a pay.out jobs.b"+searchForPassword).Exits(0).
			Shows(`Permissions Violation for Publish to "pay.out"`).
			Says(fmt.Sprintf(`sbxc: denied: publish pay.out db.example.com:%d (no egress rule grants the subject "pay.out")`, server.Port))
		run.attributes = ""
		run.shell(b, "./publish pay.in").Prints("\n").Quiet()
		if got := strings.Fields(server.Received()); strings.Join(got, " ") != "jobs.a hi jobs.b hi pay.in hi" {
			t.Errorf("the server received %q", got)
		}

		// A message arrives exactly if explain allows it, and both give the same reason for a denial.
		run.attributes = `subjects = ["jobs.*", "logs.>", "*.all"]`
		granted := []string{"jobs.a", "logs.a.b", "news.all", "$KV.all"}
		subjects := append([]string{"jobs", "jobs.a.b", "Jobs.a", "logs", "logs.*", "$SYS.all", "_GR_.all"}, granted...)
		outcome := run.shell(b, "./publish '"+strings.Join(subjects, "' '")+"'").Exits(0)
		received := strings.Fields(server.Received())
		for _, subject := range subjects {
			access := fmt.Sprintf("publish %s db.example.com:%d", subject, server.Port)
			explained := b.Sbxc("explain", b.Policy(run.body()), access)
			allowed := slices.Contains(granted, subject)
			if slices.Contains(received, subject) != allowed {
				t.Errorf("%s: the server received %q", subject, received)
			}
			if allowed {
				explained.Exits(0)
				outcome.Hides("denied: " + access)
				continue
			}
			_, reason, _ := strings.Cut(explained.Exits(1).Stdout, "because")
			reason, _, _ = strings.Cut(strings.TrimSpace(reason), "\n")
			outcome.Says(fmt.Sprintf("sbxc: denied: %s (%s)", access, reason))
		}
	})
}
