// Package rules says which guard covers a path while a sandbox runs. It is the policy's tree, plus
// what init finds on the disk: the targets of guarded links, and the directories that it had to hide.
// The masks and the write broker both ask it.
package rules

import (
	"path"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// hiddenDir stands for the guards that may match inside a directory that cannot be listed.
var hiddenDir = &policy.Guard{Kind: policy.PathDeny, Why: "the rule on directories that cannot be listed"}

// maxRecent bounds the positions that are remembered.
const maxRecent = 1024

// Rules is safe for concurrent use.
type Rules struct {
	Tree   *policy.Tree
	guards *protocol.Guards
	// protectedParents maps each parent in the literal part of a protect entry to that entry.
	protectedParents map[string]*policy.Guard
	approvals        []pattern

	mu sync.RWMutex
	// aliases maps the target of a guarded link to the link's place in the tree.
	aliases map[string][]alias
	// towardsAlias maps each parent of such a target to the names in it that lead there.
	towardsAlias map[string][]string
	// fixed maps the paths that a guarded link is resolved through to that link.
	fixed  map[string]string
	hidden map[string]bool

	// recent holds the positions that At has returned. It is emptied when the maps above change. A
	// writer holds mu, or else both recentMu and a read lock on mu.
	recent   map[string]Position
	recentMu sync.Mutex
}

type alias struct {
	link string
	at   policy.Cursor
}

// New builds the tree that the supervisor resolved.
func New(guards *protocol.Guards) *Rules {
	r := &Rules{
		Tree: policy.Arrange(guards.Layout, guards.Grants, guards.Guards), guards: guards, protectedParents: map[string]*policy.Guard{},
		aliases: map[string][]alias{}, towardsAlias: map[string][]string{}, fixed: map[string]string{}, hidden: map[string]bool{},
		recent: map[string]Position{},
	}
	for i := range guards.Guards {
		guard := &guards.Guards[i]
		if guard.Kind == policy.PathApprove {
			r.approvals = append(r.approvals, patternsOf(guards.Layout, guard)...)
		}
		fixed, globs := guard.Fixed()
		// An entry that an except entry lifts in full pins nothing.
		if guard.Kind != policy.PathProtect || fixed == "" || !r.Tree.At(guards.Layout.Resolve(fixed)).LeadsToGuard() {
			continue
		}
		for _, abs := range []string{guards.Layout.Expand(fixed), guards.Layout.Resolve(fixed)} {
			if _, link := guards.Layout.Links[abs]; len(globs) == 0 && !link {
				abs = path.Dir(abs)
			}
			for ; abs != "/"; abs = path.Dir(abs) {
				r.protectedParents[abs] = guard
			}
		}
	}
	return r
}

// AddLink extends the guards at and beneath a link to its target, and fixes the paths that the link is
// resolved through. It reports whether the link is new. An empty target fixes only the paths.
func (r *Rules) AddLink(link Position, target string, through []string) (added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.aliases[target], func(a alias) bool { return a.link == link.Path }) {
		return false
	}
	for _, abs := range through {
		r.fixed[abs] = link.Path
	}
	if target == "" {
		return false
	}
	clear(r.recent)
	for _, at := range append([]policy.Cursor{link.at}, link.via...) {
		r.aliases[target] = append(r.aliases[target], alias{link.Path, at})
	}
	for abs := target; abs != "/"; abs = path.Dir(abs) {
		dir, name := path.Dir(abs), path.Base(abs)
		if r.fixed[abs] = link.Path; !slices.Contains(r.towardsAlias[dir], name) {
			r.towardsAlias[dir] = append(r.towardsAlias[dir], name)
		}
	}
	return true
}

func (r *Rules) aliasesOf(target string) []alias {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.aliases[target]
}

// Hide denies a directory whose contents init cannot check.
func (r *Rules) Hide(abs string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hidden[abs] = true
	clear(r.recent)
}
