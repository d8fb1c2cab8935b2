package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/dblab"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner/internal/proxy/testdata/proxylab"
)

const (
	definer = "CREATE FUNCTION wipe() RETURNS void SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM orders';"
	trigger = "CREATE FUNCTION audit() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; RETURN NEW; END';"
)

// asProbe runs setup, and returns psql's output for sql as the role probe. Whatever setup
// creates belongs to the role other, and is dropped with it.
func (p postgresServer) asProbe(t *testing.T, setup, undo, keywords, sql string) string {
	t.Helper()
	p.Admin(fmt.Sprintf("CREATE ROLE probe LOGIN NOINHERIT PASSWORD '%s'; CREATE ROLE middle; CREATE ROLE other SUPERUSER; SET ROLE other; %s", dblab.Password, setup))
	defer p.Admin(undo + "; DROP OWNED BY probe, middle, other CASCADE; DROP ROLE probe, middle, other")
	return proxylab.Output(psql(p.as("probe", "localhost", "").Start(t), "user=probe "+keywords, sql))
}

func (p postgresServer) rolesThatWrite(t *testing.T) {
	for _, c := range []struct{ setup, undo, why string }{
		{setup: "ALTER ROLE probe SUPERUSER", why: "is a superuser"},
		{setup: "ALTER ROLE probe CREATEROLE", why: "has CREATEROLE"},
		{setup: "ALTER ROLE probe CREATEDB", why: "has CREATEDB"},
		{setup: "ALTER ROLE probe REPLICATION", why: "has REPLICATION"},
		{setup: "GRANT other TO middle; GRANT middle TO probe", why: "can become other, which is a superuser"},
		{setup: "GRANT writer TO middle; GRANT middle TO probe", why: "has INSERT on table public.orders"},
		{setup: "GRANT reader TO probe WITH ADMIN OPTION", why: "has ADMIN OPTION on role reader"},
		{setup: "GRANT pg_write_all_data TO probe", why: "is a member of pg_write_all_data"},
		{setup: "GRANT pg_execute_server_program TO probe", why: "is a member of pg_execute_server_program"},
		{setup: "GRANT pg_signal_backend TO probe", why: "is a member of pg_signal_backend"},
		{setup: "GRANT TRUNCATE ON orders TO probe", why: "has TRUNCATE on table public.orders"},
		{setup: "GRANT TRIGGER ON orders TO probe", why: "has TRIGGER on table public.orders"},
		{setup: "GRANT UPDATE (item) ON orders TO probe", why: "has UPDATE on table column public.orders.item"},
		{setup: "GRANT USAGE ON orders_id_seq TO probe", why: "has USAGE on sequence public.orders_id_seq"},
		{setup: "GRANT SELECT ON orders TO probe WITH GRANT OPTION", why: "has SELECT WITH GRANT OPTION on table public.orders"},
		{setup: "CREATE VIEW v AS TABLE orders; GRANT DELETE ON v TO PUBLIC", why: "has DELETE on view public.v through PUBLIC"},
		{setup: "CREATE SCHEMA s; GRANT CREATE ON SCHEMA s TO PUBLIC", why: "has CREATE on schema s through PUBLIC"},
		{setup: "GRANT CREATE ON DATABASE shop TO probe", why: "has CREATE on database shop"},
		{setup: "CREATE TABLE t (); ALTER TABLE t OWNER TO probe; REVOKE ALL ON t FROM probe", why: "owns table public.t"},
		{setup: "CREATE TYPE mood AS ENUM (); ALTER TYPE mood OWNER TO probe", why: "owns type public.mood"},
		{setup: "ALTER DATABASE postgres OWNER TO probe", undo: "ALTER DATABASE postgres OWNER TO admin", why: "owns database postgres"},
		{setup: "SELECT lo_create(7); ALTER LARGE OBJECT 7 OWNER TO probe", why: "owns large object 7"},
		{setup: "SELECT lo_create(7); GRANT UPDATE ON LARGE OBJECT 7 TO probe", why: "has UPDATE on large object 7"},
		{setup: "ALTER ROLE probe SET lo_compat_privileges = on", why: "can change every large object"},
		{setup: "GRANT ALTER SYSTEM ON PARAMETER work_mem TO probe", why: "has ALTER SYSTEM on parameter ACL work_mem"},
		{setup: "CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w; GRANT USAGE ON FOREIGN SERVER far TO probe", why: "has USAGE on server far"},
		{setup: definer, why: "can run the SECURITY DEFINER function public.wipe()"},
		{setup: `CREATE FUNCTION step(int) RETURNS int SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM orders; SELECT 1';
			REVOKE EXECUTE ON FUNCTION step FROM PUBLIC; CREATE AGGREGATE total(*) (sfunc = step, stype = int)`,
			why: "can run the SECURITY DEFINER function public.step(integer)"},
		{setup: "CREATE LANGUAGE lax HANDLER plpgsql_call_handler; CREATE FUNCTION f() RETURNS void LANGUAGE lax AS 'BEGIN END'",
			why: "can run the function public.f(), in the untrusted language lax"},
		{setup: trigger, why: "can run the SECURITY DEFINER function public.audit()"},
		{setup: "GRANT EXECUTE ON FUNCTION lo_export TO probe", why: "can run the administrative function lo_export(oid,text)"},
	} {
		proxylab.Contains(t, p.asProbe(t, c.setup, c.undo, "", "SELECT 1"), `sbxc: denied: database_read needs a role that only reads, and "probe" `+c.why)
	}
}

func (p postgresServer) rolesThatRead(t *testing.T) {
	for _, c := range []struct{ setup, undo string }{
		{setup: "GRANT reader, pg_read_all_data, pg_monitor TO probe; GRANT SELECT (item) ON orders TO probe; GRANT SELECT ON orders_id_seq TO probe"},
		{setup: definer + "REVOKE EXECUTE ON FUNCTION wipe FROM PUBLIC"},
		{setup: trigger + "REVOKE TEMPORARY ON DATABASE shop FROM PUBLIC", undo: "GRANT TEMPORARY ON DATABASE shop TO PUBLIC"},
		{setup: "CREATE EXTENSION pg_stat_statements; CREATE EXTENSION pgcrypto; CREATE EXTENSION postgres_fdw"},
	} {
		proxylab.Equal(t, p.asProbe(t, c.setup, c.undo, "", "SELECT 1"), "1")
	}
	// The check leaves the client's settings as they were.
	proxylab.Equal(t, p.asProbe(t, "", "", "options='-c search_path=mine -c client_min_messages=error'", "SHOW search_path"), "mine")

	// One session's temporary objects do not make the check refuse the next session.
	r := p.as("reader", "localhost", "").Start(t)
	first := psql(r, "user=reader", "CREATE TEMP TABLE mine (id serial, note text); GRANT ALL ON mine TO reader;"+
		"CREATE FUNCTION pg_temp.f() RETURNS int SECURITY DEFINER RETURN 1; COMMIT; SELECT pg_sleep(60)")
	lab.Check(t, first.Start())
	const sleeping = " FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
	if !proxylab.Eventually(func() bool { return p.Admin("SELECT count(*)"+sleeping) == "1" }) {
		t.Error("the first session did not get as far as its sleep")
	}
	proxylab.Equal(t, proxylab.Output(psql(r, "user=reader", "SELECT 1")), "1")
	p.Admin("SELECT pg_terminate_backend(pid, 10000)" + sleeping)
	_ = first.Wait() // it fails, as it should
}

// The docs list these as what every role can do.
func (p postgresServer) unchecked(t *testing.T) {
	const writes = "SELECT lo_from_bytea(9, 'x'); ALTER ROLE probe PASSWORD 'mine'; ALTER ROLE probe SET work_mem = '1MB'; NOTIFY news"
	proxylab.Equal(t, p.asProbe(t, "", "", "", writes), "9")
}

// A client can choose any session settings before the check runs.
func (p postgresServer) hostileSettings(t *testing.T) {
	const writes = "GRANT INSERT ON orders TO probe;"
	shadow := `CREATE SCHEMA s; GRANT USAGE ON SCHEMA s TO PUBLIC;
		CREATE FUNCTION s.pg_has_role(oid, oid, text) RETURNS boolean RETURN false;`
	for options, setup := range map[string]string{
		"-c role=reader":                  writes + "GRANT reader TO probe",
		"-c session_authorization=reader": "ALTER ROLE probe SUPERUSER",
		"-c search_path=s,pg_catalog":     writes + shadow,
		"-c standard_conforming_strings=off -c transform_null_equals=on -c client_encoding=SJIS -c quote_all_identifiers=on": writes,
	} {
		proxylab.Contains(t, p.asProbe(t, setup, "", "options='"+options+"'", "SELECT 1"), "sbxc: denied: database_read")
	}
	if got := p.asProbe(t, "ALTER ROLE probe REPLICATION", "", "replication=database", "IDENTIFY_SYSTEM"); !strings.Contains(got, "sbxc: ") {
		t.Errorf("a replication session opened: %s", got)
	}
}
