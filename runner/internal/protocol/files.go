package protocol

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/initstart"
)

// A back end may run this binary once more inside the sandbox's file tree, as its guest.
// These paths belong to the guest.
const (
	GuestDir     = initstart.GuestDir
	GuestProgram = initstart.GuestProgram
	// GuestPins is where the copy of the tree that pins names is mounted, under a mask.
	GuestPins = GuestDir + "/pins"
)

// Files describes the sandbox's file tree.
type Files struct {
	// Mounts lists each mount after its parent. The first is /.
	Mounts []Mount
	Links  []Link
	// Dirs must exist, even if they are empty.
	Dirs []string
	// Root says that the caller is root, and so owns the kernel's files.
	Root bool
	// KeepHost leaves the host's files in init's mount namespace, read-only and outside the
	// tree, so that init can start a program of the host's. HideCgroups covers the host's
	// /sys/fs/cgroup there.
	KeepHost, HideCgroups bool
	// WritableProc gives init a /proc through which it can set OOM scores.
	WritableProc bool
	// Scratch is the size limit of all scratch together. Zero means no limit.
	Scratch int64
	// Programs lists the only files that may be executed. Nil means no such limit.
	Programs []string
}

// Mount is one region of the tree.
type Mount struct {
	Path    string
	Backing policy.Backing
	Rights  policy.Rights
	// Source is the host's path of a host, state or cgroup mount. It contains no link.
	Source string
	// Content is the content of a generated file.
	Content []byte
	File    bool
	// Special marks a device, socket or FIFO. Using one writes nothing to its file
	// system, so it is mounted read-only, which protects its mode and owner.
	Special bool
	// Devices allows device nodes in the mount to be opened.
	Devices bool
	// System marks the system base.
	System bool
	// Closed gives the mount no Landlock rule, so the workload cannot use it.
	Closed bool
	// ForEngine marks a device that only a back end's engine uses.
	ForEngine bool
	// Stage, if set, receives the writes in place of the source.
	Stage *Staged
}

// Staged names the upper and work directories of an overlay.
type Staged struct{ Upper, Work string }

// Link is a symbolic link that the sandbox needs and that is inside no grant.
type Link struct{ Path, Target string }

// Guards is what init needs to rebuild the supervisor's [policy.Tree].
type Guards struct {
	Layout policy.Layout
	Grants []policy.Grant
	Guards []policy.Guard
	// Sockets asks init to mask the host's sockets inside grants.
	Sockets bool
	// ExceptedSockets are the known ones in the trees that init does not walk.
	ExceptedSockets []string
	// GitSettings is the path of a file that init may generate, and that the workload's git includes. It may be empty.
	GitSettings string
	// Broker says that a write broker can run. Without one, the supervisor stages the writes.
	Broker bool
	// BrokerWrites has every write grant of the host's files brokered, whether or not a guard is in it.
	// BrokerState does the same for state.
	BrokerWrites, BrokerState bool
	// Setgid says that the workload's filter leaves chmod with the setgid bit to the broker, which must then run.
	Setgid bool
	// Git is nil if git's rules apply nowhere.
	Git *Git
}

// HasBlank reports whether a guard is a blank entry.
func (g *Guards) HasBlank() bool {
	return slices.ContainsFunc(g.Guards, func(guard policy.Guard) bool { return guard.Kind == policy.PathBlank })
}
