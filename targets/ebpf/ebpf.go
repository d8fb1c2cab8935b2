// Package ebpf assembles the programs for a sandbox's cgroup: a device allowlist,
// and a second check of connect and sendmsg.
package ebpf

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/cilium/ebpf/asm"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// Compile returns the programs for a policy and its network plan. It omits the socket
// programs when there is no ruleset, because then no traffic can leave the namespace, and
// when the ruleset is too long for the kernel to verify at each launch.
//
// Deprecated: Use [github.com/sbxc/sbxc/compile.Compile], and read the bundle's EBPF
// field.
func Compile(p *policy.Policy, network bundle.Network) (bundle.EBPF, error) {
	sources := []*program{devices(p)}
	if set := network.Ruleset; set != nil && countRanges(set.Steer) <= maxRanges {
		sources = append(sources,
			connect(bundle.HookConnect4, set), connect(bundle.HookConnect6, set),
			sendmsg(bundle.HookSendmsg4, set), sendmsg(bundle.HookSendmsg6, set))
	}
	plan := bundle.EBPF{Version: bundle.Format}
	for _, source := range sources {
		var code bytes.Buffer
		if err := source.code.Marshal(&code, binary.LittleEndian); err != nil {
			return plan, fmt.Errorf("assembling the %s program: %w", source.hook, err)
		}
		plan.Programs = append(plan.Programs, bundle.Program{Hook: source.hook, Code: code.Bytes()})
	}
	return plan, nil
}

// Every program ends at one of these labels.
const (
	allow  = "allow"
	refuse = "refuse"
)

// context is the register that keeps the program's argument.
const context = asm.R6

type program struct {
	hook   bundle.Hook
	code   asm.Instructions
	labels int
	// pendingLabel is the label to put on the next instruction.
	pendingLabel string
}

func newProgram(hook bundle.Hook) *program {
	return &program{hook: hook, code: asm.Instructions{asm.Mov.Reg(context, asm.R1)}}
}

func (p *program) emit(code ...asm.Instruction) {
	if p.pendingLabel != "" {
		code[0], p.pendingLabel = code[0].WithSymbol(p.pendingLabel), ""
	}
	p.code = append(p.code, code...)
}

func (p *program) newLabel() string {
	p.labels++
	return fmt.Sprint("l", p.labels)
}

// place puts a label on the next instruction.
func (p *program) place(label string) {
	if p.pendingLabel != "" {
		// An instruction can have only one label.
		p.emit(asm.Ja.Label(label))
	}
	p.pendingLabel = label
}

// finish ends the program. Any path that has not jumped to allow is refused.
func (p *program) finish() *program {
	p.place(refuse)
	p.emit(asm.Mov.Imm(asm.R0, 0), asm.Return())
	p.place(allow)
	p.emit(asm.Mov.Imm(asm.R0, 1), asm.Return())
	return p
}
