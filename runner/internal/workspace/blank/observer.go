package blank

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/workspace/broker"
	"github.com/sbxc/sbxc/runner/internal/workspace/gitdir"
)

// Before implements [broker.Observer]. Git creates a lock file before it reads the files to add, and
// renames that to publish the index. git stash does the same with an index of another name.
func (f *Files) Before(c *broker.Change) error {
	switch {
	case c.Kind == broker.Create && c.Base == "index.lock":
		if f.catchUp(0); len(f.current()) > 0 {
			// The update mounts, which the broker's thread may not.
			done := make(chan error)
			f.updates <- done
			return <-done
		}
	case c.Kind == broker.Move && strings.HasPrefix(c.Base, "index") && c.From.Base == c.Base+".lock":
		return f.checkIndex(c)
	}
	return nil
}

// After implements [broker.Observer].
func (*Files) After(*broker.Change, error) {}

func (f *Files) checkIndex(c *broker.Change) error {
	paths := f.current()
	if len(paths) == 0 {
		return nil
	}
	name, found := gitdir.FindEmptyEntry(c.From.Dir, c.From.Base, f.root.BlankStat())
	if !found {
		return nil
	}
	refused := &protocol.Refused{Verb: policy.Write, Path: c.Path, Reason: "git would record the blank " + strconv.Quote(name) + " as empty; leave that file out"}
	for _, abs := range slices.Sorted(maps.Keys(paths)) {
		if strings.HasSuffix(abs, "/"+name) && (refused.Instead == "" || len(abs) < len(refused.Instead)) {
			refused.Instead = abs
		}
	}
	return refused
}
