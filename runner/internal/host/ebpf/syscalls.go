package ebpf

import (
	"os"
	"structs"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file calls bpf(2) directly. The loader of cilium/ebpf first probes the kernel with
// programs and maps of its own, which takes longer than loading the device program. Each
// struct is a prefix of one member of union bpf_attr, as laid out on a 64-bit machine.

func bpf[Attributes any](name string, command uintptr, attributes *Attributes) (int, error) {
	for {
		fd, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
		switch {
		case errno == 0:
			return int(fd), nil
		// The verifier fails with EAGAIN when a signal arrives, and Go's scheduler sends
		// signals to preempt goroutines.
		case errno != unix.EAGAIN || command != unix.BPF_PROG_LOAD:
			return -1, os.NewSyscallError(name, errno)
		}
	}
}

func createMap(kind, keySize, valueSize, entries, flags uint32) (int, error) {
	return bpf("creating a map", unix.BPF_MAP_CREATE, &[5]uint32{kind, keySize, valueSize, entries, flags})
}

func updateMap[Key, Value any](mapFD int, key *Key, value *Value) error {
	_, err := bpf("updating a map", unix.BPF_MAP_UPDATE_ELEM, &struct {
		_     structs.HostLayout
		mapFD uint32
		key   *Key
		value *Value
	}{mapFD: uint32(mapFD), key: key, value: value})
	return err
}

func loadProgram(kind, attachType uint32, code []byte) (int, error) {
	// A program whose licence is not GPL-compatible cannot call the helpers that read kernel
	// memory.
	licence := []byte("Apache-2.0\x00")
	return bpf("loading", unix.BPF_PROG_LOAD, &struct {
		_             structs.HostLayout
		kind, count   uint32
		code, licence *byte
		_             [6]uint32 // the log, the kernel's version and flags
		name          [unix.BPF_OBJ_NAME_LEN]byte
		_, attachType uint32
	}{
		kind: kind, count: uint32(len(code) / instructionSize), code: unsafe.SliceData(code), licence: &licence[0],
		name: [unix.BPF_OBJ_NAME_LEN]byte{'s', 'b', 'x', 'c'}, attachType: attachType,
	})
}

func attachProgram(cgroup, program int, attachType uint32) error {
	_, err := bpf("attaching", unix.BPF_PROG_ATTACH, &[4]uint32{uint32(cgroup), uint32(program), attachType, unix.BPF_F_ALLOW_MULTI})
	return err
}
