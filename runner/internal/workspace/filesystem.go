package workspace

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// remoteFileSystems can change without raising an inotify event on this machine.
var remoteFileSystems = []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC, unix.FUSE_SUPER_MAGIC}

// casefoldFlag is FS_CASEFOLD_FL.
const casefoldFlag = 0x40000000

// guardedMounts returns the grants, and the host's mounts inside them, in which a guard may apply.
func guardedMounts(plan *resolve.Plan) []string {
	dirs := hostpath.MountPoints()
	for _, region := range plan.Tree.Regions() {
		dirs = append(dirs, region.Path)
	}
	slices.Sort(dirs)
	return slices.DeleteFunc(slices.Compact(dirs), func(abs string) bool {
		at := plan.Tree.At(abs)
		if region := at.Region(); region.Backing != policy.BackedByHost || region.Grants[0].System || at.Guard().Denies() {
			return true
		}
		names, anywhere := at.Beneath()
		underGit := plan.Guards.Git != nil && slices.ContainsFunc(plan.Guards.Git.Roots, func(root string) bool { return policy.Within(abs, root) })
		return len(names) == 0 && !anywhere && !underGit
	})
}

// FileSystemWarnings names the guarded directories on whose file system a guard cannot hold in full.
func FileSystemWarnings(plan *resolve.Plan) (warnings []string) {
	var remote, folded []string
	for _, abs := range guardedMounts(plan) {
		dir, err := os.OpenFile(abs, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			continue
		}
		var stat unix.Statfs_t
		if unix.Fstatfs(int(dir.Fd()), &stat) == nil && slices.Contains(remoteFileSystems, uint32(stat.Type)) {
			remote = append(remote, abs)
		}
		if ignoresCase(dir) {
			folded = append(folded, abs)
		}
		dir.Close()
	}
	if folded != nil {
		warnings = append(warnings, fmt.Sprintf("names in %s ignore case, so another spelling can get past the policy's guards; use a case-sensitive directory", nameSome(plan, folded)))
	}
	if remote != nil {
		warnings = append(warnings, fmt.Sprintf("%s is on a network or FUSE file system, so a denied file that another machine creates during the run is not masked", nameSome(plan, remote)))
	}
	return warnings
}

// ignoresCase asks the file system, or else looks one of the directory's names up in another case.
func ignoresCase(dir *os.File) bool {
	if flags, err := unix.IoctlGetUint32(int(dir.Fd()), unix.FS_IOC_GETFLAGS); err == nil && flags&casefoldFlag != 0 {
		return true
	}
	names, _ := dir.Readdirnames(16)
	for _, name := range names {
		other := strings.ToUpper(name)
		if other == name {
			other = strings.ToLower(name)
		}
		if other == name {
			continue
		}
		var stat unix.Stat_t
		if unix.Fstatat(int(dir.Fd()), other, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return false
		}
		// The directory may really have both names.
		rest, _ := dir.Readdirnames(-1)
		return !slices.Contains(append(names, rest...), other)
	}
	return false
}
