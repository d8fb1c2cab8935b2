package ledger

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

// Example is the name that stands in a witness for any other.
const Example = "example"

// File returns an access to an absolute path.
func (l *Ledger) File(verb policy.Verb, abs ...string) policy.Access {
	return policy.Access{Verb: verb, Path: l.Layout.Abbreviate(path.Join(abs...))}
}

// Inside returns accesses to a region: to a file in it, and to the region itself,
// which may be a file.
func (l *Ledger) Inside(verb policy.Verb, r *policy.Region) []policy.Access {
	return []policy.Access{l.File(verb, r.Path, Example), l.File(verb, r.Path)}
}

// Elsewhere returns accesses that reach the host where files are not confined.
func Elsewhere(verb policy.Verb) []policy.Access {
	var accesses []policy.Access
	// The last is sbxc's own data, which every policy denies.
	for _, name := range []policy.Path{"~/.ssh/id_ed25519", "~/" + Example, "/srv/" + Example, "~/.local/state/sbxc/" + Example} {
		accesses = append(accesses, policy.Access{Verb: verb, Path: name})
	}
	return accesses
}

// Own reports whether a grant of the policy's own, and not only the system base,
// makes a region.
func Own(r *policy.Region) bool {
	return slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool { return !g.System })
}

// OriginOf returns the entry that makes a region.
func OriginOf(r *policy.Region) policy.Origin {
	for _, g := range r.Grants {
		if !g.System {
			return g.Origin
		}
	}
	return policy.Origin{}
}

// Unchecked is why an entry of network.sockets can open more than a socket.
const Unchecked = "nothing checks that the path is a socket, and not a file or a directory"

// IsSocket reports whether a region is an entry of network.sockets.
func (l *Ledger) IsSocket(r *policy.Region) bool {
	return slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool {
		return g.Rights.Has(policy.MayConnect) && l.Layout.Resolve(g.Path) == r.Path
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

// Instance returns a path in a directory that the patterns match.
func Instance(directory string, patterns []string) string {
	for _, pattern := range patterns {
		if pattern != "**" {
			directory = path.Join(directory, strings.ReplaceAll(pattern, "*", Example))
		}
	}
	return directory
}

// Breach finds an access that only a guard stops. open says whether the export
// would allow a right at a path if it knew no guards, and tops are the directories in
// which that can change.
func (l *Ledger) Breach(g policy.Guard, tops []string, open func(abs string, right policy.Rights) bool) (policy.Access, bool) {
	verb, right := policy.Read, policy.MayRead
	if g.Kind == policy.PathProtect {
		verb, right = policy.Write, policy.MayWrite
	}
	fixed, globs := g.Fixed()
	base := "/"
	if fixed != "" {
		base = l.Layout.Resolve(fixed)
	}
	try := func(directory string, patterns []string) (policy.Access, bool) {
		abs := Instance(directory, patterns)
		a := l.File(verb, abs)
		if !open(abs, right) {
			return a, false
		}
		// A guard that another one hides is left to that one.
		found := l.Decider.Tree().At(abs).Guard()
		return a, found != nil && found.Kind == g.Kind && found.Path == g.Path
	}
	if a, ok := try(base, globs); ok {
		return a, true
	}
	// The workspace makes the plainest witness, and is surely a directory.
	for _, top := range append([]string{l.Layout.Workspace}, tops...) {
		for rest := 0; rest <= len(globs) && policy.Within(top, base); rest++ {
			if a, ok := try(top, globs[rest:]); ok {
				return a, true
			}
		}
	}
	return policy.Access{}, false
}

// Links records that a region is reached through a name that others choose: one in
// the workspace, or in a directory that the workload can write.
func (l *Ledger) Links(r *policy.Region, why string) {
	chosen := slices.ContainsFunc(r.Grants, func(g *policy.Grant) bool {
		return g.Path.InWorkspace() && l.Layout.Resolve(g.Path) == r.Path && r.Path != l.Layout.Workspace
	})
	for above := r.Parent; above != nil; above = above.Parent {
		chosen = chosen || above.Backing == policy.BackedByHost && above.Rights.Has(policy.MayWrite)
	}
	if chosen {
		l.Through(r, why)
	}
}

// Through records that a link in a region leads to what the policy denies.
func (l *Ledger) Through(r *policy.Region, why string) {
	targets := Elsewhere(policy.Read)
	if i := slices.IndexFunc(targets, l.Denies); i >= 0 {
		l.Gap(export.Links, why, OriginOf(r), targets[i].String()+" through "+string(l.Layout.Abbreviate(r.Path)))
	}
}

// Unconfined records that the export has no say over files.
func (l *Ledger) Unconfined(why string) {
	for _, verb := range []policy.Verb{policy.Read, policy.Write} {
		l.Allows(export.Paths, why, policy.Origin{}, Elsewhere(verb)...)
	}
	l.Allows(export.Sockets, why, policy.Origin{}, Accesses("connect unix:/run/docker.sock", "connect unix:~/.local/state/sbxc/"+Example)...)
	l.AnyProgram(why)
}

// Unspellable fails for a path that holds a control character, or one of those
// that a format has no escape for.
func Unspellable(abs, format, characters string) error {
	if i := strings.IndexFunc(abs, func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(characters, r) }); i >= 0 {
		r, _ := utf8.DecodeRuneInString(abs[i:])
		return fmt.Errorf("%s has no way to write the %q in the path %q; name a directory above it, or rename it", format, r, abs)
	}
	return nil
}
