package lint_test

import (
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestSecretDestination(t *testing.T) {
	r := ruleTest{t, "secret-destination"}
	from := func(variable string) string { return `secret "K" { env = "` + variable + `"; egress = ["e"] }` }
	sentTo := func(host policy.Host) string {
		return policy.Access{Verb: policy.SendSecret, Name: "K", Host: host}.String()
	}
	r.fires(sentTo("api.example.com"), anAPI+from("GITHUB_TOKEN"))
	r.fires(sentTo("notgithub.com"), egress(`"api.github.com", "notgithub.com"`, "")+from("GITHUB_TOKEN"))
	r.fires(sentTo("example.corp.example.com"), egress(`"*.corp.example.com"`, "")+from("OWN_KEY"))
	r.quiet(egress(`"api.github.com"`, "") + from("GITHUB_TOKEN"))
	r.fires(sentTo("a1.execute-api.eu-west-1.amazonaws.com"), egress(`"a1.execute-api.eu-west-1.amazonaws.com"`, "")+from("AWS_SESSION_TOKEN"))
	r.quiet(egress(`"ec2.eu-west-1.amazonaws.com"`, "") + from("AWS_SESSION_TOKEN"))
	r.quiet(anAPI + from("OWN_KEY"))
}
