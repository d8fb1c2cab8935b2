package lint_test

import "testing"

func TestMetadataEndpoint(t *testing.T) {
	r := ruleTest{t, "metadata-endpoint"}
	r.fires("connect 169.254.169.254:80", egress(`"169.254.169.254"`, `ports = [80]`))
	r.fires("connect [fd00:ec2::254]:443", egress(`"fd00:ec2::254"`, ""))
	r.quiet(egress(`"*"`, `private = true`))
	r.quiet(egress(`"169.254.169.254"`, "") + `network { deny = ["169.254.0.0/16"] }`)
}
