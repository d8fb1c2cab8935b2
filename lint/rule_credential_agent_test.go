package lint_test

import "testing"

func TestCredentialAgent(t *testing.T) {
	r := ruleTest{t, "credential-agent"}
	r.fires("connect unix:/tmp/ssh-Xa1/agent.7", socket("/tmp/ssh-Xa1/agent.7"))
	r.fires("connect unix:~/.gnupg/S.gpg-agent", socket("~/.gnupg/S.gpg-agent"))
	r.fires("connect unix:/run/user/1000/keyring/ssh", socket("/run/user/1000/keyring/ssh"))
	r.quiet(socket("/run/metrics-agent.sock"))
}
