package lint

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// set is the policies that are checked together.
type set struct {
	members []*reach
	layout  policy.Layout
	// firstOf gives the first member from each file.
	firstOf map[string]*reach
	// today is a date as a waiver writes it.
	today     string
	ruleNames []string
	// sources are the members' files as they would lie in the workspace, sorted.
	sources func() []string
	runners func() map[string][]executed
}

func newSet(subjects []Subject, today string) *set {
	s := &set{layout: policy.AssumedLayout(), today: today, firstOf: map[string]*reach{}}
	for _, rule := range rules() {
		s.ruleNames = append(s.ruleNames, rule.Name)
	}
	for _, subject := range subjects {
		member := newReach(subject, s)
		s.members = append(s.members, member)
		s.firstOf[subject.File] = cmp.Or(s.firstOf[subject.File], member)
	}
	s.sources = sync.OnceValue(func() []string {
		var files []string
		for _, member := range s.members {
			if !member.Compiled && filepath.IsLocal(member.File) {
				files = append(files, path.Join(s.layout.Workspace, member.File))
			}
		}
		slices.Sort(files)
		return slices.Compact(files)
	})
	s.runners = sync.OnceValue(s.indexExecuted)
	return s
}

// beneath gives the items that lie strictly beneath a folder, from a list sorted by path.
func beneath[T any](sorted []T, folder string, pathOf func(T) string) []T {
	find := func(key string) int {
		i, _ := slices.BinarySearchFunc(sorted, key, func(item T, key string) int { return strings.Compare(pathOf(item), key) })
		return i
	}
	folder = strings.TrimSuffix(folder, "/")
	// '0' is the character after '/'.
	return sorted[find(folder+"/"):find(folder+"0")]
}
