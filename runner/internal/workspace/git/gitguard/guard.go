// Package gitguard applies git's rules to the write broker's changes.
package gitguard

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitrules"
)

// Guard is an observer of the broker. It must come before those that record changes.
type Guard struct {
	judge   *gitrules.Judge
	tree    *policy.Tree
	files   *twinFiles
	surveys *Surveys
	// current is the change between Before and After.
	current gitrules.Change
	verdict gitrules.Verdict
}

// New returns a guard. twin is that of [broker.Config].
func New(git *protocol.Git, tree *policy.Tree, twin int, surveys *Surveys) *Guard {
	surveys.judge, surveys.twin = gitrules.New(git, tree), twin
	return &Guard{judge: surveys.judge, tree: tree, files: &twinFiles{Disk: gitrules.Disk{Root: twin}, locks: map[string]int{}}, surveys: surveys}
}

// Before implements [broker.Observer].
func (g *Guard) Before(change *broker.Change) error {
	g.current, g.verdict = describe(change), gitrules.Verdict{}
	if !change.Kind.ByName() || change.Region().Backing != policy.BackedByHost {
		return nil
	}
	if err := g.surveys.cover(change); err != nil {
		return err
	} else if !g.judge.Concerns(&g.current) {
		return nil
	} else if !change.Exclusive {
		return broker.ErrNotExclusive
	}
	if kind := g.current.Mode & unix.S_IFMT; kind == unix.S_IFLNK || kind == unix.S_IFDIR && change.From != nil || change.Kind == broker.Exchange {
		if err := g.surveys.coverWays(); err != nil {
			return err
		}
	}
	err := broker.OverridingModes(func() (err error) {
		if g.verdict, err = g.check(&g.current); err != nil {
			return err
		}
		return g.seal(change)
	})
	if err == nil && g.verdict.Draft {
		change.Review = g.review
	}
	// Git tries rmdir on .git whenever it has deleted a temporary index, and expects that to fail. It is not worth a report.
	if _, refused := errors.AsType[*protocol.Refused](err); refused && change.Kind == broker.Remove && change.Base == ".git" && hasEntries(change.Entry) {
		return unix.EACCES
	}
	return err
}

func hasEntries(entry *broker.Entry) bool {
	dir, err := fileat.Open(entry.Dir, entry.Base, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) > 0
}

// MayWrite implements [broker.Gate].
func (g *Guard) MayWrite(entry *broker.Entry) error {
	change := &broker.Change{Kind: broker.Write, Entry: entry}
	described := describe(change)
	if change.Region().Backing != policy.BackedByHost {
		return nil
	} else if err := g.surveys.cover(change); err != nil || !g.judge.Concerns(&described) {
		return err
	}
	return broker.OverridingModes(func() error {
		_, err := g.judge.Check(g.files, &described)
		return err
	})
}

func (g *Guard) check(change *gitrules.Change) (gitrules.Verdict, error) {
	verdict, err := g.judge.Check(g.files, change)
	if err == nil && verdict.AddsWay {
		g.surveys.announceWay()
	}
	return verdict, err
}

func (g *Guard) seal(change *broker.Change) error {
	for abs, content := range g.verdict.Seal {
		// The workload cannot have a protected file open.
		if g.tree.At(abs).Guard() != nil {
			continue
		}
		if err := g.files.replace(abs, content); err != nil {
			return err
		}
		if from := change.From; from != nil && from.Path == abs {
			if err := unix.Fstatat(from.Dir, from.Base, &from.Stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				return err
			}
		}
	}
	return nil
}

// review judges the content of a draft, at the path that its file has now.
func (g *Guard) review(abs string, old, content []byte) error {
	return broker.OverridingModes(func() error {
		_, err := g.check(&gitrules.Change{Kind: gitrules.Rewrite, Path: abs, Mode: unix.S_IFREG, Old: old, Content: content})
		return err
	})
}

// After implements [broker.Observer].
func (g *Guard) After(change *broker.Change, err error) {
	if err != nil || !change.Kind.ByName() {
		return
	}
	g.judge.Done(&g.current)
	switch change.Kind {
	case broker.Create:
		if change.Base == ".git" {
			g.surveys.made[path.Dir(change.Path)] = true
		} else if change.NewType == unix.S_IFDIR {
			g.surveys.checked[change.Path] = true
		} else if g.verdict.Lock {
			g.files.ownLock(change.Entry)
		}
	case broker.Remove:
		g.files.forgetLock(change.Path)
	case broker.Move:
		g.files.forgetLock(change.From.Path)
	case broker.Write, broker.Alter, broker.Exchange, broker.CreateUnnamed, broker.Allocate, broker.Reopen:
	}
}

func describe(change *broker.Change) gitrules.Change {
	c := gitrules.Change{Path: change.Path, Mode: change.Stat.Mode, Target: change.Target}
	if change.From != nil {
		c.From, c.Mode = change.From.Path, change.From.Stat.Mode
	}
	switch change.Kind {
	case broker.Create:
		if c.Kind = gitrules.Link; !change.Linked {
			c.Kind = gitrules.Create
		}
		if change.From == nil {
			c.Mode = change.NewType | change.Mode
		}
	case broker.Write:
		c.Kind = gitrules.Open
	case broker.Alter:
		if c.Kind = gitrules.Touch; change.SetsMode {
			c.Kind, c.Mode = gitrules.SetMode, change.Type()|change.Mode
		}
	case broker.Remove:
		c.Kind = gitrules.Remove
	case broker.Move:
		c.Kind = gitrules.Move
	case broker.Exchange:
		c.Kind = gitrules.Exchange
	case broker.CreateUnnamed, broker.Allocate, broker.Reopen:
		c.Kind = gitrules.Touch
	}
	return c
}
