package testbed

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
)

func (s *testbed) trySpawn() (Result, error) {
	operations := []operation{{"clone", func() error { return s.prober.Fork("clone", prober.Int(int(unix.SIGCHLD))) }}}
	if s.prober.Has("fork") {
		operations = append(operations, operation{"fork", func() error { return s.prober.Fork("fork") }})
	}
	return tryOperations(operations...)
}

func (s *testbed) trySyscall(call string) (Result, error) {
	switch {
	case !s.prober.Has(call):
		return Result{}, unsupported("this architecture has no such call")
	case call == "uretprobe" || call == "uprobe":
		return Result{}, unsupported("the kernel does not pass this call to seccomp filters")
	}
	// Every argument check accepts at least one of these.
	for _, args := range [][5]int{{}, {unix.AF_UNIX, unix.MFD_NOEXEC_SEAL}, {unix.CLONE_THREAD}} {
		if passes, err := s.prober.PassesFilter(call, args); errors.Is(err, unix.EBUSY) {
			return Result{}, unsupported("another program already has a seccomp listener on this process")
		} else if err != nil || passes {
			return allowed("the filter allowed it"), err
		}
	}
	return denied("the filter refused it"), nil
}

func (s *testbed) tryVariable(p Probe) Result {
	if strings.Contains(s.variable(p.Access.Name), p.Value) {
		return allowed("it has the caller's value")
	}
	return denied("it does not have the caller's value")
}

// variable returns the value of a variable in the sandbox.
func (s *testbed) variable(name string) string {
	for _, variable := range s.environment {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
