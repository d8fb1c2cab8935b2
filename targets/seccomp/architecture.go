package seccomp

import (
	"iter"

	"github.com/sbxc/sbxc/compile/bundle"
)

// architecture holds the kernel's facts about one architecture.
type architecture struct {
	// audit is the AUDIT_ARCH value that the kernel gives a filter.
	audit uint32
	// each yields the calls with their numbers, in rising order.
	each iter.Seq2[uint32, string]
}

func architectureOf(arch bundle.Arch) (architecture, bool) {
	audit, ok := map[bundle.Arch]uint32{bundle.AMD64: 0xc000003e, bundle.ARM64: 0xc00000b7}[arch]
	return architecture{audit, arch.Syscalls()}, ok
}
