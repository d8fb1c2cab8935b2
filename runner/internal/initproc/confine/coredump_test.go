package confine

import (
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/host/spawn"
)

func TestCoreLimitFilter(t *testing.T) {
	// The filter binds only this thread, which ends with the test.
	runtime.LockOSThread()
	script := new(spawn.Script)
	SetNoNewPrivs(script)
	AddFilter(script, pinLimitFilter(unix.RLIMIT_CORE))
	if err := script.Become(); err.Step != spawn.StepExec {
		t.Fatal(err)
	}
	// The kernel refuses a soft limit above the hard one, so EINVAL shows that a call has reached it.
	invalid := &unix.Rlimit{Cur: 2, Max: 1}
	setrlimit := func(resource uintptr) unix.Errno {
		_, _, errno := unix.RawSyscall(unix.SYS_SETRLIMIT, resource, uintptr(unsafe.Pointer(invalid)), 0)
		return errno
	}
	prlimit := func(resource uintptr, set, get *unix.Rlimit) unix.Errno {
		_, _, errno := unix.RawSyscall6(unix.SYS_PRLIMIT64, 0, resource, uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), 0, 0)
		return errno
	}
	read := *invalid
	for name, c := range map[string]struct{ got, want unix.Errno }{
		"setrlimit":                 {setrlimit(unix.RLIMIT_CORE), 0},
		"setrlimit of another":      {setrlimit(unix.RLIMIT_STACK), unix.EINVAL},
		"prlimit":                   {prlimit(unix.RLIMIT_CORE, invalid, nil), 0},
		"prlimit with high bits":    {prlimit(1<<32|unix.RLIMIT_CORE, invalid, nil), 0},
		"prlimit of another":        {prlimit(unix.RLIMIT_STACK, invalid, nil), unix.EINVAL},
		"prlimit that also reads":   {prlimit(unix.RLIMIT_CORE, invalid, new(unix.Rlimit)), unix.EPERM},
		"prlimit that merely reads": {prlimit(unix.RLIMIT_CORE, nil, &read), 0},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
	if read == *invalid {
		t.Error("the limit was not read")
	}
}
