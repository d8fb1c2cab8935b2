package staging

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitsurvey"
)

// incoming is the path from which the judge sees each new file being renamed into place. No grant can hold it.
const incoming = "/proc/staged"

// CheckGitRules judges the changes in the order in which they are applied, each on the tree that those before
// it lead to. It skips and reports the ones that git's rules refuse, and skips those that depend on them. No
// other change may be skipped afterwards.
//
// A write broker has allowed the changes as a whole, and saw renames where this sees new files. So if the run
// was brokered and nothing is left out, nothing is refused.
func CheckGitRules(git *protocol.Git, paths *policy.Tree, changes []Change, brokered bool, refused func(*protocol.Refused)) {
	if len(changes) == 0 {
		return
	}
	allowed := brokered && !slices.ContainsFunc(changes, func(c Change) bool {
		// A server's leftover socket means nothing to git.
		return c.Skipped != "" && (c.Before != nil || c.After.Mode&fs.ModeIrregular == 0)
	})
	judge := gitrules.New(git, paths)
	judge.Adopt(gitsurvey.New(git.Roots, paths).Survey(&protocol.SurveyRequest{Walk: true, Worktrees: worktreesAround(git.Roots, changes)}))
	tree := &futureTree{host: gitrules.Disk{Root: unix.AT_FDCWD}, changed: map[string]map[string]*Version{}}
	Filter(changes, func(c *Change) *protocol.Refused {
		// Git's rules do not apply to state.
		if c.Path != c.Shown {
			return nil
		}
		refusal, _ := errors.AsType[*protocol.Refused](tree.admit(judge, c, allowed))
		return refusal
	}, refused)
}

// worktreesAround returns the host's worktrees that hold a change. The survey's search skips excepted trees.
func worktreesAround(roots []string, changes []Change) (worktrees []string) {
	seen := map[string]bool{}
	for _, c := range changes {
		for dir := filepath.Dir(c.Path); !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			if slices.ContainsFunc(roots, func(root string) bool { return policy.Within(dir, root) }) && stateOf(unix.AT_FDCWD, filepath.Join(dir, ".git")).exists {
				worktrees = append(worktrees, dir)
			}
		}
	}
	return worktrees
}

// futureTree is the host's tree with the changes that have been admitted, as [gitrules.Files].
type futureTree struct {
	host gitrules.Disk
	// changed holds the new versions by directory and name. A deleted file's is nil.
	changed map[string]map[string]*Version
}

// admit adds a change to the tree, unless the judge refuses it and it is not allowed already.
func (t *futureTree) admit(judge *gitrules.Judge, c *Change, allowed bool) error {
	var steps []gitrules.Change
	switch {
	case c.After == nil:
		steps = []gitrules.Change{{Kind: gitrules.Remove, Path: c.Path, Mode: c.Before.unixMode()}}
	case !c.After.Mode.IsDir():
		t.set(incoming, c.After)
		steps = []gitrules.Change{{Kind: gitrules.Move, Path: c.Path, From: incoming, Mode: c.After.unixMode()}}
	case c.Before == nil:
		steps = []gitrules.Change{{Kind: gitrules.Create, Path: c.Path, Mode: c.After.unixMode()}}
		fallthrough
	default:
		steps = append(steps, gitrules.Change{Kind: gitrules.SetMode, Path: c.Path, Mode: c.After.unixMode()})
	}
	for _, step := range steps {
		if !judge.Concerns(&step) {
			continue
		}
		c.gitChecked = true
		if _, err := judge.Check(t, &step); err != nil && !allowed {
			return err
		} else if err != nil {
			c.needsAll = true
		}
	}
	judge.Done(&steps[0])
	t.set(c.Path, c.After)
	return nil
}

func (t *futureTree) set(abs string, v *Version) {
	dir := filepath.Dir(abs)
	if t.changed[dir] == nil {
		t.changed[dir] = map[string]*Version{}
	}
	t.changed[dir][filepath.Base(abs)] = v
}

func (t *futureTree) get(abs string) (v *Version, changed bool) {
	v, changed = t.changed[filepath.Dir(abs)][filepath.Base(abs)]
	return v, changed
}

func (t *futureTree) Stat(abs string) (gitrules.Info, error) {
	switch v, changed := t.get(abs); {
	case !changed:
		return t.host.Stat(abs)
	case v == nil:
		return gitrules.Info{}, nil
	default:
		return gitrules.Info{Mode: v.unixMode(), Own: true}, nil
	}
}

func (t *futureTree) Read(abs string) ([]byte, error) {
	if v, _ := t.get(abs); v != nil {
		abs = v.File
	}
	return t.host.Read(abs)
}

func (t *futureTree) List(abs string) ([]gitrules.Entry, error) {
	entries, err := t.host.List(abs)
	changed := t.changed[abs]
	entries = slices.DeleteFunc(entries, func(e gitrules.Entry) bool { _, gone := changed[e.Name]; return gone })
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if v := changed[name]; v != nil {
			entries = append(entries, gitrules.Entry{Name: name, Type: v.Type()})
		}
	}
	return entries, err
}

func (v *Version) unixMode() uint32 { return v.Type() | uint32(v.Mode.Perm()) }
