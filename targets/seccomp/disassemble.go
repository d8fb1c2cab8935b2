package seccomp

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"

	"golang.org/x/net/bpf"

	"github.com/sbxc/sbxc/compile/bundle"
)

// Disassemble lists a filter, one instruction per line, with the names of calls, fields
// and return values. Jumps show their target line.
//
// Deprecated: This formats the output of sbxc inspect, and is not meant for embedders.
func Disassemble(code []byte, arch bundle.Arch) []string {
	constants, _ := architectureOf(arch)
	raw := make([]bpf.RawInstruction, len(code)/8)
	_, _ = binary.Decode(code, binary.LittleEndian, raw) // raw is sized to fit.
	l := listing{arch: arch, audit: constants.audit, names: maps.Collect(constants.each), loaded: map[int]string{}}
	lines := make([]string, len(raw))
	for at, instruction := range raw {
		lines[at] = fmt.Sprintf("%04d  %s", at, l.describe(at, instruction.Disassemble()))
	}
	return lines
}

type listing struct {
	arch  bundle.Arch
	audit uint32
	names map[uint32]string
	// loaded names the field that is in the accumulator on reaching each instruction. It
	// is empty where paths disagree. Jumps go only forward, so one pass is enough.
	loaded map[int]string
}

// flow records that control passes to an instruction, and returns its line.
func (l listing) flow(to int, field string) string {
	if other, seen := l.loaded[to]; seen && other != field {
		field = ""
	}
	l.loaded[to] = field
	return fmt.Sprintf("%04d", to)
}

func (l listing) describe(at int, instruction bpf.Instruction) string {
	field, next := l.loaded[at], at+1
	switch i := instruction.(type) {
	case bpf.LoadAbsolute:
		l.flow(next, fieldAt(i.Off))
		return "load " + fieldAt(i.Off)
	case bpf.RetConstant:
		return "return " + actionName(i.Val)
	case bpf.Jump:
		return "goto " + l.flow(next+int(i.Skip), field)
	case bpf.JumpIf:
		operator := [...]string{
			bpf.JumpEqual: "==", bpf.JumpNotEqual: "!=", bpf.JumpGreaterThan: ">", bpf.JumpLessThan: "<",
			bpf.JumpGreaterOrEqual: ">=", bpf.JumpLessOrEqual: "<=", bpf.JumpBitsSet: "has", bpf.JumpBitsNotSet: "lacks",
		}[i.Cond]
		text := fmt.Sprintf("if %s %s %s goto %s", cmp.Or(field, "value"), operator, l.operand(field, i.Val), l.flow(next+int(i.SkipTrue), field))
		if otherwise := l.flow(next+int(i.SkipFalse), field); i.SkipFalse != 0 {
			text += " else " + otherwise
		}
		return text
	case bpf.ALUOpConstant:
		if i.Op == bpf.ALUOpAnd {
			l.flow(next, "masked")
			return fmt.Sprintf("and %#x", i.Val)
		}
	}
	l.flow(next, "")
	return fmt.Sprint(instruction)
}

func (l listing) operand(field string, value uint32) string {
	switch {
	case field == fieldAt(offsetArch) && value == l.audit:
		return string(l.arch)
	case field == fieldAt(offsetNumber) && l.names[value] != "":
		return fmt.Sprintf("%s (%d)", l.names[value], value)
	}
	return fmt.Sprintf("%#x", value)
}

func fieldAt(offset uint32) string {
	switch {
	case offset == offsetNumber:
		return "syscall"
	case offset == offsetArch:
		return "arch"
	case offset >= offsetArgs && offset%4 == 0:
		half := [...]string{"low", "high"}[offset/4%2]
		return fmt.Sprintf("arg%d.%s", (offset-offsetArgs)/8, half)
	}
	return fmt.Sprintf("[%d]", offset)
}

func actionName(action uint32) string {
	switch action {
	case returnAllow:
		return "ALLOW"
	case returnKill:
		return "KILL_PROCESS"
	case returnErrno | eperm:
		return "EPERM"
	case returnErrno | enosys:
		return "ENOSYS"
	}
	return fmt.Sprintf("%#x", action)
}
