package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestARunCannotReplaceItsVendoredParent(t *testing.T) {
	lab.Program(t, "git")
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/shared/base.sbx", "policy \"base\" {\n"+anyFiles+"paths { write = [\"./\"] }\n}\n")
		b.Host(`git init -q . && cd ~/shared && git init -q . && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm one`)
		b.Write("./ci/a.sbx", `policy "a" { extends = ["git::file://`+b.Path("~/shared")+`//base.sbx"] }`)
		b.Sbxc("get").Shows("added")

		// With ci/.git, a lock in ci would be the one that the next run reads.
		const write = `for f in sbxc.lock .sbx/modules/*/* ci/sbxc.lock ci/other.lock; do (echo >>$f && echo $f) 2>/dev/null; done; true`
		b.Sbxc("run", "ci/a.sbx", "--", "sh", "-c", write).Prints("ci/other.lock\n")
	})
}

func TestStdRepoProtectsLocksAndConfigurationInEveryDirectory(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const grants = anyFiles + "paths { write = [\"./\"] }\n"
		const write = `for d in . a/b; do for f in $d/.sbxc.hcl $d/sbxc.lock $d/.sbx/modules/x $d/other; do
			(mkdir -p $(dirname $f) && echo >$f && echo $f) 2>/dev/null; done; done`
		b.Shell(`extends = ["std/repo"]`+"\n"+grants, write).Prints("./other\na/b/other\n")
		b.Shell(grants, write+" | wc -l").Prints("8\n")
	})
}
