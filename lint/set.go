package lint

import (
	"cmp"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sbxc/sbxc/policy"
)

// set is the policies that are checked together. Its members are checked side by
// side, so one may ask another only what its Decider and its policy say.
type set struct {
	members []*reach
	layout  policy.Layout
	// firstOf returns the first member from each file.
	firstOf map[string]*reach
	// today is a date as a waiver writes it.
	today     string
	ruleNames []string
	// sources are the members' files as they would lie in the workspace, sorted.
	sources func() []string
	runners map[string][]executed
}

func newSet(subjects []Subject, today string) *set {
	s := &set{layout: policy.AssumedLayout(), today: today, firstOf: map[string]*reach{}}
	for _, rule := range rules() {
		s.ruleNames = append(s.ruleNames, rule.Name)
	}
	s.members = make([]*reach, len(subjects))
	onEveryCore(len(subjects), func(i int) {
		if s.members[i] = newReach(subjects[i], s); len(subjects) > 1 {
			s.members[i].powers = s.members[i].findPowers()
		}
	})
	for _, member := range s.members {
		s.firstOf[member.File] = cmp.Or(s.firstOf[member.File], member)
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
	s.runners = s.indexExecuted()
	return s
}

// onEveryCore calls do for each number below n.
func onEveryCore(n int, do func(int)) {
	var next atomic.Int64
	var group sync.WaitGroup
	for range min(n, runtime.GOMAXPROCS(0)) {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	group.Wait()
}

// beneath returns the items that lie strictly beneath a directory, from a list sorted by path.
func beneath[T any](sorted []T, directory string, pathOf func(T) string) []T {
	find := func(key string) int {
		i, _ := slices.BinarySearchFunc(sorted, key, func(item T, key string) int { return strings.Compare(pathOf(item), key) })
		return i
	}
	directory = strings.TrimSuffix(directory, "/")
	// '0' is the character after '/'.
	return sorted[find(directory+"/"):find(directory+"0")]
}
