package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// Region is a part of the sandbox's file tree with one backing and one set of rights. It
// extends down to the next region, and is one mount.
//
// Deprecated: Region is an implementation detail of the runner. Use [Decider.Decide].
type Region struct {
	// Path is absolute, and contains no known link.
	Path    string
	Backing Backing
	Rights  Rights
	// Grants are the source of Rights: for each right, the nearest grant that has it.
	Grants []*Grant
	Parent *Region
	// DeleteWithheldFor is a region beneath this one that may be written but not deleted.
	// Landlock rights are inherited across mounts, so this region loses the right too.
	DeleteWithheldFor *Region

	// redundant marks a region that is not mounted, because it adds nothing to its parent.
	redundant bool
}

// Private reports whether the region is scratch or state.
func (r *Region) Private() bool {
	return r.Backing == BackedByScratch || r.Backing == BackedByState
}

// grantOf returns the nearest grant that supplies a right.
func (r *Region) grantOf(right Rights) *Grant {
	for _, grant := range r.Grants {
		if grant.Rights.Has(right) {
			return grant
		}
	}
	return nil
}

// Tree is a policy's grants and guards, resolved on one layout. File decisions are made
// from it, and the runner mounts it.
//
// Deprecated: Tree is an implementation detail of the runner. Use [Policy.Decider].
type Tree struct {
	layout  Layout
	root    *node
	regions []*Region
	// floating is the first state of the guards that start with **/.
	floating *node
	excepts  exceptions
	// anchors are where most paths begin: the workspace and the home directory.
	anchors []anchorCursor
}

type anchorCursor struct {
	abs string
	Cursor
}

// node is one name in the tree of all paths that grants and guards mention. Below a glob
// it is a state of the automaton that matches the guards.
type node struct {
	// label is the name or pattern on the edge that leads here.
	label   string
	named   map[string]*node
	starred []starredNode
	stars   *starIndex
	// deep is the state after **, which loops on every name.
	deep  *node
	loops bool
	// floating marks the states of guards that start with **/.
	floating bool
	// placed marks the nodes at and above a grant, an anchor or an approve entry. The others have only guards.
	placed bool

	grants []*Grant
	// enter lists the floating states that apply from a grant downwards.
	enter []*node
	// anchor marks the home directory and the workspace. They inherit nothing from the
	// system base, or from scratch above them.
	anchor bool
	// aboveAnchor marks their parents, among the exceptions.
	aboveAnchor bool
	region      *Region
	// guard is the strongest guard that ends here and that nothing lifts. liftable has the others.
	guard    *Guard
	liftable []scopedGuard
	approval *Guard
	git      *Guard
	// pin is a rule beneath this node. Renaming the node would move that rule's path.
	pin *pin
	// guards has the scopes of the deny, blank and protect entries whose path passes through this
	// node, or that apply beneath it. approves says the same of approve entries.
	guards   scopeSet
	approves bool
	// lifts has the except entries that end here.
	lifts []scopedGuard
	// ends means that a URL pattern ends here.
	ends bool
}

type scopedGuard struct {
	*Guard
	scope scopeSet
}

type starredNode struct {
	pattern string
	*node
}

type pin struct {
	guard *Guard
	grant *Grant
}

// Arrange builds the tree of grants and guards on a layout.
//
// Deprecated: Arrange is an implementation detail of the runner. Use [Policy.Decider].
func Arrange(layout Layout, grants []Grant, guards []Guard) *Tree {
	t := &Tree{layout: layout, root: &node{}, excepts: newExceptions(layout, guards)}
	floating := &node{floating: true}
	for i := range guards {
		switch guard := &guards[i]; guard.Kind {
		case PathExcept:
		case PathApprove:
			t.addApproval(guard, floating)
		case PathGit:
			t.addGitRoot(guard)
		default:
			t.addGuard(guard, floating)
		}
	}
	for i := range grants {
		t.addGrant(&grants[i], floating)
	}
	t.floating = floating.deep
	t.place(layout.Home).anchor = true
	t.place(layout.Workspace).anchor = true
	t.divide(t.root, "/", t.start(), inherited{})
	t.withholdDelete()
	t.dropRedundant()
	t.anchors = []anchorCursor{{layout.Workspace, t.At(layout.Workspace)}, {layout.Home, t.At(layout.Home)}}
	return t
}

// Regions lists the regions, each after its parent.
func (t *Tree) Regions() []*Region { return t.regions }

// Layout returns the layout that the tree was built on.
func (t *Tree) Layout() Layout { return t.layout }

func (t *Tree) at(abs string) *node { return t.root.at(abs) }

// place is like at, and marks the nodes of the path as placed.
func (t *Tree) place(abs string) *node {
	n := t.root
	for name := range namesOf(abs) {
		n = n.child(name)
		n.placed = true
	}
	return n
}

// placedNames returns the names that lead to placed nodes, sorted.
func (n *node) placedNames() (names []string) {
	for name, child := range n.named {
		if child.placed {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (n *node) at(abs string) *node {
	for name := range namesOf(abs) {
		n = n.child(name)
	}
	return n
}

func (n *node) child(name string) *node {
	child := n.named[name]
	if child == nil {
		if n.named == nil {
			n.named = map[string]*node{}
		}
		child = &node{label: name, floating: n.floating}
		n.named[name] = child
	}
	return child
}

// matching is like child, for a name that may be a glob.
func (n *node) matching(pattern string) *node {
	switch {
	case pattern == "**" && n.loops:
		return n
	case pattern == "**":
		if n.deep == nil {
			n.deep = &node{label: n.label, loops: true, floating: n.floating}
		}
		return n.deep
	case !strings.Contains(pattern, "*"):
		return n.child(pattern)
	}
	if n.stars == nil {
		n.stars = &starIndex{}
	}
	i, added := n.stars.add(pattern)
	if added {
		n.starred = append(n.starred, starredNode{pattern, &node{label: pattern, floating: n.floating}})
	}
	return n.starred[i].node
}

// inherit notes which entries apply at or beneath another node, which this one leads to.
func (n *node) inherit(from *node) {
	n.guards, n.approves = n.guards|from.guards, n.approves || from.approves
}

func (n *node) starredBy(pattern string) *node {
	if n.stars != nil {
		if i, ok := n.stars.numbers[pattern]; ok {
			return n.starred[i].node
		}
	}
	return nil
}

func (t *Tree) addGuard(guard *Guard, floating *node) {
	fixed, globs := guard.Fixed()
	scope := t.excepts.scopeOf(t.layout, guard, fixed, len(globs) > 0)
	if scope == 0 {
		return
	}
	n := floating
	if fixed != "" {
		// Links in the path are pinned too, so that they cannot be pointed elsewhere.
		pinned, abs := &pin{guard: guard}, t.layout.Expand(fixed)
		n = t.pinPath(abs, pinned, neverLifted)
		if resolved := t.layout.followLinks(abs); resolved != abs {
			n = t.pinPath(resolved, pinned, neverLifted)
		}
	}
	for _, pattern := range globs {
		n.guards |= scope
		n = n.matching(pattern)
	}
	if n.guards |= scope; scope == neverLifted {
		n.guard = stronger(n.guard, guard)
	} else {
		n.liftable = append(n.liftable, scopedGuard{guard, scope})
	}
}

func (t *Tree) addApproval(guard *Guard, floating *node) {
	fixed, globs := guard.Fixed()
	n := floating
	if fixed != "" {
		n = t.place(t.layout.Resolve(fixed))
	}
	for _, pattern := range globs {
		n.approves = true
		n = n.matching(pattern)
	}
	n.approves, n.approval = true, cmp.Or(n.approval, guard)
}

// pinPath pins every name of a path, adds to their guards, and returns the node of the last.
func (t *Tree) pinPath(abs string, p *pin, guards scopeSet) *node {
	n := t.root
	n.guards |= guards
	for name := range namesOf(abs) {
		n = n.child(name)
		n.guards |= guards
		if n.pin == nil || n.pin.guard != nil && n.pin.guard.Kind == PathGit && p.guard != nil {
			n.pin = p
		}
	}
	return n
}

// stronger chooses between two guards that match one path: blank before deny, and deny before protect.
func stronger(a, b *Guard) *Guard {
	if a == nil || b.Denies() && (a.Kind == PathProtect || a.Kind == PathDeny && b.Kind == PathBlank) {
		return b
	}
	// Removing the entry would not lift the implicit guard, so that one is the reason to give.
	if b != nil && a.Kind == PathProtect && b.Kind == PathProtect && a.Why == "" && b.Why != "" {
		return b
	}
	return a
}

func (t *Tree) addGrant(grant *Grant, floating *node) {
	abs := t.layout.Resolve(grant.Path)
	var n *node
	if grant.System && grant.Path.IsGlob() {
		n = t.place(path.Dir(abs)).matching(path.Base(abs))
	} else {
		n = t.place(abs)
	}
	n.grants = append(n.grants, grant)
	if grant.System || grant.Backing != BackedByHost || floating.deep == nil {
		return
	}
	// A **/ guard is matched against the grant's own names, but not those above its anchor.
	anchor, rest := grant.Path.split()
	c := Cursor{except: t.excepts.at(t.layout.written(Path(anchor)))}
	c.add(floating)
	for _, name := range segments(rest) {
		c = c.Child(name)
	}
	n.guard, n.approval = stronger(n.guard, c.guard), cmp.Or(n.approval, c.approval)
	if n.enter = append(n.enter, c.states...); c.guard != nil {
		n.guards |= neverLifted
	}
}

// inherited is what a node inherits from the nodes above it.
type inherited struct {
	region *Region
	// policy and system are the host grants above, nearest first.
	policy, system []*Grant
}

// divide decides which nodes begin a region.
func (t *Tree) divide(n *node, abs string, c Cursor, above inherited) {
	if c.guard.Denies() && n != t.root {
		return
	}
	if region := above.enter(n, abs); region != nil {
		if region.Path == "/" && c.guard.Denies() {
			*region = Region{Path: "/", Backing: BackedByNothing}
		}
		if c.guard != nil {
			region.Rights &^= MayWrite | MayDelete
		}
		// The **/ guards also apply to a host grant that is nested inside scratch.
		if region.Backing == BackedByHost && above.policy != nil && t.floating != nil && !slices.Contains(c.states, t.floating) {
			n.enter = append(n.enter, t.floating)
			c.add(t.floating)
		}
		n.region, above.region = region, region
		t.regions = append(t.regions, region)
		c.enterRegion(region)
	}
	for _, state := range n.enter {
		n.inherit(state)
	}
	for _, name := range n.placedNames() {
		child := n.named[name]
		t.divide(child, join(abs, name), c.Child(name), above)
		// A directory walk must reach every grant in which a **/ guard applies.
		n.inherit(child)
	}
	for _, s := range n.starred {
		if s.grants != nil {
			t.divide(s.node, path.Join(abs, s.pattern), c.Child(s.pattern), above)
		}
	}
}

// enter applies a node's grants, and returns the region that begins there, if any. At one
// path, the policy's scratch and state take precedence over its host grants, and those
// over the system base.
func (above *inherited) enter(n *node, abs string) *Region {
	if n.anchor {
		above.system = nil
	}
	var private, base *Grant
	hosted := false
	for _, grant := range n.grants {
		switch {
		case grant.System && grant.Backing == BackedByHost:
			above.system, base = prepend(grant, above.system), grant
		case grant.System:
			base = grant
		case grant.Backing == BackedByHost:
			above.policy, hosted = prepend(grant, above.policy), true
		case private == nil || grant.Backing == BackedByState:
			private = grant
		}
	}
	if n.grants == nil && !n.anchor && above.region != nil {
		return nil
	}
	region := &Region{Path: abs, Backing: BackedByHost, Parent: above.region}
	switch {
	case private != nil:
		region.Backing, region.Grants = private.Backing, []*Grant{private}
		// Beneath scratch or state, a host path is visible only through a grant of its own.
		above.policy = nil
	case base != nil && base.Backing != BackedByHost && !hosted:
		region.Backing, region.Grants = base.Backing, []*Grant{base}
	case hosted || base != nil || n.anchor && above.policy != nil:
		region.Grants = slices.Concat(above.policy, above.system)
	case n.anchor || above.region == nil:
		region.Backing = BackedByNothing
	default:
		return nil
	}
	for _, grant := range region.Grants {
		region.Rights |= grant.Rights
	}
	return region
}

// prepend puts a grant before the others, and drops those that add no right to it.
func prepend(grant *Grant, others []*Grant) []*Grant {
	list := []*Grant{grant}
	for _, other := range others {
		if !grant.Rights.Has(other.Rights) {
			list = append(list, other)
		}
	}
	return list
}

func (t *Tree) withholdDelete() {
	for _, region := range t.regions {
		if region.Backing != BackedByHost || region.Rights&(MayWrite|MayDelete) != MayWrite {
			continue
		}
		for outer := region.Parent; outer != nil; outer = outer.Parent {
			if outer.Rights.Has(MayDelete) {
				outer.Rights &^= MayDelete
				outer.DeleteWithheldFor = region
			}
		}
	}
}

// dropRedundant removes from Regions those that add nothing to their parent, because a
// mount there would only make renames across it fail. The directories above each remaining
// region are pinned, since renaming one would move the mount.
func (t *Tree) dropRedundant() {
	t.regions = slices.DeleteFunc(t.regions, func(r *Region) bool {
		for r.Parent != nil && r.Parent.redundant {
			r.Parent = r.Parent.Parent
		}
		// A device can be opened only through its own grant, or a grant of a directory in
		// /dev.
		device := r.Backing == BackedByHost && Within(r.Path, "/dev") && r.Parent != nil && !Within(r.Parent.Path, "/dev")
		same := r.Parent != nil && r.Parent.Backing == r.Backing && r.Parent.Rights == r.Rights
		// If programs is set, a bin directory shows only what is mounted in it.
		shown := same && t.IsBinFolder(r.Parent) && !t.IsBinFolder(r)
		r.redundant = same && !device && !shown && r.Backing != BackedByRunner
		if !r.redundant && r.Parent != nil && r.Parent.Rights.Has(MayWrite) {
			t.pinPath(path.Dir(r.Path), &pin{grant: firstOrNil(r.Grants)}, neverLifted)
		}
		return r.redundant
	})
}

func firstOrNil(grants []*Grant) *Grant {
	if len(grants) == 0 {
		return nil
	}
	return grants[0]
}
