package policy

import "github.com/sbxc/sbxc/internal/base/gitpath"

// gitCursor is a position beneath a paths.git entry. It knows the rules that depend on a name alone. The
// write broker adds those that depend on content.
type gitCursor struct {
	// entry is the nearest paths.git entry above the path, or nil.
	entry *Guard
	place gitpath.Place
	// inFile means that the path is beneath a name that git needs to be a file, so it cannot exist.
	inFile bool
}

// addGitRoot pins the directory of a paths.git entry, since moving it would take its repositories out of
// the rules. Unlike a guard, the entry gives a walk no reason to come here.
func (t *Tree) addGitRoot(entry *Guard) {
	pinned := &pin{guard: entry}
	t.pinPath(t.layout.Expand(entry.Path), pinned, 0)
	if n := t.pinPath(t.layout.Resolve(entry.Path), pinned, 0); n.git == nil {
		n.git = entry
	}
}

func (g gitCursor) child(name string) gitCursor {
	if g.entry == nil {
		return g
	}
	kind := g.place.Kind
	isFile := g.place.Top && (kind == gitpath.Config || kind == gitpath.WorktreeConfig || kind == gitpath.CommonDir)
	return gitCursor{g.entry, g.place.Child(name), g.inFile || isFile}
}

// enter starts afresh at the directory of an entry, unless that is a part of an outer git directory.
func (g *gitCursor) enter(entry *Guard) {
	if entry != nil && (g.entry == nil || g.place == gitpath.Classify("ordinary")) {
		*g = gitCursor{entry: entry}
	}
}

func (g gitCursor) blocks(right Rights) bool {
	return right == MayWrite && g.place.DeniesWrite() || right == MayDelete && g.place.DeniesDelete()
}

// dependsOnContent reports whether the write broker accepts some of the changes that blocks denies. Git
// needs to create its settings, commondir and an empty hooks directory.
func (g gitCursor) dependsOnContent(right Rights) bool {
	return right == MayWrite && g.place.Kind != gitpath.Hook && g.place.Kind != gitpath.Remote
}

// inert reports whether git never acts on the path, although it lies among those that git's rules deny.
func (g gitCursor) inert() bool { return g.inFile || g.place.Kind == gitpath.Sample }
