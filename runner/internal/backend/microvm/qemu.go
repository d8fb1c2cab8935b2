package microvm

import (
	"fmt"
	"strings"
)

type qemu struct{}

func (qemu) name() string { return "qemu" }

func (qemu) program() string { return "qemu-system-x86_64" }

func (qemu) command(m machine) (args, env []string) {
	kernel := "console=ttyS0 loglevel=1 panic=-1 reboot=t pci=off edd=off cryptomgr.notests"
	accel := "-accel kvm -cpu host"
	if !m.KVM {
		// The guest sees the host's counter, and on a busy host cannot calibrate it. No mitigation has an effect on an emulated processor.
		kernel += fmt.Sprintf(" tsc_early_khz=%d tsc=reliable mitigations=off no5lvl init_on_alloc=0", counterKilohertz())
		accel = "-accel tcg,thread=multi,tb-size=64 -cpu max"
	}
	line := fmt.Sprintf(`%s -nodefaults -no-user-config -display none -no-reboot -serial stdio -L /usr/share/qemu -L /usr/share/seabios
		-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny
		-machine microvm,pit=off,pic=off,rtc=on,memory-backend=ram %s -smp %d -m %[4]dB -object memory-backend-memfd,id=ram,size=%[4]d,share=on
		-kernel %s -initrd %s -global virtio-mmio.force-legacy=false
		-chardev socket,id=channel,fd=%d -device virtio-serial-device,max_ports=2 -device virtserialport,chardev=channel,nr=1`,
		monitorFile, accel, m.CPUs, m.Memory, kernelFile, initrdFile, channelFD)
	for i, s := range shares {
		line += fmt.Sprintf(" -chardev socket,id=%[1]s,fd=%[2]d -device vhost-user-fs-device,chardev=%[1]s,tag=%[1]s", s.tag, firstShareFD+i)
	}
	if n := m.Network; n != nil {
		kernel += " network=1"
		line += fmt.Sprintf(" -device virtio-net-device,netdev=net -netdev user,id=net,net=%s,ipv6-net=%s,restrict=%t", subnet4, subnet6, !n.Egress)
		for i, port := range n.Published {
			line += fmt.Sprintf(",hostfwd=tcp:%s:%d-%s:%d", monitorAddress, port, guest4, entryPort(i))
		}
	}
	// QEMU looks for its modules relative to its own path, which is another in the sandbox.
	return append(strings.Fields(line), "-append", kernel), []string{"QEMU_MODULE_DIR=/usr/lib/x86_64-linux-gnu/qemu"}
}
