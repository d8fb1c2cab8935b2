package seccomp

import (
	"iter"

	"github.com/sbxc/sbxc/compile/bundle"
)

// architecture has the kernel's constants for one architecture.
type architecture struct {
	// audit is the AUDIT_ARCH value that the kernel passes to a filter.
	audit uint32
	// each yields the calls with their numbers, in ascending order.
	each iter.Seq2[uint32, string]
}

func architectureOf(arch bundle.Arch) (architecture, bool) {
	switch arch {
	case bundle.AMD64:
		return architecture{0xc000003e, arch.Syscalls()}, true
	case bundle.ARM64:
		return architecture{0xc00000b7, arch.Syscalls()}, true
	}
	return architecture{0, arch.Syscalls()}, false
}
