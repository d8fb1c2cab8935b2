package ebpf

import (
	"io/fs"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// maxDevices is the size of the device map, which is created before the devices are known.
const maxDevices = 1024

// Devices maps each granted device to its allowed accesses, as BPF_DEVCG_ACC bits.
type Devices map[bundle.DeviceKey]uint32

// Grant adds the device at path, or those beneath it on the same file system.
func (d Devices) Grant(path string, write bool) {
	var top unix.Stat_t
	if unix.Lstat(path, &top) != nil {
		return
	}
	// A device that cannot be listed or examined stays denied.
	_ = filepath.WalkDir(path, func(path string, _ fs.DirEntry, _ error) error {
		var node unix.Stat_t
		if unix.Lstat(path, &node) != nil {
			return nil
		}
		if node.Mode&unix.S_IFMT == unix.S_IFDIR && node.Dev != top.Dev {
			return filepath.SkipDir
		}
		d.add(&node, write)
		return nil
	})
}

// GrantOpen adds the device that a descriptor refers to, if it refers to one, so that the
// workload can reopen it through a path such as /dev/stdout.
func (d Devices) GrantOpen(fd int) {
	var node unix.Stat_t
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && unix.Fstat(fd, &node) == nil {
		d.add(&node, flags&unix.O_ACCMODE != unix.O_RDONLY)
	}
}

func (d Devices) add(node *unix.Stat_t, write bool) {
	key := bundle.DeviceKey{Type: unix.BPF_DEVCG_DEV_CHAR, Major: unix.Major(node.Rdev), Minor: unix.Minor(node.Rdev)}
	if kind := node.Mode & unix.S_IFMT; kind == unix.S_IFBLK {
		key.Type = unix.BPF_DEVCG_DEV_BLOCK
	} else if kind != unix.S_IFCHR {
		return
	}
	if d[key] |= unix.BPF_DEVCG_ACC_READ; write {
		d[key] |= unix.BPF_DEVCG_ACC_WRITE
	}
}

func (p *Programs) deviceMap() (_ int, err error) {
	if p.devices < 0 {
		p.devices, err = createMap(unix.BPF_MAP_TYPE_HASH, uint32(unsafe.Sizeof(bundle.DeviceKey{})), 4, maxDevices, unix.BPF_F_NO_PREALLOC)
	}
	return p.devices, err
}
