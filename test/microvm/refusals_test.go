package microvm

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestWhatAMicroVMCannotEnforceIsRefused(t *testing.T) {
	b := lab.NewBox(t, false)
	run := func(body string, flags ...string) lab.Outcome {
		t.Helper()
		return b.Sbxc(append(append([]string{"run", b.Policy(editing + body), "--accel", "tcg"}, flags...), "--", "true")...).Exits(125)
	}
	run(`system = false`).Says("system")
	run(`paths { deny = ["/proc/cpuinfo"] }`).Says("a microVM has a /proc, /sys and /dev of its own")
	run("", "--guest", b.Path("~/none")).Says("make microvm").Says(b.Path("~/none/kernel")).Says("see --guest")
	b.Write("./guest/kernel", "")
	run(`paths { write = ["./"] }`, "--guest", "guest").Says("the policy can change " + b.Path("./guest/kernel"))
	b.Sbxc("doctor", "--guest", b.Path("~/none")).Shows("absent   microvm").Shows(b.Path("~/none/initrd"))
}

func TestLintSaysWhatHoldsOnlyInTheGuest(t *testing.T) {
	b := lab.NewBox(t, false)
	const note = "In a microVM the guest's kernel enforces"
	b.Sbxc("lint", b.Policy(`isolation = "microvm"`)).Shows(note)
	b.Sbxc("lint", b.Policy(``)).Hides(note)
}
