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

// ErrUnprivileged means that the caller may not load cgroup programs.
var ErrUnprivileged = errors.New("it needs root, or CAP_BPF and CAP_NET_ADMIN")

// Privileged reports whether the process has the capabilities that [Load] needs. It also
// returns true for root in a user namespace, which the kernel then refuses.
func Privileged() bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	has := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	return has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_NET_ADMIN)
}

type loadedProgram struct {
	fd         int
	hook       bundle.Hook
	attachType uint32
}

// Programs holds one sandbox's loaded programs. The caller must close it.
type Programs struct {
	programs []loadedProgram
	// devices is the descriptor of the device map, or negative if there is none.
	devices  int
	refusals *cilium.Map
	reader   *refusalReader
}

// Load loads the programs into the kernel, which verifies them.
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
	kind, attachType, mapFD := uint32(unix.BPF_PROG_TYPE_CGROUP_SOCK_ADDR), uint32(0), -1
	switch program.Hook {
	case bundle.HookDevices:
		kind, attachType = unix.BPF_PROG_TYPE_CGROUP_DEVICE, unix.BPF_CGROUP_DEVICE
		mapFD, err = p.deviceMap()
	case bundle.HookConnect4:
		attachType = unix.BPF_CGROUP_INET4_CONNECT
		mapFD, err = p.refusalRing()
	case bundle.HookConnect6:
		attachType = unix.BPF_CGROUP_INET6_CONNECT
		mapFD, err = p.refusalRing()
	case bundle.HookSendmsg4:
		attachType = unix.BPF_CGROUP_UDP4_SENDMSG
	case bundle.HookSendmsg6:
		attachType = unix.BPF_CGROUP_UDP6_SENDMSG
	default:
		err = errors.New("unknown hook")
	}
	if err != nil {
		return err
	}
	if len(program.Code)%instructionSize != 0 {
		return errors.New("its last instruction is truncated")
	}
	fd, err := loadProgram(kind, attachType, bindMap(program.Code, mapFD))
	if err == nil {
		p.programs = append(p.programs, loadedProgram{fd, program.Hook, attachType})
	}
	return err
}

// bindMap rewrites every map reference in the code to mapFD, so that a program cannot refer to
// any other descriptor of this process.
func bindMap(code []byte, mapFD int) []byte {
	code = bytes.Clone(code)
	for instruction := range slices.Chunk(code, instructionSize) {
		if source := instruction[1] >> 4; instruction[0] == unix.BPF_LD|unix.BPF_IMM|unix.BPF_DW && source != 0 {
			binary.LittleEndian.PutUint32(instruction[4:], uint32(mapFD))
		}
	}
	return code
}

// Attach attaches the programs to a cgroup v2 directory, in addition to any that its ancestors
// have. devices lists the devices that are granted beyond the system base.
func (p *Programs) Attach(cgroup string, devices Devices) error {
	for key, access := range devices {
		if err := updateMap(p.devices, &key, &access); err != nil {
			return fmt.Errorf("granting %d devices (the limit is %d): %w", len(devices), maxDevices, err)
		}
	}
	cgroupFD, err := unix.Open(cgroup, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: cgroup, Err: err}
	}
	defer unix.Close(cgroupFD)
	for _, program := range p.programs {
		if err := attachProgram(cgroupFD, program.fd, program.attachType); err != nil {
			return fmt.Errorf("the %s program: %w", program.hook, err)
		}
	}
	return nil
}

// Close reports the remaining refusals and closes the descriptors. The programs stay attached.
func (p *Programs) Close() {
	if p.reader != nil {
		p.reader.stop()
	}
	_ = p.refusals.Close() // Close accepts a nil map.
	if p.devices >= 0 {
		unix.Close(p.devices)
	}
	for _, program := range p.programs {
		unix.Close(program.fd)
	}
}
