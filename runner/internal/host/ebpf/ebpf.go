// Package ebpf loads a bundle's eBPF programs and attaches them to a sandbox's
// cgroup. They stay attached until that cgroup is removed, also if the supervisor dies.
package ebpf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	cilium "github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

const instructionSize = 8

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
	fd    int
	hook  bundle.Hook
	point uint32
}

// Programs are one sandbox's programs, in the kernel. The caller must close them.
type Programs struct {
	programs []loadedProgram
	// devices is the descriptor of a map, or negative.
	devices  int
	refusals *cilium.Map
	watch    *watch
}

// Load has the kernel verify the programs. It needs neither the cgroup nor the
// granted devices yet, so that it can run while the sandbox starts.
func Load(plan bundle.EBPF) (*Programs, error) {
	if !Privileged() {
		return nil, ErrUnprivileged
	}
	p := &Programs{devices: -1}
	for _, program := range plan.Programs {
		if err := p.load(program); err != nil {
			p.Close()
			if errors.Is(err, unix.EPERM) {
				return nil, ErrUnprivileged
			}
			return nil, fmt.Errorf("the %s program: %w", program.Hook, err)
		}
	}
	return p, nil
}

func (p *Programs) load(program bundle.Program) (err error) {
	kind, point, table := uint32(unix.BPF_PROG_TYPE_CGROUP_SOCK_ADDR), uint32(0), -1
	switch program.Hook {
	case bundle.HookDevices:
		kind, point = unix.BPF_PROG_TYPE_CGROUP_DEVICE, unix.BPF_CGROUP_DEVICE
		table, err = p.deviceMap()
	case bundle.HookConnect4:
		point = unix.BPF_CGROUP_INET4_CONNECT
		table, err = p.refusalRing()
	case bundle.HookConnect6:
		point = unix.BPF_CGROUP_INET6_CONNECT
		table, err = p.refusalRing()
	case bundle.HookSendmsg4:
		point = unix.BPF_CGROUP_UDP4_SENDMSG
	case bundle.HookSendmsg6:
		point = unix.BPF_CGROUP_UDP6_SENDMSG
	default:
		err = errors.New("no such hook")
	}
	if err != nil {
		return err
	}
	if len(program.Code)%instructionSize != 0 {
		return errors.New("its last instruction is cut short")
	}
	fd, err := loadProgram(kind, point, withMap(program.Code, table))
	if err == nil {
		p.programs = append(p.programs, loadedProgram{fd, program.Hook, point})
	}
	return err
}

// withMap points every reference of the code's to a map at table, so that none can
// name another descriptor of this process.
func withMap(code []byte, table int) []byte {
	code = bytes.Clone(code)
	for instruction := range slices.Chunk(code, instructionSize) {
		if source := instruction[1] >> 4; instruction[0] == unix.BPF_LD|unix.BPF_IMM|unix.BPF_DW && source != 0 {
			binary.LittleEndian.PutUint32(instruction[4:], uint32(table))
		}
	}
	return code
}

// Attach puts the programs on a cgroup v2 directory, beside any that its ancestors have.
// devices are those that the sandbox has beside the system base's.
func (p *Programs) Attach(cgroup string, devices Devices) error {
	for key, access := range devices {
		if err := putInMap(p.devices, &key, &access); err != nil {
			return fmt.Errorf("granting %d devices, of %d at most: %w", len(devices), mostDevices, err)
		}
	}
	directory, err := unix.Open(cgroup, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: cgroup, Err: err}
	}
	defer unix.Close(directory)
	for _, program := range p.programs {
		if err := attachProgram(directory, program.fd, program.point); err != nil {
			return fmt.Errorf("the %s program: %w", program.hook, err)
		}
	}
	return nil
}

// Close delivers the last refusals and lets go of the programs. It detaches nothing.
func (p *Programs) Close() {
	if p.watch != nil {
		p.watch.stop()
	}
	_ = p.refusals.Close() // A nil map closes without complaint.
	if p.devices >= 0 {
		unix.Close(p.devices)
	}
	for _, program := range p.programs {
		unix.Close(program.fd)
	}
}
