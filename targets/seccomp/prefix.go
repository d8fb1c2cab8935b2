package seccomp

import (
	"encoding/binary"
	"fmt"
	"math"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
)

// These are offsets in struct seccomp_data, and a filter's return values.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16

	returnKill  = 0x80000000
	returnErrno = 0x00050000
	returnAllow = 0x7fff0000
)

// assemblePrefix returns code that decides the given calls, which are in ascending order.
// Any other call falls through to the filter that follows the code.
func assemblePrefix(audit uint32, calls []call) ([]byte, error) {
	body := []bpf.Instruction{bpf.LoadAbsolute{Off: offsetNumber, Size: 4}}
	for len(calls) > 0 {
		action, err := assembleRules(calls[0])
		if err != nil {
			return nil, err
		}
		run := 1
		for run < len(calls) && calls[run].continues(calls[run-1]) {
			run++
		}
		first, last, skip := calls[0].number, calls[run-1].number, uint8(len(action))
		if first == last {
			body = append(body, bpf.JumpIf{Cond: bpf.JumpEqual, Val: first, SkipFalse: skip})
		} else {
			body = append(body,
				bpf.JumpIf{Cond: bpf.JumpGreaterThan, Val: last, SkipTrue: skip + 1},
				bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: first, SkipFalse: skip})
		}
		body, calls = append(body, action...), calls[run:]
	}
	code, err := bpf.Assemble(append([]bpf.Instruction{
		bpf.LoadAbsolute{Off: offsetArch, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: audit, SkipTrue: 1},
		bpf.Jump{Skip: uint32(len(body))},
	}, body...))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.LittleEndian, code)
}

// continues reports whether both calls can be decided by one range check.
func (c call) continues(previous call) bool {
	return c.number == previous.number+1 && c.unchecked() && previous.unchecked() && c.rules[0].allow == previous.rules[0].allow
}

// assembleRules returns code in which every path ends in a return. It supports only what
// the recent calls need: a mask on the low half of one argument.
func assembleRules(c call) (code []bpf.Instruction, err error) {
	for _, r := range c.rules {
		switch {
		case !r.allow:
			continue
		case len(r.when) == 0:
			return []bpf.Instruction{bpf.RetConstant{Val: returnAllow}}, nil
		case len(r.when) > 1 || r.when[0].Op != specs.OpMaskedEqual || r.when[0].Value > lowWord || len(code) > math.MaxInt8:
			return nil, fmt.Errorf("cannot assemble the argument check of %s", c.name)
		}
		code = append(code,
			bpf.LoadAbsolute{Off: offsetArgs + 8*uint32(r.when[0].Index), Size: 4},
			bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(r.when[0].Value)},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(r.when[0].ValueTwo), SkipFalse: 1},
			bpf.RetConstant{Val: returnAllow})
	}
	return append(code, bpf.RetConstant{Val: returnErrno | eperm}), nil
}
