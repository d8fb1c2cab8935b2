package lint_test

import "testing"

func TestRawTunnel(t *testing.T) {
	r := ruleTest{t, "raw-tunnel"}
	r.fires("connect db.example.com:5432", egress(`"db.example.com"`, `ports = [5432]; protocol = "tcp"`))
	r.fires("connect mail.example.com:587", egress(`"mail.example.com"`, `ports = [587]; protocol = "tcp"`))
	r.quiet(egress(`"time.example.com"`, `ports = [37]; protocol = "tcp"`))
	r.quiet(egress(`"search.example.com"`, `ports = [9200]`))
}
