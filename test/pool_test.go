package test

import (
	"fmt"
	"os"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func pooled(attributes string) string { return "pool \"agents\" {\n" + attributes + "\n}\n" }

// holdPoolSlot starts a run that lasts until it is sent a line.
func holdPoolSlot(b *lab.Box, body string) *liveCommand {
	return startLive(b, b.Sandboxed(body, nil, "sh", "-c", "echo admitted; read go"))
}

func TestAPoolAdmitsAcrossProcesses(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		noWait, longWait := pooled("sandboxes = 1"), pooled("sandboxes = 1\nwait = \"2m\"")
		first := holdPoolSlot(b, noWait)
		first.await("admitted")
		b.Run(noWait, "true").Exits(125).Says(`pool is full: pool "agents" (test.sbx:2): 1 running or waiting, and it takes 1`)
		b.Run(pooled("sandboxes = 1\nwait = \"50ms\""), "true").Exits(125).Says("pool is full")
		b.Finish(b.Sandboxed(noWait, []string{"--tenant", "other"}, "true")).Exits(0)
		b.Run(`pool "others" { sandboxes = 1 }`, "true").Exits(0)

		second, interrupted := holdPoolSlot(b, longWait), holdPoolSlot(b, longWait)
		interrupted.await("waiting up to 2m0s")
		lab.Check(t, interrupted.cmd.Process.Signal(os.Interrupt))
		interrupted.ends(125, "interrupt")
		second.await("waiting up to 2m0s")
		lab.Check(t, first.cmd.Process.Kill())
		second.await("admitted")
		second.send("\n")
		second.ends(0, "")
		b.Run(noWait, "true").Exits(0).Quiet()
	})
}

func TestAPoolLimitsTotalMemory(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		needing := func(memory string) string {
			return pooled(`memory = "256MiB"`) + fmt.Sprintf("quota { memory = %q }", memory)
		}
		holdPoolSlot(b, needing("192MiB")).await("admitted")
		b.Run(needing("65MiB"), "true").Exits(125).Says("192 of its 256 MiB are taken, and this run needs 65")
		b.Run(needing("64MiB"), "true").Exits(0)
		b.Run(needing("unlimited"), "true").Exits(125).Says("is more than all the memory of pool")
	})
}
