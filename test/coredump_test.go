package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// A test in qemu_test.go has a real handler.
func TestAWorkloadCannotPutItsMemoryIntoACoreDump(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const script = "(echo 0x33 > /proc/self/coredump_filter) 2>/dev/null; cat /proc/self/coredump_filter"
		b.Shell(spawning, script).Prints("00000000\n")
		b.Finish(b.Command("sh", "-c", "echo 0x33 > /proc/self/coredump_filter; cat /proc/self/coredump_filter")).Prints("00000033\n")
	})
}
