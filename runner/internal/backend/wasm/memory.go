package wasm

import (
	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// memory is a linear memory that grows in place, so that growing costs no copy.
type memory struct {
	module   module
	reserved []byte
}

func (m module) allocate(_, largest uint64) experimental.LinearMemory {
	// Without the reservation every growth fails, which the module sees.
	reserved, _ := unix.Mmap(-1, 0, int(largest), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return &memory{m, reserved}
}

func (m *memory) Reallocate(size uint64) []byte {
	if m.module.maxMemory > 0 && size > uint64(m.module.maxMemory) {
		m.module.exhausted()
	}
	if size > uint64(len(m.reserved)) {
		return nil
	}
	return m.reserved[:size:size]
}

// Free leaves the memory to the end of the process.
func (m *memory) Free() {}
