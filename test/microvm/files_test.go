//go:build microvm

package microvm

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const brokered = editing + `paths {
  write   = ["./"]
  protect = ["./hook"]
}
undo {}
quota { timeout = "10m" }
`

func TestTheGuestSeesWhatTheHostMovesAtOnce(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Sbxc(append([]string{"start", b.Policy(brokered), "--name", "vm"}, lab.MicroVMFlags()...)...).Exits(0)
		defer b.Sbxc("stop", "vm")
		guest := func(script string) lab.Outcome { return b.Sbxc("exec", "vm", "--", "sh", "-ec", script) }
		b.Host("mkdir out; echo kept >out/f; echo one >edited; echo linked >a; ln a b")
		guest("cat a b edited out/f").Exits(0)
		b.Host("mv out backup; sed -i s/one/two/ edited; rm a")
		guest("rm -rf out; echo three >>edited; echo more >>b; mkdir group; chmod 2775 group; cat backup/f edited b").Prints("kept\ntwo\nthree\nlinked\nmore\n")
	})
}

func TestTheGuestCanSeeMoreFilesThanTheServerCanOpen(t *testing.T) {
	b := lab.NewBox(t, false)
	b.Host("seq 4000 | xargs touch")
	run := b.Sandboxed(brokered, nil, "sh", "-ec", "find . -size 0 -type f | wc -l; test $(find /usr/lib -size +0 | head -n 6000 | wc -l) = 6000; id -u")
	b.Finish(b.Command("prlimit", append([]string{"--nofile=2048"}, run.Args...)...)).Prints("4000\n0\n").Hides("Too many")
}

func TestHardLinksSocketsAndFIFOsInABrokeredGrant(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("echo original >~/store; ln ~/store a; ln ~/store b")
		b.Shell(brokered, `
			cat a; echo edited >>b; sed -i s/original/replaced/ b
			echo one >draft; ln draft linked; rm draft; mv linked final; echo two >>final; chmod 700 final
			mkfifo pipe; echo piped >pipe & cat pipe
			python3 -c 'import socket as s; l = s.socket(s.AF_UNIX); l.bind("s"); l.listen(); s.socket(s.AF_UNIX).connect("s")'`).
			Prints("original\npiped\n").Says("Too many links")
		b.Host(`test "$(cat ~/store a b final | xargs) $(stat -c %a final)" = "original original replaced one two 700"`)
	})
}
