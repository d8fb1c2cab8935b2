package lint_test

import "testing"

func TestSecretRead(t *testing.T) {
	r := ruleTest{t, "secret-read"}
	r.fires("read ~/.ssh/id_ed25519", paths(`read = ["~/"]`))
	r.fires("read ~/.ssh/id_ed25519", paths(`write = ["~/.ssh/"]`))
	r.fires("read ~/.ssh/id_ed25519", paths(`read = ["/home"]`))
	r.fires("read ~/.ssh/id_work", paths(`read = ["~/.ssh/id_work"]`))
	r.fires("read /root/.ssh/id_ed25519", paths(`read = ["/root"]`))
	r.fires("read /home/other/.ssh/id_ed25519", withSecrets+paths(`read = ["/home"]`))
	r.fires("read /home/ci/.aws/credentials", paths(`read = ["/home/ci/.aws"]`))
	r.fires("read /mnt/old/.ssh/id_ed25519", paths(`read = ["/mnt/old/.ssh"]`))
	r.fires("read ./.env", paths(`read = ["./"]`))
	r.fires("read ./api/.env.eu", paths(`read = ["./api/.env.eu"]`))
	r.fires("read /run/secrets/example", paths(`read = ["/var/run/secrets"]`))
	// Denying the typical names leaves the rest of the store readable.
	r.fires("read ~/.ssh/z", paths(`read = ["~/.ssh"]; deny = ["~/.ssh/id_*"]`))
	r.fires("read ~/.ssh/q", paths(`read = ["~/.ssh"]; deny = ["~/.ssh/id_*", "~/.ssh/z"]`))
	r.fires("read ./.env", withSecrets+paths(`read = ["./"]; except = ["./.env"]`))
	r.fires("read ./.env.local", withSecrets+paths(`read = ["./"]; except = ["**/.env.*"]`))
	r.quiet(withSecrets + paths(`read = ["./"]; except = ["./.env.test", "**/node_modules"]`))
	r.quiet(withSecrets + paths(`read = ["./"]; except = ["./**/.env.test", "./**/api/.env.ci"]`))
	r.fires("read ./.env.local", withSecrets+paths(`read = ["./"]; except = ["./**/.env.test", "./**/.env.l*"]`))
	r.quiet(paths(`read = ["~/.ssh"]; deny = ["~/.ssh/*"]`))
	r.quiet(withSecrets + paths(`read = ["~/", "./"]`))
	r.quiet(paths(`read = ["~/.ssh/known_hosts", "~/.ssh/config", "~/.ssh/id_rsa.pub", "./.env.example", "./docs", "~/.sshfs"]`))
	r.quiet(paths(`state = ["~/"]`))
	r.quiet(paths(`read = ["~/"]`) + anAPI)
}
