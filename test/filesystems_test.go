package test

import (
	_ "embed"
	"os"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

//go:embed testdata/fuse.py
var fuseServer string

func TestALaunchWarnsOfAFileSystemOnWhichAGuardCannotHold(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "only root can mount the file system")
	}
	t.Parallel()
	const remote, folded = "./mount is on a network or FUSE file system", "names in ./mount ignore case"
	b := lab.NewBox(t, true)
	b.Mkdir("./mount")
	run := func(names, paths string) lab.Outcome {
		sandbox := b.Sandboxed(anyFiles+"paths {\n"+paths+"\n}", nil, "ls", "mount")
		mount := []string{"--mount", "/usr/bin/python3", "-c", fuseServer, "mount", names}
		return b.Finish(b.Command("unshare", slices.Concat(mount, sandbox.Args)...)).Exits(0).Prints("readme\n")
	}
	const guard = "\n" + `deny = ["./mount/key"]`
	for _, grant := range []string{`read = ["./mount"]`, `write = ["./mount"]`, `write = ["./"]`} {
		run("fold", grant+guard).Says(remote).Says(folded)
		run("exact", grant+guard).Says(remote).Hides(folded)
		run("fold", grant).Quiet()
	}
	run("fold", `write = ["./"]`+"\n"+`deny = ["**/key"]`).Says(remote).Says(folded)
	run("fold", `write = ["./"]`+"\n"+`deny = ["./key"]`).Quiet()
}
