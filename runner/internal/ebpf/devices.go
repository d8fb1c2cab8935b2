package ebpf

import (
	"encoding/binary"
	"io/fs"
	"path/filepath"

	cilium "github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/compile/bundle"
)

// Devices holds what may be done to each granted device, as BPF_DEVCG_ACC bits.
type Devices map[bundle.DeviceKey]uint32

// Grant adds the device at path, or those beneath it on the same file system.
func (d Devices) Grant(path string, write bool) {
	access := uint32(unix.BPF_DEVCG_ACC_READ)
	if write {
		access |= unix.BPF_DEVCG_ACC_WRITE
	}
	var top unix.Stat_t
	if unix.Lstat(path, &top) != nil {
		return
	}
	// What cannot be listed or looked at stays refused.
	_ = filepath.WalkDir(path, func(path string, _ fs.DirEntry, _ error) error {
		var node unix.Stat_t
		if unix.Lstat(path, &node) != nil {
			return nil
		}
		key := bundle.DeviceKey{Type: unix.BPF_DEVCG_DEV_CHAR, Major: unix.Major(node.Rdev), Minor: unix.Minor(node.Rdev)}
		switch node.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			if node.Dev != top.Dev {
				return filepath.SkipDir
			}
		case unix.S_IFBLK:
			key.Type = unix.BPF_DEVCG_DEV_BLOCK
			fallthrough
		case unix.S_IFCHR:
			d[key] |= access
		}
		return nil
	})
}

func (p *Programs) deviceMap(devices Devices) (_ *cilium.Map, err error) {
	if p.devices != nil {
		return p.devices, nil
	}
	spec := cilium.MapSpec{
		Type: cilium.Hash, KeySize: uint32(binary.Size(bundle.DeviceKey{})), ValueSize: 4, MaxEntries: uint32(max(len(devices), 1)),
	}
	for key, access := range devices {
		spec.Contents = append(spec.Contents, cilium.MapKV{Key: key, Value: access})
	}
	p.devices, err = cilium.NewMap(&spec)
	return p.devices, err
}
