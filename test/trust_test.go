package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestRunNeedsAnAllowedSigner(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		// Without an account, ssh-keygen does not start, so the test's own user runs it.
		keygen := func(args string) {
			cmd := b.Command("/bin/sh", "-ec", fmt.Sprintf("%s %s; chown -R %d .", lab.Program(t, "ssh-keygen"), args, b.UID))
			cmd.SysProcAttr = nil
			b.Finish(cmd).Exits(0)
		}
		keygen("-q -t ed25519 -N '' -f key")
		keygen("-q -t ed25519 -N '' -f untrusted")
		b.Write("allowed", "release@example.com "+b.Read("key.pub"))
		run := func(ref string) lab.Outcome {
			return b.Sbxc("run", ref, "--signers", "allowed", "--", "sh", "-c", "echo it ran; { echo >> allowed; } 2>/dev/null || echo protected")
		}
		file := b.Policy(editing)
		run(file).Exits(125).Says("needs a signed bundle")
		b.Sbxc("compile", file, "-o", "b").Exits(0)
		run("b").Exits(125).Says("no signature").Hides("it ran")
		b.Sbxc("run", "b", "--signers", "", "--", "true").Exits(125)
		b.Sbxc("sign", "b", "--key", "untrusted").Exits(0)
		run("b").Exits(125).Says("not trusted").Hides("it ran")

		b.Sbxc("sign", "b", "--key", "key").Exits(0)
		keygen("-Y verify -f allowed -I release@example.com -n sbxc -s b/SHA256SUMS.sig < b/SHA256SUMS")
		run("b").Prints("it ran\nprotected\n")
		b.Host("rm b/SHA256SUMS.sig")
		keygen("-Y sign -f key -n sbxc b/SHA256SUMS")
		run("b").Prints("it ran\nprotected\n")
		if signer := auditRecords(b, "--event", "started")[0].Launch.Signer; !strings.HasPrefix(signer, "release@example.com SHA256:") {
			t.Errorf("the log names %q", signer)
		}

		b.Sbxc("compile", b.Policy(editing+`quota { memory = "1GiB" }`), "-o", "other").Exits(0)
		b.Host("cp b/SHA256SUMS.sig other/; cp other/cgroup.json b/")
		run("other").Exits(125).Says("changed after it was signed")
		run("b").Exits(125).Says("altered")
	})
}

func TestRunStaysWithinABoundary(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		boundary := b.Write("boundary.sbx", "policy \"company\" {\n"+editing+"quota { memory = \"1GiB\" }\n}\n")
		run := func(ref string) lab.Outcome {
			return b.Sbxc("run", ref, "--boundary", boundary, "--", "sh", "-c", "echo it ran; { echo >> boundary.sbx; } 2>/dev/null || echo protected")
		}
		run(b.Policy(editing)).Prints("it ran\nprotected\n").Says("denied: write ./boundary.sbx")
		wide := b.Policy(anyFiles + `paths { read = ["~/.ssh"] }` + "\n" + `quota { memory = "2GiB" }`)
		run(wide).Exits(125).Says(`~/.ssh (test.sbx:3), which boundary "company" does not allow`).Says("quota.memory at 2GiB").Hides("it ran")
		b.Sbxc("audit", "show", "--event", "failed").Shows(`boundary "company"`)
		b.Sbxc("run", wide, "--boundary", "absent.sbx", "--", "true").Exits(125).Says("the boundary")

		b.Sbxc("compile", wide, "-o", "wide").Exits(0)
		b.Sbxc("compile", b.Policy(editing), "-o", "narrow").Exits(0)
		run("wide").Exits(125).Says("does not allow")
		run("narrow").Exits(0)
		// A bundle whose artifacts allow more than the policy that it shows.
		b.Host("cp wide/cgroup.json narrow/; cd narrow; sha256sum $(cut -c67- SHA256SUMS) > ../sums; mv ../sums SHA256SUMS")
		b.Sbxc("run", "narrow", "--", "true").Exits(0)
		run("narrow").Exits(125).Says("does not compile to its cgroup.json")
	})
}
