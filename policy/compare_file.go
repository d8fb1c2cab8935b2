package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// anyName represents every name that no rule mentions. Only a * in a pattern matches it,
// so a guard that covers this name covers all of them.
const anyName = "*"

// fileSearch walks the trees of two policies together. It visits each path that either
// tree contains, and from there examines the other names in that directory, which only
// globs can distinguish.
type fileSearch struct {
	*search
	before, after *Decider
	relocated     bool
	found         *fileGains
	programs      programSearch
	globs         globSearch
	kept          map[scopedPath]bool
}

// pathPair is one path, with its cursor in each tree.
type pathPair struct {
	abs      string
	old, new Cursor
	// extra is the path's node in the tree that extraPaths returns.
	extra *node
	// tops records, for each right that is gained here, where that gain begins.
	tops [len(fileRights)]gainTop
}

func (s *search) files() {
	if sameFiles(s.old.policy, s.new.policy) {
		return
	}
	found := &fileGains{byCause: map[fileCause]*fileGain{}}
	for _, f := range []*fileSearch{
		{search: s, before: s.old.Decider, after: s.new.Decider, found: found},
		{search: s, before: s.old.relocated, after: s.new.relocated, found: found, relocated: true},
	} {
		f.programs = f.newProgramSearch()
		f.walk(pathPair{abs: "/", old: f.before.Tree().start(), new: f.after.Tree().start(), extra: f.extraPaths()})
	}
	found.report(s)
	for _, socket := range s.new.policy.Network.Sockets {
		s.socket(socket)
	}
}

// sameFiles lets the search be skipped for the many changes that affect no path.
func sameFiles(a, b *Policy) bool {
	if (a.Programs == nil) != (b.Programs == nil) || !slices.EqualFunc(a.Programs, b.Programs, func(x, y Program) bool { return x.Name == y.Name }) {
		return false
	}
	return sameFileEntries(a, b) ||
		slices.EqualFunc(a.Grants(), b.Grants(), func(x, y Grant) bool { y.Origin = x.Origin; return x == y }) &&
			slices.EqualFunc(a.Guards(), b.Guards(), func(x, y Guard) bool { y.Origin = x.Origin; return x == y })
}

// sameFileEntries compares all else that [Policy.Grants] and [Policy.Guards] read, which is cheaper than calling them.
func sameFileEntries(a, b *Policy) bool {
	return a.NoSystem == b.NoSystem && a.Has(FileDelete) == b.Has(FileDelete) &&
		slices.EqualFunc(a.Paths, b.Paths, func(x, y PathRule) bool { return x.Kind == y.Kind && x.Path == y.Path && x.Scope == y.Scope }) &&
		slices.EqualFunc(a.Network.Sockets, b.Network.Sockets, func(x, y SocketRule) bool { return x.Path == y.Path }) &&
		slices.EqualFunc(a.Secrets, b.Secrets, func(x, y Secret) bool { return x.Name == y.Name && x.File == y.File })
}

func (s *search) socket(socket SocketRule) {
	a := Access{Verb: ConnectUnix, Path: socket.Path}
	text := "connect to the host's socket " + string(socket.Path)
	if !s.probe(AreaNetwork, a, text) && gains(s.old.relocated, s.new.relocated, a) {
		s.record(Change{Area: AreaNetwork, Text: text + relocatedSuffix, Access: &a, Layout: s.new.relocated.Tree().layout, Origin: socket.Origin})
	}
}

// extraPaths returns a tree of the links, the listed programs and git's files. The walk must
// visit them, even if neither policy's tree contains them.
func (f *fileSearch) extraPaths() *node {
	marks, layout := &Tree{root: &node{}}, f.after.Tree().layout
	for link := range layout.Links {
		marks.at(link)
	}
	for _, program := range slices.Concat(f.before.policy.Programs, f.after.policy.Programs) {
		if strings.Contains(program.Name, "/") {
			marks.at(layout.Resolve(Path(program.Name)))
		}
	}
	f.markGitFiles(marks)
	return marks.root
}

func (at pathPair) child(name string) pathPair {
	at.abs = strings.TrimSuffix(at.abs, "/") + "/" + name
	at.old, at.new = at.old.Child(name), at.new.Child(name)
	if at.extra != nil {
		at.extra = at.extra.named[name]
	}
	return at
}

// nodes returns the path's node in each tree that the walk follows. Any of them may be nil.
func (at pathPair) nodes() []*node {
	return []*node{at.old.exact, at.new.exact, at.old.except.exact, at.new.except.exact, at.extra}
}

// visits reports whether the walk itself visits this name.
func (at pathPair) visits(name string) bool {
	return slices.ContainsFunc(at.nodes(), func(n *node) bool {
		return n != nil && n.named[name] != nil
	})
}

func (f *fileSearch) walk(at pathPair) {
	if _, link := f.after.Tree().layout.Links[at.abs]; link || !f.spend(1+len(at.old.states)+len(at.new.states)) {
		return
	}
	f.compareAt(&at)
	if strength(at.new.guard) == denying {
		// Everything beneath a denied path is guarded just as that path is, so the globs no
		// longer matter. The walk continues, because the old policy may not have granted those
		// paths at all.
		at.new.states = nil
	}
	if at.new.region.Rights != 0 {
		rest := at.child(f.unusedName(at, anyName))
		f.compareAt(&rest)
		for _, name := range f.specialisations(at.new, anyName) {
			if !at.visits(name) {
				excepted := at.child(name)
				f.compareAt(&excepted)
			}
		}
		f.tryGit(at)
		f.tryPrograms(at)
		f.tryOldGlobs(at)
	}
	for _, name := range f.namesAt(at) {
		f.walk(at.child(name))
	}
}

// unusedName returns a name that matches the pattern and that no rule mentions.
func (f *fileSearch) unusedName(at pathPair, pattern string) string {
	for at.visits(pattern) || f.before.programs().names[pattern] != nil {
		pattern = strings.Replace(pattern, "*", "**", 1)
	}
	return pattern
}

func (f *fileSearch) namesAt(at pathPair) []string {
	// Where the new policy grants nothing, only a name that leads to one of its regions can lead to a gain.
	if n := at.new.exact; at.new.region.Rights == 0 {
		if n == nil {
			return nil
		} else if !slices.ContainsFunc(n.starred, func(s starredNode) bool { return s.region != nil }) {
			return n.placedNames()
		}
	}
	var names []string
	for _, n := range at.nodes() {
		if n == nil {
			continue
		}
		if len(n.named) > 0 {
			names = slices.AppendSeq(slices.Grow(names, len(n.named)), maps.Keys(n.named))
		}
		for _, s := range n.starred {
			if s.region != nil {
				names = append(names, f.namesWithin(at, s.pattern)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// namesWithin returns one name of each kind in a region whose path is a glob, such as
// /etc/java-*.
func (f *fileSearch) namesWithin(at pathPair, pattern string) []string {
	names := []string{f.unusedName(at, pattern)}
	for _, n := range append(slices.Clip(at.old.states), at.old.exact) {
		if n == nil {
			continue
		}
		for name := range n.named {
			if wildcard.Match(pattern, name) {
				names = append(names, name)
			}
		}
		for _, s := range n.starred {
			names = append(names, f.intersectStars(pattern, s.pattern)...)
		}
	}
	return names
}

var fileRights = [...]Rights{MayWrite, MayExecute, MayRead, MayDelete}

// exposure is what a policy allows for one right at one path. It is cheaper to compute
// than a [Decision], which includes text.
type exposure uint8

const (
	closed exposure = iota
	// guardedOff is a denial of a host file that a grant covers, so that only a guard or a
	// pin enforces it.
	guardedOff
	openScratch
	openState
	// askedHost is a change to a host file that needs approval.
	askedHost
	openHost
)

func (d *Decider) exposureAt(c Cursor, abs string, right Rights) exposure {
	switch {
	case !c.region.Rights.Has(right), d.withholds(abs, c.region, right):
		return closed
	case c.blocks(right) && c.region.Backing == BackedByHost:
		return guardedOff
	case c.blocks(right):
		return closed
	case c.asks(right):
		return askedHost
	case c.region.Backing == BackedByHost:
		return openHost
	case c.region.Backing == BackedByState:
		return openState
	}
	return openScratch
}

// widens reports whether an exposure allows more than the earlier one did.
func (now exposure) widens(was exposure) bool {
	if now == guardedOff {
		return was != guardedOff && was < askedHost
	}
	return now > was
}

// inert reports whether a gain is only a change that the host's git never sees: one that git's rules allow
// and a guard did not, or one that those rules denied and that is now made in a private directory.
func (at pathPair) inert(right Rights, was, now exposure) bool {
	if was != guardedOff || right&(MayWrite|MayDelete) == 0 {
		return false
	}
	return now >= askedHost && at.new.git.inert() || now < askedHost && at.old.guard == nil && at.old.git.blocks(right)
}

// boundaryAllows reports whether a boundary allows an access to scratch without saying so, because that does not
// reach the host. Scratch inside a grant needs a directory on the host, and programs limits what may run anywhere.
func (f *fileSearch) boundaryAllows(at *pathPair, right Rights, now exposure) bool {
	if !f.boundary || now != openScratch || right == MayExecute && f.before.policy.Programs != nil {
		return false
	}
	parent := at.new.region.Parent
	return parent == nil || parent.Backing != BackedByHost || at.old.region.Backing == BackedByScratch
}

// compareAt records what is gained at one path, and reports whether the new policy allows
// executing it.
func (f *fileSearch) compareAt(at *pathPair) (executable bool) {
	for i, right := range fileRights {
		now := f.after.exposureAt(at.new, at.abs, right)
		executable = executable || right == MayExecute && now > guardedOff
		if now != closed {
			if was := f.before.exposureAt(at.old, at.abs, right); now.widens(was) && !at.inert(right, was, now) && !f.boundaryAllows(at, right, now) {
				f.attribute(at, i, was, now)
				continue
			}
		}
		// A gain ends where its grant does, and not at a file that programs excludes.
		if now != closed || !at.new.region.Rights.Has(right) {
			at.tops[i] = gainTop{}
		}
	}
	return executable
}
