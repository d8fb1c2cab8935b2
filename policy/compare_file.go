package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// anyName stands for every name that no rule spells. Only a * in a pattern matches
// it, so a guard that covers this name covers all of them.
const anyName = "*"

// fileSearch walks two trees together. It visits each path that either spells, and
// from each looks at what lies off those paths, where only globs tell names apart.
type fileSearch struct {
	*search
	before, after *Decider
	apart         bool
	found         *fileGains
	programs      programSearch
	globs         globSearch
}

// spot is one path in both trees.
type spot struct {
	abs      string
	old, new Cursor
	// landmark is the path's node among the links and listed programs.
	landmark *node
	// tops holds, for each right that is gained here, where that gain begins.
	tops [len(fileRights)]gainTop
}

func (s *search) files() {
	if sameFiles(s.old.policy, s.new.policy) {
		return
	}
	found := &fileGains{byCause: map[fileCause]*fileGain{}}
	for _, f := range []*fileSearch{
		{search: s, before: s.old.Decider, after: s.new.Decider, found: found},
		{search: s, before: s.old.apart, after: s.new.apart, found: found, apart: true},
	} {
		f.programs = f.newProgramSearch()
		f.walk(spot{abs: "/", old: f.before.Tree().start(), new: f.after.Tree().start(), landmark: f.landmarks()})
	}
	found.report(s)
	for _, socket := range s.new.policy.Network.Sockets {
		s.socket(socket)
	}
}

// sameFiles spares the search for the many changes that touch no path.
func sameFiles(a, b *Policy) bool {
	return (a.Programs == nil) == (b.Programs == nil) &&
		slices.EqualFunc(a.Programs, b.Programs, func(x, y Program) bool { return x.Name == y.Name }) &&
		slices.EqualFunc(a.Grants(), b.Grants(), func(x, y Grant) bool { y.Origin = x.Origin; return x == y }) &&
		slices.EqualFunc(a.Guards(), b.Guards(), func(x, y Guard) bool { y.Origin = x.Origin; return x == y })
}

func (s *search) socket(socket SocketRule) {
	a := Access{Verb: ConnectUnix, Path: socket.Path}
	text := "connect to the host's socket " + string(socket.Path)
	if !s.probe(AreaNetwork, a, text) && gains(s.old.apart, s.new.apart, a) {
		s.record(Change{Area: AreaNetwork, Text: text + elsewhere, Access: &a, Layout: s.new.apart.Tree().layout, Origin: socket.Origin})
	}
}

// landmarks holds the paths that matter although no tree need spell them.
func (f *fileSearch) landmarks() *node {
	marks, layout := &Tree{root: &node{}}, f.after.Tree().layout
	for link := range layout.Links {
		marks.at(link)
	}
	for _, program := range slices.Concat(f.before.policy.Programs, f.after.policy.Programs) {
		if strings.Contains(program.Name, "/") {
			marks.at(layout.Resolve(Path(program.Name)))
		}
	}
	return marks.root
}

func (at spot) child(name string) spot {
	at.abs = strings.TrimSuffix(at.abs, "/") + "/" + name
	at.old, at.new = at.old.Child(name), at.new.Child(name)
	if at.landmark != nil {
		at.landmark = at.landmark.named[name]
	}
	return at
}

// spells reports whether the walk itself visits this name.
func (at spot) spells(name string) bool {
	return slices.ContainsFunc([]*node{at.old.exact, at.new.exact, at.landmark}, func(n *node) bool {
		return n != nil && n.named[name] != nil
	})
}

func (f *fileSearch) walk(at spot) {
	if _, link := f.after.Tree().layout.Links[at.abs]; link || !f.spend(1+len(at.old.states)+len(at.new.states)) {
		return
	}
	f.judge(&at)
	if strength(at.new.guard) == denying {
		// Beneath a denial all is as guarded as the path itself, which the old
		// policy may have put out of reach altogether.
		at.new.states = nil
	}
	if at.new.region.Rights != 0 {
		rest := at.child(f.fresh(at, anyName))
		f.judge(&rest)
		f.tryPrograms(at)
		f.tryOldGlobs(at)
	}
	for _, name := range f.namesAt(at) {
		f.walk(at.child(name))
	}
}

// fresh makes of a pattern a name that it matches and that nothing spells.
func (f *fileSearch) fresh(at spot, pattern string) string {
	for at.spells(pattern) || f.before.programs().names[pattern] != nil {
		pattern = strings.Replace(pattern, "*", "**", 1)
	}
	return pattern
}

func (f *fileSearch) namesAt(at spot) []string {
	var names []string
	for _, n := range []*node{at.old.exact, at.new.exact, at.landmark} {
		if n == nil {
			continue
		}
		names = slices.AppendSeq(names, maps.Keys(n.named))
		for _, s := range n.starred {
			if s.region != nil {
				names = append(names, f.namesWithin(at, s.pattern)...)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// namesWithin lists the kinds of name in a region that is itself a glob, as
// /etc/java-* is.
func (f *fileSearch) namesWithin(at spot, pattern string) []string {
	names := []string{f.fresh(at, pattern)}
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
			names = append(names, f.meetStars(pattern, s.pattern)...)
		}
	}
	return names
}

var fileRights = [...]Rights{MayWrite, MayExecute, MayRead, MayDelete}

// stance is what a policy says of one right at one path, without the words of a [Decision].
type stance uint8

const (
	closed stance = iota
	// guardedOff is a denial of a host file that holds a moment late.
	guardedOff
	openScratch
	openState
	openHost
)

func (d *Decider) stanceAt(c Cursor, abs string, right Rights) stance {
	switch {
	case !c.region.Rights.Has(right), d.withholds(abs, c.region, right):
		return closed
	case c.stops(right) && c.region.Backing == BackedByHost:
		return guardedOff
	case c.stops(right):
		return closed
	case c.region.Backing == BackedByHost:
		return openHost
	case c.region.Backing == BackedByState:
		return openState
	}
	return openScratch
}

// widens reports whether a stance gives what the earlier one did not.
func (now stance) widens(was stance) bool {
	if now == guardedOff {
		return was != guardedOff && was != openHost
	}
	return now > was
}

// judge records what is gained at one path, and reports whether the new policy
// lets it be executed.
func (f *fileSearch) judge(at *spot) (executable bool) {
	for i, right := range fileRights {
		now := f.after.stanceAt(at.new, at.abs, right)
		executable = executable || right == MayExecute && now > guardedOff
		if now != closed {
			if was := f.before.stanceAt(at.old, at.abs, right); now.widens(was) {
				f.attribute(at, i, was, now)
				continue
			}
		}
		// Which programs are listed says nothing of where a gain ends.
		if now != closed || !at.new.region.Rights.Has(right) {
			at.tops[i] = gainTop{}
		}
	}
	return executable
}
