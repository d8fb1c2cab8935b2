package approve

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/rules"
)

// request is a path that needs approval, and the entry that says so.
type request struct {
	protocol.Question
	guard *policy.Guard
}

type requests []request

// requestsOf lists the paths that a change needs approval for.
func requestsOf(c *broker.Change) (list requests, err error) {
	isLink := c.Exists && c.Type() == unix.S_IFLNK
	switch c.Kind {
	// A file without a name is judged when it gets one, and the others need a file that is open already.
	case broker.CreateUnnamed, broker.Allocate, broker.Reopen:
	case broker.Remove:
		list.add(policy.Delete, c.Position, isLink)
	case broker.Move:
		list.add(policy.Write, c.Position, isLink)
		err = list.addMove(c.From, c.Entry)
	case broker.Exchange:
		if err = list.addMove(c.From, c.Entry); err == nil {
			err = list.addMove(c.Entry, c.From)
		}
	default:
		// A hard link would let the file be written under a name that needs no approval.
		if c.From != nil {
			list.add(policy.Write, c.From.Position, false)
		}
		list.add(policy.Write, c.Position, c.NewType == unix.S_IFLNK)
	}
	return list, err
}

func (list *requests) add(verb policy.Verb, p rules.Position, isLink bool) {
	if guard := p.Approval(isLink); guard != nil {
		*list = append(*list, request{protocol.Question{Verb: verb, Path: p.Path}, guard})
	}
}

func (list *requests) addMove(from, to *broker.Entry) error {
	list.add(policy.Delete, from.Position, from.Type() == unix.S_IFLNK)
	list.add(policy.Write, to.Position, from.Type() == unix.S_IFLNK)
	if from.Type() != unix.S_IFDIR || !mayCarry(from.Position, to.Position) {
		return nil
	}
	err := broker.OverridingModes(func() error { return list.addContents(from.Dir, from.Base, from.Position, to.Position) })
	if err != nil {
		return &protocol.Refused{Verb: policy.Delete, Path: from.Path, Reason: "it cannot be checked for paths that need approval: " + err.Error()}
	}
	return nil
}

// mayCarry reports whether renaming a directory can move something that needs approval.
func mayCarry(from, to rules.Position) bool {
	return !from.Denied() && (!from.MovesFreelyTo(to) || from.Approval(true) != nil || to.Approval(true) != nil)
}

// addContents adds everything that a renamed directory takes out of an approve entry, or into one.
func (list *requests) addContents(parent int, base string, from, to rules.Position) error {
	fd, err := hostpath.Open(parent, base, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), from.Path)
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	for _, entry := range entries {
		before, after, isLink := from.Child(entry.Name()), to.Child(entry.Name()), entry.Type() == fs.ModeSymlink
		list.add(policy.Delete, before, isLink)
		list.add(policy.Write, after, isLink)
		if entry.IsDir() && mayCarry(before, after) {
			if err := list.addContents(fd, entry.Name(), before, after); err != nil {
				return err
			}
		}
	}
	return nil
}
