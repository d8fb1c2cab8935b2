package boundary

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/policy"
)

// architecture is a processor architecture, and the AUDIT_ARCH value that a filter sees on it.
type architecture struct {
	bundle.Arch
	audit uint32
}

var architectures = []architecture{{bundle.AMD64, 0xc000003e}, {bundle.ARM64, 0xc00000b7}}

// calls returns the union over the architecture's system calls of the arguments that
// the function returns for each.
func (a architecture) calls(s *syscallset.Space, arguments func(name string) syscallset.Set) syscallset.Set {
	all := syscallset.None
	for number, name := range a.Syscalls() {
		all = s.If(s.Equal(syscallset.Number, number), arguments(name), all)
	}
	return s.And(s.Equal(syscallset.Arch, a.audit), all)
}

// checkFilters returns an error if a filter of b lets through a call, with any arguments,
// that fresh refuses. The exception is a call that this build refuses only because it has
// tightened its filter since a release: see [releasedCalls].
func checkFilters(b, fresh *bundle.Bundle, boundary *policy.Policy) error {
	for _, arch := range architectures {
		filter := b.Seccomp[arch.Arch]
		if bytes.Equal(filter, fresh.Seccomp[arch.Arch]) && bytes.Equal(b.SeccompProfile, fresh.SeccompProfile) {
			continue
		}
		s := syscallset.NewSpace()
		current, err := s.Allowed(fresh.Seccomp[arch.Arch])
		if err != nil {
			return fmt.Errorf("analysing this build's filter for %s: %w", arch.Arch, err)
		}
		permitted := s.Or(current, releasedCalls(s, arch, fresh.Manifest.Policy, boundary))

		for _, artifact := range []struct {
			file    string
			allowed func() (syscallset.Set, error)
		}{
			{arch.FilterFile(), func() (syscallset.Set, error) { return s.Allowed(filter) }},
			{"seccomp.json", func() (syscallset.Set, error) { return profileCalls(s, arch, b.SeccompProfile) }},
		} {
			allowed, err := artifact.allowed()
			excess := s.Without(allowed, permitted)
			if err == nil {
				err = s.Err()
			}
			if err != nil {
				return fmt.Errorf("its %s cannot be compared with its policy: %w", artifact.file, err)
			}
			if excess != syscallset.None {
				return fmt.Errorf("its %s allows %s, which its policy does not", artifact.file, arch.describe(s, excess))
			}
		}
	}
	return nil
}

// describe returns one call of a set, for a message.
func (a architecture) describe(s *syscallset.Space, set syscallset.Set) string {
	native := s.And(set, s.Equal(syscallset.Arch, a.audit))
	if native == syscallset.None {
		return "system calls of another architecture"
	}
	call := s.Example(native)
	text := fmt.Sprintf("system call %#x", call[syscallset.Number])
	for number, name := range a.Syscalls() {
		if number == call[syscallset.Number] {
			text = "the system call " + name
		}
	}
	var arguments []string
	for i := range uint(6) {
		if value := call.Argument(i); value != 0 {
			arguments = append(arguments, fmt.Sprintf("arg%d = %#x", i, value))
		}
	}
	if arguments != nil {
		text += " with " + strings.Join(arguments, " and ")
	}
	return text
}
