package lint_test

import "testing"

func TestBroadRead(t *testing.T) {
	r := ruleTest{t, "broad-read"}
	r.fires("read ~/example", withSecrets+paths(`read = ["~/"]`))
	r.fires("read /var/lib/example", paths(`read = ["/var"]`))
	r.quiet(paths(`read = ["./docs", "/var/lib/app", "~/notes"]`))
	r.quiet(paths(`read = ["~/"]`))
}
