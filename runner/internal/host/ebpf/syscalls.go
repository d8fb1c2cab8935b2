package ebpf

import (
	"os"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls here are made directly. cilium/ebpf's loader first probes the kernel with
// programs and maps of its own, which costs a launch more than the device program does.
// Each struct is the start of one member of union bpf_attr, on a 64-bit machine.

func bpf[Attributes any](name string, command uintptr, attributes *Attributes) (int, error) {
	for {
		fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
		switch {
		case errno == 0:
			return int(fd), nil
		// The verifier gives up when a signal arrives, as Go's scheduler sends them.
		case errno != unix.EAGAIN || command != unix.BPF_PROG_LOAD:
			return -1, os.NewSyscallError(name, errno)
		}
	}
}

func createMap(kind, keySize, valueSize, entries, flags uint32) (int, error) {
	return bpf("creating a map", unix.BPF_MAP_CREATE, &[5]uint32{kind, keySize, valueSize, entries, flags})
}

func putInMap[Key, Value any](table int, key *Key, value *Value) error {
	_, err := bpf("filling a map", unix.BPF_MAP_UPDATE_ELEM, &struct {
		_     structs.HostLayout
		table uint32
		key   *Key
		value *Value
	}{table: uint32(table), key: key, value: value})
	return err
}

func loadProgram(kind, point uint32, code []byte) (int, error) {
	// A licence other than the GPL keeps the helpers that read kernel memory out of reach.
	licence := []byte("Apache-2.0\x00")
	return bpf("loading", unix.BPF_PROG_LOAD, &struct {
		_             structs.HostLayout
		kind, count   uint32
		code, licence *byte
		_             [6]uint32 // the log, the kernel's version and flags
		name          [unix.BPF_OBJ_NAME_LEN]byte
		_, point      uint32
	}{
		kind: kind, count: uint32(len(code) / instructionSize), code: unsafe.SliceData(code), licence: &licence[0],
		name: [unix.BPF_OBJ_NAME_LEN]byte{'s', 'b', 'x', 'c'}, point: point,
	})
}

func attachProgram(cgroup, program int, point uint32) error {
	_, err := bpf("attaching", unix.BPF_PROG_ATTACH, &[4]uint32{uint32(cgroup), uint32(program), point, unix.BPF_F_ALLOW_MULTI})
	return err
}
