// Package prober makes system calls inside a sandbox on behalf of code outside it.
//
// The prober is a static program of about thirty instructions: it reads a call, makes it
// and writes the result. It has one thread, and needs no files, no loader and no memory
// allocation, so it runs under policies that no ordinary program could.
package prober

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"runtime"
)

const (
	textAddress  = 0x100000
	frameAddress = 0x200000
	// frameCapacity is enough for a frame and two paths.
	frameCapacity = 16 << 10
	// codeSize is enough for the loop on each architecture.
	codeSize = 128
)

// frame is one call, as the loop reads it. The data that its arguments point to follows it.
type frame struct {
	Number uint64
	Args   [6]uint64
	// ExitOn is the result on which the loop exits without replying, as a forked child must.
	ExitOn int64
}

// code returns the loop's instructions.
func code() *[codeSize]byte

// Program returns the prober as an executable file.
func Program() []byte {
	const headerSize, segmentSize, pageSize = 64, 56, 64 << 10
	const codeOffset = headerSize + 2*segmentSize
	header := elf.Header64{
		Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Entry: textAddress + codeOffset, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 2,
	}
	if runtime.GOARCH == "arm64" {
		header.Machine = uint16(elf.EM_AARCH64)
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	file := struct {
		Header      elf.Header64
		Text, Frame elf.Prog64
		Code        [codeSize]byte
	}{
		header,
		elf.Prog64{
			Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: textAddress,
			Filesz: codeOffset + codeSize, Memsz: codeOffset + codeSize, Align: pageSize,
		},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Vaddr: frameAddress, Memsz: frameCapacity, Align: pageSize},
		*code(),
	}
	var out bytes.Buffer
	// Writing a fixed-size value to a buffer cannot fail.
	_ = binary.Write(&out, binary.LittleEndian, file)
	return out.Bytes()
}
