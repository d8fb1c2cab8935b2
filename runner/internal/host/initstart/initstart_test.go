package initstart

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

func TestMain(m *testing.M) {
	if !IsInit() {
		m.Run()
	}
}

func TestOnlyASupervisorStartsAnInitAhead(t *testing.T) {
	own := os.Args
	os.Args = []string{GuestProgram, "runc", "0"}
	Ahead()
	if os.Args = own; spare.take != nil {
		t.Fatal("a guest started an init")
	}
	if Ahead(); spare.take == nil {
		t.Fatal("a supervisor started no init")
	}
	started, err := Take()
	if err != nil {
		t.Fatal(err)
	}
	unix.Close(started.Control)
	spawn.Reap(started.PID)
}
