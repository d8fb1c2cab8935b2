package ebpf

import (
	"github.com/cilium/ebpf/asm"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// These are offsets in struct bpf_cgroup_dev_ctx, whose first field is access<<16 | type,
// and values of type and access.
const (
	deviceAccessType = 0
	deviceMajor      = 4
	deviceMinor      = 8

	characterDevice = 2
	accessMknod     = 1

	anyMinor = -1
)

// fixedDevices have the same numbers on every Linux machine.
var fixedDevices = [...]struct{ major, minor int32 }{
	{1, 3},          // /dev/null
	{1, 5},          // /dev/zero
	{1, 7},          // /dev/full
	{1, 8},          // /dev/random
	{1, 9},          // /dev/urandom
	{5, 0},          // /dev/tty
	{5, 2},          // /dev/ptmx
	{136, anyMinor}, // /dev/pts/*
}

// devices returns a program that allows opening the system base's devices and the devices
// in the map. It always denies mknod.
func devices(source *policy.Policy) *program {
	const access, kind, major, minor = asm.R7, asm.R2, asm.R3, asm.R4
	p := newProgram(bundle.HookDevices)
	p.emit(
		asm.LoadMem(kind, context, deviceAccessType, asm.Word),
		asm.Mov.Reg(access, kind),
		asm.RSh.Imm(access, 16),
		asm.And.Imm(kind, 0xffff),
		asm.LoadMem(major, context, deviceMajor, asm.Word),
		asm.LoadMem(minor, context, deviceMinor, asm.Word),
		asm.JSet.Imm(access, accessMknod, refuse),
	)
	if !source.NoSystem {
		lookUp := p.newLabel()
		p.emit(asm.JNE.Imm(kind, characterDevice, lookUp))
		for _, device := range fixedDevices {
			if device.minor == anyMinor {
				p.emit(asm.JEq.Imm(major, device.major, allow))
				continue
			}
			next := p.newLabel()
			p.emit(asm.JNE.Imm(major, device.major, next), asm.JEq.Imm(minor, device.minor, allow))
			p.place(next)
		}
		p.place(lookUp)
	}
	const key = -12 // a bundle.DeviceKey on the stack
	p.emit(
		asm.StoreMem(asm.RFP, key, kind, asm.Word),
		asm.StoreMem(asm.RFP, key+4, major, asm.Word),
		asm.StoreMem(asm.RFP, key+8, minor, asm.Word),
		asm.LoadMapPtr(asm.R1, 0),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, key),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, refuse),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
		asm.And.Reg(asm.R0, access),
		asm.JEq.Reg(asm.R0, access, allow),
	)
	return p.finish()
}
