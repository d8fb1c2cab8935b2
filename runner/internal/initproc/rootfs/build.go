// Package rootfs builds the sandbox's file tree in its own mount namespace.
//
// The namespace's real root is a small tmpfs, the base, which holds the sources of
// generated directories, masks and pins. The sandbox's root is mounted on top of the base,
// so only descriptors that init already holds can reach it.
package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Root is a built tree, which the calling process has entered.
type Root struct {
	// Proc is open on the sandbox's /proc, whether or not the workload sees it.
	Proc int
	// WritableProc is open on another one if the files ask for it and the host allows it, or is negative.
	WritableProc int
	// Scratch is open on the file system behind all scratch, or negative.
	Scratch int

	// Twin is open on the writable copy of the tree, once MakeTwin has made one.
	Twin int

	// Host is open on the host's root if that was kept for a runtime, or negative.
	Host int

	// base is open on the base file system.
	base  int
	masks masks
	// generated maps each mount that nothing backs to its directory in the base.
	generated map[string]string
}

type builder struct {
	*Root
	files *protocol.Files
	rules *landlock.Ruleset
	// dirs holds some of the tree's directories open, and backings has the backing of every mount.
	dirs     map[string]directory
	backings map[string]policy.Backing
	// readOnlyLater are the generated directories and protected scratch. They stay writable
	// until everything is mounted.
	readOnlyLater []int
}

// Build makes the tree, adds its rights to rules, and makes it the process's root.
func Build(files *protocol.Files, rules *landlock.Ruleset) (*Root, error) {
	defer unix.Umask(unix.Umask(0))
	b := &builder{Root: &Root{WritableProc: -1, Scratch: -1, Host: -1, generated: map[string]string{}}, files: files, rules: rules, dirs: map[string]directory{}, backings: map[string]policy.Backing{}}
	// A mount that the host makes later would arrive without our flags.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, failure(protocol.StageNamespaces, os.NewSyscallError("mount", err))
	}
	var err error
	// The kernel makes a new /proc only while the host's is fully visible.
	if b.Proc, err = create("proc", restrictedAttr); err != nil {
		return nil, failure(protocol.StageProc, err)
	}
	if files.WritableProc {
		if proc, err := create("proc", restrictedAttr&^unix.MOUNT_ATTR_RDONLY, "subset", "pid"); err == nil {
			b.WritableProc = proc
		}
	}
	switchRoot := b.leaveHost
	if files.KeepHost {
		switchRoot = b.keepHost
	}
	if err := switchRoot(); err != nil {
		return nil, err
	}
	if err := b.makeMasks(); err != nil {
		return nil, err
	}
	if err := b.mountAll(); err != nil {
		return nil, err
	}
	return b.Root, b.finish()
}

func failure(stage protocol.Stage, err error) error {
	f := &protocol.Failure{Stage: stage, Message: err.Error()}
	errors.As(err, &f.Errno)
	return f
}

// hostDir is the directory of the base that has the host's files while the tree is being built.
const hostDir = "host"

// leaveHost makes the base the root, and moves the host's mounts to hostDir.
func (b *builder) leaveHost() (err error) {
	if b.base, err = create("tmpfs", restrictedAttr&^unix.MOUNT_ATTR_RDONLY, "mode", "0700"); err != nil {
		return err
	}
	if err := errors.Join(unix.Mkdirat(b.base, hostDir, 0o700), attach(b.base, unix.AT_FDCWD, "/")); err != nil {
		return err
	}
	if err := unix.Fchdir(b.base); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("pivot_root", unix.PivotRoot(".", hostDir))
}

// mountAll makes the mounts from within hostDir, one at a time so that their number needs no descriptors, and then
// drops the host's files.
func (b *builder) mountAll() error {
	if err := errors.Join(unix.Fchdir(b.base), unix.Chdir(hostDir)); err != nil {
		return os.NewSyscallError("chdir", err)
	}
	for i := range b.files.Mounts {
		m, tree := &b.files.Mounts[i], -1
		if m.Source != "" {
			var err error
			if tree, err = cloneSource(m); err != nil {
				return fmt.Errorf("cannot mount %s: %w", m.Source, err)
			}
		}
		if err := b.mount(i, tree); err != nil {
			return fmt.Errorf("mounting %s: %w", m.Path, err)
		}
		b.closeSpareDirs()
	}
	if err := unix.Fchdir(b.base); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(hostDir, unix.MNT_DETACH))
}

func (b *builder) mount(index, tree int) (err error) {
	m := &b.files.Mounts[index]
	if m.Path == "/" {
		if m.Source == "" {
			tree, err = b.makeTree(index)
		}
		if err != nil {
			return err
		}
		if b.files.KeepHost {
			return b.register(m, tree, b.attachHidden(tree, path.Base(RuntimeTree)))
		}
		return b.register(m, tree, attach(tree, b.base, ""))
	}
	parent, name, err := b.parentOf(m.Path)
	if err != nil {
		return err
	}
	if m.Backing == policy.BackedByRunner && parent.backing == policy.BackedByNothing && !m.Closed {
		if err := writeFile(parent.fd, name, m.Content, 0o444); !errors.Is(err, unix.EEXIST) {
			return errors.Join(err, b.allowFile(parent.fd, name, m.Rights))
		}
	}
	if m.Source == "" {
		if tree, err = b.makeTree(index); err != nil {
			return err
		}
	}
	if err := parent.ensureMountPoint(name, m.File); err != nil {
		return err
	}
	return b.register(m, tree, attach(tree, parent.fd, name))
}

// register records a tree that was attached, and adds its Landlock rule.
func (b *builder) register(m *protocol.Mount, tree int, attached error) error {
	if attached != nil {
		return attached
	}
	b.dirs[m.Path], b.backings[m.Path] = directory{tree, m.Backing}, m.Backing
	if private(m) && !m.Rights.Has(policy.MayWrite) {
		b.readOnlyLater = append(b.readOnlyLater, tree)
	}
	rights := m.Rights
	if m.Closed {
		return nil
	} else if b.files.Programs != nil {
		rights &^= policy.MayExecute
	}
	return b.rules.Allow(tree, rights, m.File)
}

func (b *builder) allowFile(dir int, name string, rights policy.Rights) error {
	fd, err := hostpath.Open(dir, name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return b.rules.Allow(fd, rights, true)
}

// makeTree makes a mount that has no source on the host.
func (b *builder) makeTree(index int) (int, error) {
	m, name := &b.files.Mounts[index], strconv.Itoa(index)
	switch m.Backing {
	case policy.BackedByProc:
		return b.Proc, nil
	case policy.BackedByPts:
		return create("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode", "0666", "mode", "0620", "max", "256")
	case policy.BackedByScratch:
		return b.makeScratch(name, m)
	case policy.BackedByRunner:
		if err := writeFile(b.base, name, m.Content, 0o444); err != nil {
			return -1, err
		}
		return clone(b.base, name, restrictedAttr)
	}
	mode := uint32(traverseOnlyMode)
	if m.Rights.Has(policy.MayRead) {
		mode = 0o555
	}
	if err := unix.Mkdirat(b.base, name, mode); err != nil {
		return -1, err
	}
	b.generated[m.Path] = name
	tree, err := clone(b.base, name, 0)
	b.readOnlyLater = append(b.readOnlyLater, tree)
	return tree, err
}

// makeScratch returns a directory of the one file system that all scratch shares.
func (b *builder) makeScratch(name string, m *protocol.Mount) (_ int, err error) {
	if b.Scratch < 0 {
		// Empty files take memory too, so the size bounds their number.
		size, inodes := b.files.Scratch, int64(0)
		if size > 0 {
			inodes = max(size/1024, 1024)
		}
		b.Scratch, err = create("tmpfs", 0, "size", strconv.FormatInt(size, 10), "nr_inodes", strconv.FormatInt(inodes, 10))
		if err != nil {
			return -1, err
		}
		if err := b.attachHidden(b.Scratch, "scratch"); err != nil {
			return -1, err
		}
	}
	mode := uint32(0o755)
	if m.Path == "/tmp" || m.Path == "/var/tmp" || m.Path == "/dev/shm" {
		mode = 0o777 | unix.S_ISVTX
	}
	if err := unix.Mkdirat(b.Scratch, name, mode); err != nil {
		return -1, err
	}
	return clone(b.Scratch, name, attributes(m))
}

// attachHidden attaches a tree to the base, where the workload cannot see it.
func (r *Root) attachHidden(tree int, name string) error {
	if err := unix.Mkdirat(r.base, name, 0o700); err != nil {
		return err
	}
	return attach(tree, r.base, name)
}

func (b *builder) finish() error {
	if b.backings["/proc"] == policy.BackedByProc {
		if err := b.maskKernelSecrets(b.files.Root); err != nil {
			return err
		}
	}
	for _, dir := range b.files.Dirs {
		if _, _, err := b.parentOf(path.Join(dir, "child")); err != nil {
			return fmt.Errorf("making %s: %w", dir, err)
		}
	}
	for _, link := range b.files.Links {
		if err := b.link(link); err != nil {
			return fmt.Errorf("linking %s: %w", link.Path, err)
		}
		b.closeSpareDirs()
	}
	for _, tree := range b.readOnlyLater {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return os.NewSyscallError("mount_setattr", err)
		}
	}
	if err := unix.Fchdir(b.dirs["/"].fd); err != nil {
		return os.NewSyscallError("fchdir", err)
	}
	if err := unix.Chroot("."); err != nil {
		return os.NewSyscallError("chroot", err)
	}
	for _, program := range b.files.Programs {
		if err := b.allowFile(unix.AT_FDCWD, program, policy.MayExecute); err != nil {
			return err
		}
	}
	for _, f := range b.dirs {
		if f.fd != b.Proc {
			unix.Close(f.fd)
		}
	}
	return nil
}

// ScratchIsFull reports whether scratch has no room for another block or file.
func (r *Root) ScratchIsFull() bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(r.Scratch, &stat) == nil && (stat.Bavail == 0 || stat.Ffree == 0)
}
