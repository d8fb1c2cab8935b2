package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Rights is a set of things that may be done to a path.
type Rights uint8

// The rights.
const (
	MayRead Rights = 1 << iota
	MayWrite
	MayDelete
	MayExecute
	// MayConnect allows connections to one Unix socket of the host.
	MayConnect
)

var rightNames = [...]string{"read", "write", "delete", "execute", "connect"}

// Has reports whether r includes all of want.
func (r Rights) Has(want Rights) bool { return r&want == want }

// String lists the rights: "read,write".
func (r Rights) String() string {
	var names []string
	for bit, name := range rightNames {
		if r&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// MarshalText implements [encoding.TextMarshaler].
func (r Rights) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (r *Rights) UnmarshalText(text []byte) error {
	*r = 0
	for name := range strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == ',' }) {
		bit := slices.Index(rightNames[:], name)
		if bit < 0 {
			return fmt.Errorf("unknown right %q", name)
		}
		*r |= 1 << bit
	}
	return nil
}

// Backing is the storage behind a path in the sandbox.
type Backing string

// The backings. Only BackedByHost shows the host's own files.
const (
	BackedByHost    Backing = "host"
	BackedByScratch Backing = "scratch"
	BackedByState   Backing = "state"
	// BackedByNothing is an empty directory that exists only as a parent of grants.
	BackedByNothing Backing = "nothing"
	// BackedByRunner is a file or link that the runner generates.
	BackedByRunner Backing = "generated"
	BackedByProc   Backing = "proc"
	BackedByPts    Backing = "pts"
	BackedByCgroup Backing = "cgroup"
)

// Grant makes a path appear in the sandbox.
type Grant struct {
	Path    Path    `json:"path"`
	Backing Backing `json:"backing"`
	Rights  Rights  `json:"rights"`
	// System marks a grant of the system base, which every policy has unless it opts out.
	System bool   `json:"system,omitempty"`
	Origin Origin `json:"origin,omitzero"`
}

// Rule names the entry that made the grant.
func (g Grant) Rule() string {
	kind := PathRead
	switch {
	case g.System:
		return "the system base (" + string(g.Path) + ")"
	case g.Rights.Has(MayConnect):
		return fmt.Sprintf("network.sockets %q", g.Path)
	case g.Backing == BackedByScratch:
		kind = PathScratch
	case g.Backing == BackedByState:
		kind = PathState
	case g.Rights.Has(MayWrite):
		kind = PathWrite
	case g.Rights.Has(MayExecute):
		kind = PathExecute
	}
	return PathRule{Kind: kind, Path: g.Path}.String()
}

// Guard restricts grants. With Kind [PathDeny] or [PathBlank] it removes all rights, and with
// [PathProtect] the rights to write and delete. [PathExcept] lifts those three. With [PathApprove] a
// change needs approval, and [PathGit] applies git's rules.
type Guard struct {
	Kind PathKind `json:"kind"`
	Path Path     `json:"path"`
	// Exact says that a * in Path is part of a name.
	Exact bool `json:"exact,omitempty"`
	// Why describes a guard that is not written in the paths block.
	Why    string `json:"why,omitempty"`
	Origin Origin `json:"origin,omitzero"`
	// Scope is that of the entry. A guard that has Why is never lifted.
	Scope int `json:"scope,omitempty"`
}

// Denies reports whether the guard removes all rights. It is false for a nil guard.
func (g *Guard) Denies() bool { return g != nil && (g.Kind == PathDeny || g.Kind == PathBlank) }

// Rule names the entry that made the guard.
func (g Guard) Rule() string {
	if g.Why != "" {
		return g.Why
	}
	return PathRule{Kind: g.Kind, Path: g.Path}.String()
}

// Fixed is like [Path.Fixed], but finds no globs if Exact is set.
func (g Guard) Fixed() (fixed Path, globs []string) {
	if g.Exact {
		return g.Path, nil
	}
	return g.Path.Fixed()
}

// DataGuard denies a directory in which sbxc keeps state and audit logs.
//
// Deprecated: DataGuard is an implementation detail of the runner. [Policy.Guards] already
// includes the guard on the default directory.
func DataGuard(dir Path) Guard {
	return Guard{Kind: PathDeny, Path: dir, Exact: true, Why: "the rule on sbxc's own data"}
}

// Grants lists every path that the policy makes visible, including the system base.
func (p *Policy) Grants() []Grant {
	private := MayRead | MayWrite | MayDelete
	if p.Programs == nil {
		private |= MayExecute
	}
	write := MayRead | MayWrite
	if p.Has(FileDelete) {
		write |= MayDelete
	}
	count := len(systemBase) + len(p.Network.Sockets)
	for i := range p.Paths {
		if !p.Paths[i].Kind.isGuard() {
			count++
		}
	}
	grants := make([]Grant, 0, count)
	if !p.NoSystem {
		grants = appendSystemBase(grants, private)
	}
	for _, rule := range p.Paths {
		grant := Grant{Path: rule.Path, Backing: BackedByHost, Origin: rule.Origin}
		switch rule.Kind {
		case PathRead:
			grant.Rights = MayRead
		case PathWrite:
			grant.Rights = write
		case PathExecute:
			grant.Rights = MayRead | MayExecute
		case PathScratch:
			grant.Backing, grant.Rights = BackedByScratch, private
		case PathState:
			grant.Backing, grant.Rights = BackedByState, private
		default:
			continue
		}
		grants = append(grants, grant)
	}
	for _, socket := range p.Network.Sockets {
		grants = append(grants, Grant{Path: socket.Path, Backing: BackedByHost, Rights: MayConnect, Origin: socket.Origin})
	}
	return grants
}

// Guards lists the entries of the paths block that are not grants, and the implicit denials of
// sbxc's own data and of the files that secrets are read from.
func (p *Policy) Guards() []Guard {
	guards := append(make([]Guard, 0, 1+len(p.Paths)+len(p.Secrets)), DataGuard("~/.local/state/sbxc"))
	for _, rule := range p.Paths {
		if rule.Kind.isGuard() {
			guards = append(guards, Guard{Kind: rule.Kind, Path: rule.Path, Origin: rule.Origin, Scope: rule.Scope})
		}
	}
	for _, secret := range p.Secrets {
		if secret.File != "" {
			why := fmt.Sprintf("the file of secret %q", secret.Name)
			guards = append(guards, Guard{Kind: PathDeny, Path: secret.File, Exact: true, Why: why, Origin: secret.Origin})
		}
	}
	return guards
}
