package compat

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// recordStoredFiles has the built command make the files that its users will keep, and
// saves them in a new directory. The files of an earlier release are never rewritten.
func recordStoredFiles(t *testing.T, dir string) {
	netlab.OwnHost(t, false, func(t *testing.T, b *lab.Box) {
		if _, err := os.Stat(dir); err == nil {
			t.Fatalf("%s is already recorded; choose another name", dir)
		}
		prepareMachine(t, b)
		copyIn(b, "testdata/inputs", "./")
		for _, name := range releasedBundles {
			b.Sbxc("compile", name+".sbx", "-o", name).Exits(0)
		}
		sign(b, releasedBundles...)
		b.Sbxc("run", "agent", "--signers", "allowed_signers", "--tenant", "acme", "--approver", "true", "--", "sh", "-c", `
			echo from the release >~/notes/memo
			echo from the release >.cache/index
			curl -s -H "Authorization: Bearer $API_TOKEN" http://localhost:8080/v1/models
			curl -s -d x http://localhost:8080/deploy
			curl -s http://localhost:8080/forbidden`).Exits(0)
		b.Sbxc("run", "agent", "--", "sh", "-c", "echo from the release >~/notes/memo; echo from the release >.cache/index").Exits(0)
		b.Sbxc("run", "agent", "--", "python3").Exits(126)
		b.Write("audit-head.txt", b.Sbxc("audit", "verify").Exits(0).Stdout)
		waiveEveryFinding(b)

		b.Host("mkdir -p ~/release/data ~/release/project; cp -r " + dataDir + "/state " + dataDir + "/audit.jsonl ~/release/data; " +
			"cp -r " + strings.Join(releasedBundles, " ") + " agent.sbx boundary.sbx base.sbx waived.sbx allowed_signers audit-head.txt ~/release/project")
		lab.Check(t, os.MkdirAll(filepath.Dir(dir), 0o755))
		lab.Check(t, os.CopyFS(dir, os.DirFS(b.Path("~/release"))))
	})
}

// sign signs bundles with a new key, and writes its public half to allowed_signers.
func sign(b *lab.Box, bundles ...string) {
	b.T.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	lab.Check(b.T, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	lab.Check(b.T, err)
	public, err := ssh.NewPublicKey(key.Public())
	lab.Check(b.T, err)
	keyFile := b.Write("~/signing-key", string(pem.EncodeToMemory(block)))
	b.Write("allowed_signers", "release@example.com "+string(ssh.MarshalAuthorizedKey(public)))
	for _, bundle := range bundles {
		b.Sbxc("sign", bundle, "--key", keyFile).Exits(0)
	}
}

// waiveEveryFinding writes waived.sbx: careless.sbx, with a waiver that names each of
// its findings in place of each policy's marker line.
func waiveEveryFinding(b *lab.Box) {
	b.T.Helper()
	source := b.Read("careless.sbx")
	waivers := map[string]string{}
	for _, f := range lintAgainstBase(b, source) {
		match, err := json.Marshal(f.Match)
		lab.Check(b.T, err)
		block := fmt.Sprintf("  waive %q {\n    reason = \"Accepted.\"\n    match  = %s\n  }\n", f.Rule, match)
		if !strings.Contains(waivers[f.Policy], block) {
			waivers[f.Policy] += block
		}
	}
	for policy, blocks := range waivers {
		source = strings.Replace(source, "  # Waivers of "+policy+".\n", blocks, 1)
	}
	b.Write("waived.sbx", source)
}
