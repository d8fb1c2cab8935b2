package undo

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

// nodeID numbers the nodes of a tree. The root is 0.
type nodeID int

// keeping says how a file's old content is kept. The values are part of the log's format.
type keeping uint8

const (
	// notKept means that the content has not changed.
	notKept keeping = iota
	// copied content gets the saved attributes when it is restored.
	copied
	// linked is a hard link to the old file as it was.
	linked
	// linkedAltered is a hard link that was made after the run had changed the file's attributes.
	linkedAltered
	// lost content could not be kept.
	lost
)

func (k keeping) isLink() bool  { return k == linked || k == linkedAltered }
func (k keeping) isSaved() bool { return k == copied || k.isLink() }

// place is a name in a directory, wherever that directory is. The zero place is nowhere.
type place struct {
	dir  *node
	name string
}

func (p place) exists() bool { return p.dir != nil }

// node is a file that the run touched, or a directory above one.
type node struct {
	id    nodeID
	isDir bool
	// origin is where it was before the run, final where the run left it, and now where it is.
	origin, final, now place
	// entries has the nodes that are in the directory now, and origins those that were before the run.
	entries, origins map[string]*node

	// before is set if the run changed or removed the file itself, and did not only move it.
	before  *attributes
	content keeping
	// seen is how the run left the file, if that is known. For a git index, digest says what it stages.
	seen   *attributes
	digest string
	shape  gitShape
	// mixed says that the file holds changes that are not the run's. mixedNames has the names that such
	// files have had in a directory: a program that saves a file puts its content in a new one of that name.
	mixed      bool
	mixedNames map[string]bool
	// inode is the file that the recorder last found here, and mergedInto the node that took this one's place.
	inode      fileat.Inode
	mergedInto *node

	// closedMode is the mode of a directory that undo has opened, and is otherwise zero.
	closedMode      uint32
	begun, restored bool
}

func (n *node) created() bool { return !n.origin.exists() }

// displaced reports whether a file that was there before the run has been moved or removed.
func (n *node) displaced() bool { return n.origin.exists() && n.now != n.origin }

// dirty reports whether a file's content or attributes have yet to be restored.
func (n *node) dirty() bool { return n.before != nil && !n.restored }

// pending reports whether undo has something to do to the node.
func (n *node) pending() bool {
	return n.created() && n.now.exists() && !n.restored || n.displaced() || n.dirty()
}

// The three views of a tree.
func origin(n *node) place { return n.origin }
func final(n *node) place  { return n.final }
func now(n *node) place    { return n.now }

// path returns a node's absolute path in a view, or "" if it has none.
func (n *node) path(view func(*node) place) string {
	var names []string
	for p := view(n); p.exists(); p = view(p.dir) {
		names = append(names, p.name)
	}
	slices.Reverse(names)
	if len(names) == 0 {
		return ""
	}
	return "/" + strings.Join(names, "/")
}

func (n *node) depth(view func(*node) place) (depth int) {
	for p := view(n); p.exists(); p = view(p.dir) {
		depth++
	}
	return depth
}

// tree is the state that a log's records lead to.
type tree struct {
	// nodes is indexed by id. A node that was created and removed again is nil.
	nodes []*node
}

func newTree() *tree { return &tree{nodes: []*node{{isDir: true}}} }

func (t *tree) root() *node    { return t.nodes[0] }
func (t *tree) nextID() nodeID { return nodeID(len(t.nodes)) }

func (t *tree) node(id nodeID) *node {
	if id < 0 || int(id) >= len(t.nodes) {
		return nil
	}
	return t.nodes[id]
}

// all yields every node but the root, in the order in which the run came upon them.
func (t *tree) all(yield func(*node) bool) {
	for _, n := range t.nodes[1:] {
		if n != nil && !yield(n) {
			return
		}
	}
}

// apply changes the tree as a record about a node says.
func (t *tree) apply(r *record) error {
	n, to := t.node(r.id), place{t.node(r.other), r.text}
	if r.op == opFound || r.op == opCreated || r.op == opMoved {
		if !to.exists() || r.text == "" || r.text == "." || r.text == ".." || strings.Contains(r.text, "/") {
			return errDamaged
		}
	}
	if r.op == opFound || r.op == opCreated {
		if r.id != t.nextID() {
			return errDamaged
		}
		n = &node{id: r.id, isDir: r.number == 1}
		t.nodes = append(t.nodes, n)
	} else if n == nil || r.id == 0 {
		return errDamaged
	}
	switch r.op {
	case opFound:
		t.found(n, to)
	case opCreated:
		t.put(n, to)
	case opMoved:
		if n.contains(to.dir) {
			return errDamaged
		}
		t.put(n, to)
	case opExchanged:
		other := to.dir
		if other == nil || !n.now.exists() || !other.now.exists() || n.contains(other) || other.contains(n) {
			return errDamaged
		}
		// The file that was there before the run goes first, or the new one would take it for removed.
		if n.created() {
			n, other = other, n
		}
		first, second := n.now, other.now
		other.detach()
		t.put(n, second)
		t.put(other, first)
	case opRemoved:
		t.remove(n)
	default:
		return n.annotate(r)
	}
	return nil
}

func (n *node) annotate(r *record) error {
	switch r.op {
	case opSaved:
		n.before = r.attributes
	case opKept:
		if n.content = keeping(r.number); n.content > lost || n.before == nil {
			return errDamaged
		}
	case opUntouched:
		n.before, n.content = nil, notKept
	case opSeen:
		n.seen, n.digest = r.attributes, r.text
	case opChanging:
		n.seen, n.digest = nil, ""
	case opMixed:
		n.markMixed()
	case opShaped:
		n.shape = gitShape(r.number)
	case opOpened:
		n.closedMode = uint32(r.number)
	case opClosed:
		n.closedMode = 0
	case opBegun:
		n.begun = true
	case opRestored:
		n.restored = true
	default:
		return errDamaged
	}
	return nil
}

func (n *node) markMixed() {
	if n.mixed = true; n.isDir || !n.now.exists() {
		return
	}
	if n.now.dir.mixedNames == nil {
		n.now.dir.mixedNames = map[string]bool{}
	}
	n.now.dir.mixedNames[n.now.name] = true
}

func (n *node) contains(other *node) bool {
	for other != nil && other != n {
		other = other.now.dir
	}
	return other != nil
}

func (n *node) detach() {
	if n.now.exists() {
		delete(n.now.dir.entries, n.now.name)
	}
	n.now = place{}
}

// found adds a file that the run did not make.
func (t *tree) found(n *node, at place) {
	if !n.isDir {
		n.origin = at
	}
	// The host can put a file in a directory that the run made. That directory is then the host's too.
	for n = t.put(n, at); n.now.exists(); n = n.now.dir {
		if n.created() {
			n.origin = n.now
		}
		if dir := n.origin.dir; dir.origins == nil {
			dir.origins = map[string]*node{n.origin.name: n}
		} else if dir.origins[n.origin.name] == nil {
			dir.origins[n.origin.name] = n
		}
		if !n.now.dir.created() {
			break
		}
	}
}

// put moves a node to a place, and returns the node that is then there. A new file that takes the place of a
// removed one becomes that one, modified. Most programs save a file in this way.
func (t *tree) put(n *node, to place) *node {
	n.detach()
	if occupant := to.dir.entries[to.name]; occupant != nil {
		t.remove(occupant)
	}
	if old := to.dir.origins[to.name]; old != nil && n.created() && !old.now.exists() && old.isDir == n.isDir {
		old.seen, old.digest, old.inode, old.mixed, n.mergedInto = n.seen, n.digest, n.inode, old.mixed || n.mixed, old
		t.put(old, to)
		for name, entry := range n.entries {
			t.put(entry, place{old, name})
		}
		t.nodes[n.id] = nil
		return old
	}
	if n.now = to; to.dir.entries == nil {
		to.dir.entries = map[string]*node{}
	}
	to.dir.entries[to.name] = n
	if n.mixed || n.created() && !n.isDir && to.dir.mixedNames[to.name] {
		n.markMixed()
	}
	return n
}

func (t *tree) remove(n *node) {
	// A directory still has entries here only if the host removed them.
	for _, entry := range n.entries {
		t.remove(entry)
	}
	n.detach()
	switch {
	case n.created() && !n.final.exists():
		t.nodes[n.id] = nil
	case n.created():
	case n.isDir && n.before == nil:
		n.before = &attributes{mode: unix.S_IFDIR | 0o755, uid: unknownID, gid: unknownID}
	case !n.isDir && n.content == notKept:
		n.content = lost
	}
}
