package lint_test

import "testing"

func TestDaemonSocket(t *testing.T) {
	r := ruleTest{t, "daemon-socket"}
	for _, path := range []string{"/var/run/tailscale/tailscaled.sock", "/run/php/php8.2-fpm.sock", "/var/run/haproxy/admin.sock"} {
		if _, result := check(t, socket(path)); len(findingsOf(result, r.rule)) != 1 {
			t.Errorf("%s gets %+v", path, result.Findings)
		}
	}
	r.quiet(socket("/run/postgresql/.s.PGSQL.5432"))
	r.quiet(socket("./app.sock"))
}
