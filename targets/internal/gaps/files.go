package gaps

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// Example is the placeholder name that witnesses use for an arbitrary file or host.
const Example = "example"

// File returns an access to an absolute path.
func (rec *Recorder) File(verb policy.Verb, abs ...string) policy.Access {
	return policy.Access{Verb: verb, Path: rec.Layout.Abbreviate(path.Join(abs...))}
}

// Inside returns accesses to a region: to a file in it, and to the region itself,
// which may be a file.
func (rec *Recorder) Inside(verb policy.Verb, r *policy.Region) []policy.Access {
	return []policy.Access{rec.File(verb, r.Path, Example), rec.File(verb, r.Path)}
}

// SensitiveAccesses returns accesses to host files that policies rarely grant. They are the
// witnesses for an export that does not confine files.
func SensitiveAccesses(verb policy.Verb) []policy.Access {
	var accesses []policy.Access
	// The last is sbxc's own data, which every policy denies.
	for _, name := range []policy.Path{"~/.ssh/id_ed25519", "~/" + Example, "/srv/" + Example, "~/.local/state/sbxc/" + Example} {
		accesses = append(accesses, policy.Access{Verb: verb, Path: name})
	}
	return accesses
}

// FromPolicy reports whether a region comes from one of the policy's own grants, and not only
// from the system base.
func FromPolicy(r *policy.Region) bool {
	return slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool { return !g.System })
}

// OriginOf returns the policy entry that a region comes from.
func OriginOf(r *policy.Region) policy.Origin {
	for _, g := range r.Grants {
		if !g.System {
			return g.Origin
		}
	}
	return policy.Origin{}
}

// These causes apply to more than one target.
const (
	// SocketTypeUnchecked is why an entry of network.sockets can expose more than a socket.
	SocketTypeUnchecked = "nothing checks that the path is a socket rather than a file or a directory"
	// NoPrivateDirectories is why a target without mounts loses scratch and state.
	NoPrivateDirectories = "there are no private directories, so access to the host's directory is denied"
	// HostFileVisible is why a file such as /etc/passwd shows more than it does in a sandbox.
	HostFileVisible = "the host's file is visible where sbxc generates its own"
	// MasksOnlyAtLaunch is why a guard that is enforced by a mount does not always apply.
	MasksOnlyAtLaunch = "the guard covers only what exists at launch, and stops applying if a parent directory is renamed"
)

// PrivateFeature returns the feature of a private region, which is scratch or state.
func PrivateFeature(r *policy.Region) export.Feature {
	if r.Backing == policy.BackedByState {
		return export.State
	}
	return export.Scratch
}

// IsSocket reports whether a region is an entry of network.sockets.
func (rec *Recorder) IsSocket(r *policy.Region) bool {
	return slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool {
		return g.Rights.Has(policy.MayConnect) && rec.Layout.Resolve(g.Path) == r.Path
	})
}

// FeatureOf returns the feature that a guard belongs to.
func FeatureOf(g policy.Guard) export.Feature {
	if _, globs := g.Fixed(); len(globs) > 0 {
		return export.Globs
	} else if g.Kind == policy.PathProtect {
		return export.Protect
	}
	return export.Deny
}

// ExamplePath returns a path in a directory that the patterns match.
func ExamplePath(dir string, patterns []string) string {
	for _, pattern := range patterns {
		if pattern != "**" {
			dir = path.Join(dir, strings.ReplaceAll(pattern, "*", Example))
		}
	}
	return dir
}

// GuardedAccess finds an access that only g, one of [Recorder.Guards], denies. open reports whether the export
// would allow a right at a path if there were no guards. tops are the directories at which
// that answer can change.
func (rec *Recorder) GuardedAccess(g policy.Guard, roots []string, open func(abs string, right policy.Rights) bool) (policy.Access, bool) {
	verb, right := policy.Read, policy.MayRead
	if g.Kind == policy.PathProtect {
		verb, right = policy.Write, policy.MayWrite
	}
	fixed, globs := g.Fixed()
	base := "/"
	if fixed != "" {
		base = rec.Layout.Resolve(fixed)
	}
	try := func(dir string, patterns []string) (policy.Access, bool) {
		abs := ExamplePath(dir, patterns)
		a := rec.File(verb, abs)
		if !open(abs, right) {
			return a, false
		}
		// If another guard takes precedence here, that guard reports the gap.
		found := rec.guardTree().At(abs).Guard()
		return a, found != nil && found.Kind == g.Kind && found.Path == g.Path
	}
	if a, ok := try(base, globs); ok {
		return a, true
	}
	// The workspace is tried first: it makes the clearest witness, and is known to be a directory.
	for _, top := range append([]string{rec.Layout.Workspace}, roots...) {
		for rest := 0; rest <= len(globs) && policy.Within(top, base); rest++ {
			if a, ok := try(top, globs[rest:]); ok {
				return a, true
			}
		}
	}
	return policy.Access{}, false
}

// LinkAtGrant records a gap if an untrusted party could replace a region's path with a symbolic
// link. That is so in the workspace, and in any directory that the workload can write.
func (rec *Recorder) LinkAtGrant(r *policy.Region, why string) {
	chosen := slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool {
		return g.Path.InWorkspace() && rec.Layout.Resolve(g.Path) == r.Path && r.Path != rec.Layout.Workspace
	})
	for above := r.Parent; above != nil; above = above.Parent {
		chosen = chosen || above.Backing == policy.BackedByHost && above.Rights.Has(policy.MayWrite)
	}
	if chosen {
		rec.LinkEscapes(r, why)
	}
}

// LinkEscapes records that a symbolic link in a region can reach what the policy denies.
func (rec *Recorder) LinkEscapes(r *policy.Region, why string) {
	targets := SensitiveAccesses(policy.Read)
	if i := slices.IndexFunc(targets, rec.Denies); i >= 0 {
		rec.Gap(export.Links, why, OriginOf(r), targets[i].String()+" through "+string(rec.Layout.Abbreviate(r.Path)))
	}
}

// FilesUnrestricted records that the export does not restrict file access.
func (rec *Recorder) FilesUnrestricted(why string) {
	for _, verb := range []policy.Verb{policy.Read, policy.Write} {
		rec.GapIfDenied(export.Paths, why, policy.Origin{}, SensitiveAccesses(verb)...)
	}
	rec.GapIfDenied(export.Sockets, why, policy.Origin{}, Accesses("connect unix:/run/docker.sock", "connect unix:~/.local/state/sbxc/"+Example)...)
	rec.ProgramsUnrestricted(why)
}

// CheckEncodable returns an error for a path that contains a control character, or one of the
// given characters, which the format cannot escape.
func CheckEncodable(abs, format, characters string) error {
	if i := strings.IndexFunc(abs, func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(characters, r) }); i >= 0 {
		r, _ := utf8.DecodeRuneInString(abs[i:])
		return fmt.Errorf("%s has no way to write the %q in the path %q; use a parent directory, or rename it", format, r, abs)
	}
	return nil
}
