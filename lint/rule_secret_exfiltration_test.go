package lint_test

import "testing"

func TestSecretExfiltration(t *testing.T) {
	r := ruleTest{t, "secret-exfiltration"}
	r.fires("read ~/.ssh/id_ed25519", paths(`read = ["~/"]`)+anAPI)
	r.fires("read ~/.ssh/id_ed25519", paths(`read = ["~/.ssh"]`)+egress(`"api.example.com"`, `methods = ["GET"]`))
	r.fires("read ~/.ssh/id_ed25519", paths(`read = ["~/.ssh"]`)+`network { listen = [3000] }`)
	r.fires("read ~/.ssh/id_ed25519", paths(`read = ["~/.ssh"]`)+socket("/run/app.sock"))
	r.quiet(paths(`read = ["~/"]`))
	r.quiet(withSecrets + paths(`read = ["~/"]`) + anAPI)
	r.quiet(paths(`read = ["~/.ssh"]`) + anAPI + `network { deny = ["*.example.com"] }`)
}
