package rules

import (
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Position is a path, and its place in the rules.
type Position struct {
	Path  string
	rules *Rules
	at    policy.Cursor
	// via has the places of the other names that guarded links give the path.
	via    []policy.Cursor
	hidden bool
}

// At returns the position of a clean absolute path. It follows no link.
func (r *Rules) At(abs string) Position {
	r.mu.RLock()
	defer r.mu.RUnlock()
	r.recentMu.Lock()
	defer r.recentMu.Unlock()
	return r.at(abs)
}

// at starts from the nearest parent that was looked up before, since changes cluster in directories.
func (r *Rules) at(abs string) Position {
	p, known := r.recent[abs]
	switch slash := strings.LastIndexByte(abs, '/'); {
	case known:
		return p
	case slash < 0 || abs == "/":
		p = Position{Path: "/", rules: r, at: r.Tree.At("/")}
	default:
		p = r.at(abs[:max(slash, 1)]).child(abs, abs[slash+1:])
	}
	if len(r.recent) >= maxRecent {
		clear(r.recent)
	}
	r.recent[abs] = p
	return p
}

// Child returns the position of a name in the directory.
func (p Position) Child(name string) Position {
	p.rules.mu.RLock()
	defer p.rules.mu.RUnlock()
	return p.child(strings.TrimSuffix(p.Path, "/")+"/"+name, name)
}

func (p Position) child(abs, name string) Position {
	c := Position{Path: abs, rules: p.rules, at: p.at.Child(name), hidden: p.hidden || p.rules.hidden[abs]}
	for _, via := range p.via {
		c.via = append(c.via, via.Child(name))
	}
	for _, a := range p.rules.aliases[abs] {
		c.via = append(c.via, a.at)
	}
	return c
}

// Unaffected returns a test for a name in the directory. If it passes, the name is not pinned, and has the
// directory's own guard. It may also fail for such a name, and is much cheaper than [Position.Child].
func (p Position) Unaffected() func(name string) bool {
	p.rules.mu.RLock()
	defer p.rules.mu.RUnlock()
	if len(p.via) > 0 || len(p.rules.towardsAlias[p.Path]) > 0 || len(p.rules.hidden) > 0 {
		return func(string) bool { return false }
	}
	guard := p.at.Guard()
	return func(name string) bool {
		child := p.at.Child(name)
		return child.Guard() == guard && !child.Pinned()
	}
}

// Region returns the region that contains the path.
func (p Position) Region() *policy.Region { return p.at.Region() }

// Pinned reports whether a rule is spelt through the path, which therefore may not be moved.
func (p Position) Pinned() bool { return p.at.Pinned() }

// Guard returns the strongest guard on the path under any of its names, or nil.
func (p Position) Guard() *policy.Guard {
	guard := p.at.Guard()
	for _, via := range p.via {
		if other := via.Guard(); strength(other) > strength(guard) {
			guard = other
		}
	}
	if p.hidden && !guard.Denies() {
		return hiddenDir
	}
	return guard
}

func strength(guard *policy.Guard) int {
	if guard == nil {
		return -1
	}
	return slices.Index([]policy.PathKind{policy.PathProtect, policy.PathDeny, policy.PathBlank}, guard.Kind)
}

// guardedName returns the name under which a guard's own pattern covers the path: the path itself, or
// one that leads to it through guarded links.
func (p Position) guardedName() (Position, bool) {
	// Links can form a cycle.
	const maxNames = 64
	for names, i := []Position{p}, 0; i < min(len(names), maxNames); i++ {
		name := names[i]
		if name.at.Guard() != nil {
			return name, true
		}
		for dir := name.Path; dir != "/" && len(name.via) > 0; dir = path.Dir(dir) {
			for _, a := range p.rules.aliasesOf(dir) {
				names = append(names, p.rules.At(a.link+name.Path[len(dir):]))
			}
		}
	}
	return Position{}, false
}

// Denied reports whether a deny or a blank entry covers the path.
func (p Position) Denied() bool { return p.Guard().Denies() }

// Excepted reports whether an except entry covers the path.
func (p Position) Excepted() bool { return p.at.Excepted() }

// LeadsToGuard reports whether a link at the path would carry guarded paths somewhere else.
func (p Position) LeadsToGuard() bool {
	return p.at.LeadsToGuard() || slices.ContainsFunc(p.via, policy.Cursor.LeadsToGuard)
}

// ProtectedBy returns the protect entry that covers the path. A file or a link in the place of a
// protected path's parent counts too, because it can redirect the path, as a .git file does.
func (p Position) ProtectedBy(isDir bool) *policy.Guard {
	if guard := p.Guard(); guard != nil && guard.Kind == policy.PathProtect {
		return guard
	} else if guard != nil || isDir {
		return nil
	}
	return p.rules.protectedParents[p.Path]
}

// Beneath says where guards may match in the directory: at the given names, or at any name.
func (p Position) Beneath() (names []string, anywhere bool) {
	names, anywhere = p.at.Beneath()
	for _, via := range p.via {
		more, any := via.Beneath()
		names, anywhere = append(names, more...), anywhere || any
	}
	p.rules.mu.RLock()
	defer p.rules.mu.RUnlock()
	names = append(names, p.rules.towardsAlias[p.Path]...)
	slices.Sort(names)
	return slices.Compact(names), anywhere
}

// fixedBy returns the guarded link that is resolved through the path, or "".
func (p Position) fixedBy() string {
	p.rules.mu.RLock()
	defer p.rules.mu.RUnlock()
	return p.rules.fixed[p.Path]
}

// MovesFreelyTo reports whether a directory can be renamed to another place whatever it contains.
func (p Position) MovesFreelyTo(to Position) bool {
	p.rules.mu.RLock()
	defer p.rules.mu.RUnlock()
	for hidden := range p.rules.hidden {
		if policy.Within(hidden, p.Path) || policy.Within(hidden, to.Path) {
			return false
		}
	}
	return len(p.via)+len(to.via) == 0 && p.rules.fixed[p.Path] == "" && p.rules.fixed[to.Path] == "" && p.at.MovesFreelyTo(to.at)
}
