// Package ebpf loads a bundle's eBPF programs and attaches them to a sandbox's
// cgroup. They stay attached until that cgroup is removed, also if the supervisor dies.
package ebpf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	cilium "github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// ErrUnprivileged says that the caller may not load programs for a cgroup.
var ErrUnprivileged = errors.New("it needs root, or CAP_BPF and CAP_NET_ADMIN")

// Privileged reports whether [Load] is worth a try. A user namespace's root passes,
// and is then refused by the kernel.
func Privileged() bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	has := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	return has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_NET_ADMIN)
}

type loadedProgram struct {
	*cilium.Program
	hook  bundle.Hook
	point cilium.AttachType
}

// Programs are one sandbox's programs, in the kernel. The caller must close them.
type Programs struct {
	programs []loadedProgram
	devices  *cilium.Map
	refusals *cilium.Map
	watch    *watch
}

// Load has the kernel verify the programs. It needs no cgroup yet, so that it can
// run while the sandbox starts. devices are those that the policy grants by path.
func Load(plan bundle.EBPF, devices Devices) (*Programs, error) {
	if !Privileged() {
		return nil, ErrUnprivileged
	}
	p := &Programs{}
	for _, program := range plan.Programs {
		if err := p.load(program, devices); err != nil {
			p.Close()
			if errors.Is(err, unix.EPERM) {
				return nil, ErrUnprivileged
			}
			return nil, fmt.Errorf("loading the %s program: %w", program.Hook, err)
		}
	}
	return p, nil
}

func (p *Programs) load(program bundle.Program, devices Devices) (err error) {
	// A licence other than the GPL also keeps the helpers that read kernel memory out of reach.
	spec := cilium.ProgramSpec{Type: cilium.CGroupSockAddr, License: "Apache-2.0"}
	var table *cilium.Map
	switch program.Hook {
	case bundle.HookDevices:
		spec.Type, spec.AttachType = cilium.CGroupDevice, cilium.AttachCGroupDevice
		table, err = p.deviceMap(devices)
	case bundle.HookConnect4:
		spec.AttachType = cilium.AttachCGroupInet4Connect
		table, err = p.refusalRing()
	case bundle.HookConnect6:
		spec.AttachType = cilium.AttachCGroupInet6Connect
		table, err = p.refusalRing()
	case bundle.HookSendmsg4:
		spec.AttachType = cilium.AttachCGroupUDP4Sendmsg
	case bundle.HookSendmsg6:
		spec.AttachType = cilium.AttachCGroupUDP6Sendmsg
	default:
		err = errors.New("no such hook")
	}
	if err != nil {
		return err
	}
	if spec.Instructions, err = decode(program.Code, table); err != nil {
		return err
	}
	loaded, err := cilium.NewProgram(&spec)
	if err == nil {
		p.programs = append(p.programs, loadedProgram{loaded, program.Hook, spec.AttachType})
	}
	return err
}

// decode points the code's map references at table.
func decode(code []byte, table *cilium.Map) (asm.Instructions, error) {
	instructions, err := asm.AppendInstructions(nil, bytes.NewReader(code), binary.LittleEndian, "linux")
	for i := 0; err == nil && i < len(instructions); i++ {
		switch {
		case !instructions[i].IsLoadFromMap():
		case table == nil:
			err = errors.New("it refers to a map, and its hook has none")
		default:
			err = instructions[i].AssociateMap(table)
		}
	}
	return instructions, err
}

// Attach puts the programs on a cgroup v2 folder, beside any that its ancestors have.
func (p *Programs) Attach(cgroup string) error {
	folder, err := os.Open(cgroup)
	if err != nil {
		return err
	}
	defer folder.Close()
	for _, program := range p.programs {
		if err := link.RawAttachProgram(link.RawAttachProgramOptions{
			Target: int(folder.Fd()), Program: program.Program, Attach: program.point, Flags: unix.BPF_F_ALLOW_MULTI,
		}); err != nil {
			return fmt.Errorf("attaching the %s program: %w", program.hook, err)
		}
	}
	return nil
}

// Hooks lists where the programs run.
func (p *Programs) Hooks() []bundle.Hook {
	hooks := make([]bundle.Hook, len(p.programs))
	for i, program := range p.programs {
		hooks[i] = program.hook
	}
	return hooks
}

// Close delivers the last refusals and lets go of the programs. It detaches nothing.
func (p *Programs) Close() {
	if p.watch != nil {
		p.watch.stop()
	}
	closers := []io.Closer{p.devices, p.refusals} // A nil map closes without complaint.
	for _, program := range p.programs {
		closers = append(closers, program)
	}
	for _, closer := range closers {
		_ = closer.Close()
	}
}
