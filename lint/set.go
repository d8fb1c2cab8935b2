package lint

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/policy"
)

// policySet is the policies that are checked together. The members are checked concurrently, so one
// may use only another's Decider and policy, which are safe for that.
type policySet struct {
	members []*analysis
	layout  policy.Layout
	// boundaries has one decider for each boundary, which the members share.
	boundaries map[*policy.Policy]*policy.Decider
	// firstOf maps each file to the first member that was loaded from it.
	firstOf map[string]*analysis
	config  *Config
	// rules are those that the configuration leaves on.
	rules          []*rule
	terms          waiving.Terms
	sensitivePaths *pathTable
	// sources returns the members' files as absolute paths in the assumed workspace, sorted.
	sources func() []string
	// children returns the members that extend each policy.
	children func() map[declaration][]*analysis
	// executed maps each scope (see scopeOf) to the paths that members execute there, sorted.
	executed map[string][]executedPath
}

func newPolicySet(subjects []Subject, today time.Time, config *Config) *policySet {
	s := &policySet{
		layout: policy.AssumedLayout(), firstOf: map[string]*analysis{}, config: config, rules: config.configuredRules(),
		terms:          waiving.Terms{Today: today, MaxDays: config.MaxWaiverDays, Reason: config.WaiverReason},
		sensitivePaths: sensitivePathTable(config.SensitivePaths),
	}
	s.members = make([]*analysis, len(subjects))
	parallel.For(len(subjects), func(i int) {
		if s.members[i] = newAnalysis(subjects[i], s); len(subjects) > 1 {
			s.members[i].privileges = s.members[i].findPrivileges()
		}
	})
	s.boundaries = map[*policy.Policy]*policy.Decider{}
	for _, member := range s.members {
		if member.Boundary != nil && s.boundaries[member.Boundary] == nil {
			s.boundaries[member.Boundary] = member.Boundary.Decider(s.layout)
		}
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
	s.children = sync.OnceValue(s.indexChildren)
	s.executed = s.indexExecuted()
	return s
}

// declaration names a policy block.
type declaration struct{ file, name string }

func (s *policySet) indexChildren() map[declaration][]*analysis {
	children := map[declaration][]*analysis{}
	for _, member := range s.members {
		for _, parent := range member.policy.Parents {
			key := declaration{member.fileOf(parent.Declared), parent.Name}
			children[key] = append(children[key], member)
		}
	}
	return children
}

// beneath returns the items that are strictly inside a directory. The list must be sorted by path.
func beneath[T any](sorted []T, dir string, pathOf func(T) string) []T {
	find := func(key string) int {
		i, _ := slices.BinarySearchFunc(sorted, key, func(item T, key string) int { return strings.Compare(pathOf(item), key) })
		return i
	}
	dir = strings.TrimSuffix(dir, "/")
	// '0' is the character after '/'.
	return sorted[find(dir+"/"):find(dir+"0")]
}
