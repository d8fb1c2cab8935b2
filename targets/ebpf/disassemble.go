package ebpf

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/cilium/ebpf/asm"
)

// Disassemble lists a program, one instruction per line.
//
// Deprecated: This formats the output of sbxc inspect, and is not meant for embedders.
func Disassemble(code []byte) []string {
	instructions, err := asm.AppendInstructions(nil, bytes.NewReader(code), binary.LittleEndian, "linux")
	if err != nil {
		return []string{"not an eBPF program: " + err.Error()}
	}
	var lines []string
	for at := instructions.Iterate(); at.Next(); {
		lines = append(lines, fmt.Sprintf("%04d  %v", at.Offset, at.Ins))
	}
	return lines
}
