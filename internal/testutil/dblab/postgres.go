package dblab

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

// Postgres is a server with the database shop. Its table orders has one row, which
// the role reader can read and the role writer can change. The roles by_md5 and
// by_password log in by those methods, by_tls only over TLS, and all others by SCRAM.
type Postgres struct {
	Port uint16
	t    testing.TB
}

// PostgresProgram returns the path of psql, initdb or another of the server's programs.
func PostgresProgram(t testing.TB, name string) string {
	t.Helper()
	return program(t, name)
}

// StartPostgres listens on 127.0.0.1, and on any other addresses of the test's own network.
func StartPostgres(t testing.TB, others ...string) *Postgres {
	t.Helper()
	dir := serverDir(t)
	if output, err := command(dir, PostgresProgram(t, "initdb"), "--no-sync", "-U", "admin", "-E", "UTF8", "data").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	write(t, dir, "data/pg_hba.conf", `host all admin all trust
host all by_md5 all md5
host all by_password all password
hostnossl all by_tls all reject
host all all all scram-sha-256
`)
	p := &Postgres{Port: freePort(t), t: t}
	start(t, command(dir, PostgresProgram(t, "postgres"), "-D", "data", "-F", "-l", "-k", "", "-p", decimal(p.Port),
		"-h", strings.Join(append(others, "127.0.0.1"), ","), "--shared_buffers=16MB", "--dynamic_shared_memory_type=mmap",
		"--ssl_cert_file=../cert.pem", "--ssl_key_file=../key.pem"), "ready to accept connections")
	p.run("postgres", "CREATE DATABASE shop")
	p.Admin(fmt.Sprintf(`CREATE TABLE orders (id serial, item text); INSERT INTO orders (item) VALUES ('tea');
		REVOKE CREATE ON SCHEMA public FROM PUBLIC;
		CREATE ROLE reader LOGIN PASSWORD '%[1]s'; CREATE ROLE writer LOGIN PASSWORD '%[1]s';
		CREATE ROLE by_tls LOGIN PASSWORD '%[1]s'; CREATE ROLE by_password LOGIN PASSWORD '%[1]s';
		SET password_encryption = md5; CREATE ROLE by_md5 LOGIN PASSWORD '%[1]s';
		GRANT SELECT ON orders TO reader; GRANT ALL ON orders, orders_id_seq TO writer`, Password))
	return p
}

// Admin runs SQL in shop as the superuser, and returns the rows.
func (p *Postgres) Admin(sql string) string {
	p.t.Helper()
	return p.run("shop", sql)
}

func (p *Postgres) run(database, sql string) string {
	p.t.Helper()
	url := fmt.Sprintf("postgresql://admin@127.0.0.1:%d/%s?sslmode=disable", p.Port, database)
	output, err := exec.Command(PostgresProgram(p.t, "psql"), "-XqAt", "-c", sql, url).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", sql, err, output)
	}
	return strings.TrimSpace(string(output))
}

// URL returns a role's connection URL, for a host name that resolves to the server.
func (p *Postgres) URL(role, host string) string {
	return fmt.Sprintf("postgresql://%s:%s@%s:%d/shop", role, Escaped, host, p.Port)
}
