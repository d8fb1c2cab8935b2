package testbed

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/check/live/prober"
)

func (s *stage) trySpawn() (Answer, error) {
	ways := []way{{"clone", func() error { return s.prober.Fork("clone", prober.Int(int(unix.SIGCHLD))) }}}
	if s.prober.Has("fork") {
		ways = append(ways, way{"fork", func() error { return s.prober.Fork("fork") }})
	}
	return firstWay(ways...)
}

func (s *stage) trySyscall(call string) (Answer, error) {
	switch {
	case !s.prober.Has(call):
		return Answer{}, impossible("this architecture has no such call")
	case call == "uretprobe" || call == "uprobe":
		return Answer{}, impossible("the kernel shows this call to no filter")
	}
	// Between them these pass every check on arguments.
	for _, args := range [][5]int{{}, {unix.AF_UNIX, unix.MFD_NOEXEC_SEAL}, {unix.CLONE_THREAD}} {
		if passes, err := s.prober.PassesFilter(call, args); errors.Is(err, unix.EBUSY) {
			return Answer{}, impossible("another program already supervises this one's system calls")
		} else if err != nil || passes {
			return allowed("the filter let it through"), err
		}
	}
	return denied("the filter refused it"), nil
}

func (s *stage) tryVariable(p Probe) Answer {
	if strings.Contains(s.variable(p.Access.Name), p.Value) {
		return allowed("it holds the caller's value")
	}
	return denied("it does not hold the caller's value")
}

// variable returns a value of the sandbox's environment.
func (s *stage) variable(name string) string {
	for _, variable := range s.environment {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
