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

// Compile returns the programs for a policy and its network plan. The socket
// programs are left out when there is no ruleset, as nothing then leads out of the
// namespace, and when the ruleset is too long for the kernel to verify at each launch.
func Compile(p *policy.Policy, network bundle.Network) (bundle.EBPF, error) {
	sources := []*program{devices(p)}
	if set := network.Ruleset; set != nil && countRanges(set.Steer) <= mostRanges {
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

// context holds the program's argument throughout.
const context = asm.R6

type program struct {
	hook   bundle.Hook
	code   asm.Instructions
	labels int
	// here is the label that the next instruction takes.
	here string
}

func newProgram(hook bundle.Hook) *program {
	return &program{hook: hook, code: asm.Instructions{asm.Mov.Reg(context, asm.R1)}}
}

func (p *program) emit(code ...asm.Instruction) {
	if p.here != "" {
		code[0], p.here = code[0].WithSymbol(p.here), ""
	}
	p.code = append(p.code, code...)
}

func (p *program) newLabel() string {
	p.labels++
	return fmt.Sprint("l", p.labels)
}

// place puts a label on the next instruction.
func (p *program) place(label string) {
	if p.here != "" {
		// An instruction takes only one.
		p.emit(asm.Ja.Label(label))
	}
	p.here = label
}

// finish refuses whatever has not jumped to allow.
func (p *program) finish() *program {
	p.place(refuse)
	p.emit(asm.Mov.Imm(asm.R0, 0), asm.Return())
	p.place(allow)
	p.emit(asm.Mov.Imm(asm.R0, 1), asm.Return())
	return p
}
