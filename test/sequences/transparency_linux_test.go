package sequences

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

var ordinaryPaths = generator{
	// No drawn path is guarded, but each policy has the workspace brokered. Init cannot look into a closed
	// directory of a group that the sandbox does not map, which docs/security.md lists, so none is made.
	variants: []variant{
		{name: "protect", paths: `protect = ["./unused"]`, omits: "chmod,fchmod"},
		{name: "walked", paths: `deny = ["**/unused"]` + "\n" + `blank = ["**/empty"]` + "\n" + `except = ["**/b"]`, omits: hostChgrpDir},
		{name: "undo", blocks: `undo { size = "1GiB" }`, omits: hostChgrpDir},
		{name: "disk", quota: `disk = "1GiB"`, omits: hostChgrpDir},
	},
	present:    strings.Fields("x a a/x a/b a/b/x b b/y to-a to-x"),
	absent:     strings.Fields("c y z a/y a/z b/x b/z to-a/c dangling"),
	deep:       strings.Fields("c/y/z y/x"),
	operations: operations,
	names:      strings.Fields("a b c x y"),
	paths:      strings.Fields("a a b b c c x x y y a/x a/y a/b a/b/x b/x c/x to-a to-x to-a/x dangling loop ."),
}

// side is one of two equal trees: the one that a sandbox works on, or the one that a plain
// process does.
type side struct {
	host
	start   func(variant) (*run, error)
	running *run
}

// list describes the whole tree.
func (s *side) list() listing {
	files := listing{}
	walk(s.T, s.top, func(name string, _ fs.FileMode) bool {
		text, stat := describe(s.T, name)
		if text += fmt.Sprint(" links ", stat.Nlink); stat.Mtim.Sec < drawnTimes {
			text += fmt.Sprint(" modified ", stat.Mtim.Sec)
		}
		files["_"+strings.TrimPrefix(name, s.top)] = text
		return true
	})
	return files
}

// restart starts the next run. The host first removes the files that have hard links, because the broker
// replaces those of an earlier run with copies by design.
func (s *side) restart(v variant) (err error) {
	if err := s.running.stop(); err != nil {
		return err
	}
	var linked []string
	walk(s.T, s.top, func(name string, kind fs.FileMode) bool {
		if _, stat := describe(s.T, name); kind != fs.ModeDir && stat.Nlink > 1 {
			linked = append(linked, name)
		}
		return true
	})
	for _, name := range linked {
		lab.Check(s.T, os.Remove(name))
	}
	if !s.isDirect(s.tree) || !s.Exists(s.tree) {
		s.restore()
	}
	s.reopen(s.tree)
	s.running, err = s.start(v)
	return err
}

// plainCommand prepares a driver without a sandbox. It cannot leave root, whatever its links and ..
// say: it is chrooted, and has no capability, because it is not root in its user namespace. That
// namespace maps one user and one group, as a sandbox's does.
func plainCommand(b *lab.Box, root, tree string) *exec.Cmd {
	const id = 1000
	cmd := exec.Command("/driver", tree)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{
		Chroot:                     root,
		Cloneflags:                 syscall.CLONE_NEWUSER,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: id, HostID: b.UID, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: id, HostID: b.GID, Size: 1}},
		GidMappingsEnableSetgroups: true,
		Credential:                 &syscall.Credential{Uid: id, Gid: id},
	}
	return cmd
}

// twinTrees takes each step inside a sandbox and outside.
type twinTrees struct{ inside, outside side }

// behavesAsOutside returns the subject that fails a sequence whose results or files differ in a sandbox.
func behavesAsOutside(b *lab.Box, s sandbox) subject {
	top, tree, root := b.Path("_"), b.Path(padding+"tree"), filepath.Join(b.Base, "root")
	lab.Check(b.T, os.Chmod(b.Write(root+"/driver", b.Read(driverPath(b.T))), 0o755))
	files := fixture{
		files: strings.Fields("x a/x a/b/x b/y"),
		links: map[string]string{"to-a": "a", "to-x": tree + "/x", "dangling": "a/y", "loop": "loop"},
	}
	policies := writePolicies(b, ordinaryPaths.variants, "")
	w := &twinTrees{
		inside: side{host: host{b, files, top, tree}, start: func(v variant) (*run, error) { return s.start(b, policies[v], tree) }},
		outside: side{host: host{b, files, root + top, root + tree}, start: func(variant) (*run, error) {
			return start(b.T, plainCommand(b, root, tree), tree, (*exec.Cmd).Start)
		}},
	}
	drawn := ordinaryPaths
	if !linksDescriptors(b, root) {
		drawn.operations = slices.DeleteFunc(slices.Clone(operations), func(op string) bool { return op == "flink" })
	}
	return subject{drawn, w.try}
}

// linksDescriptors reports whether linkat takes AT_EMPTY_PATH from a process without capabilities, as the broker
// always does. Before Linux 6.10 it fails with ENOENT without looking at the descriptor.
func linksDescriptors(b *lab.Box, root string) bool {
	plain, err := start(b.T, plainCommand(b, root, "/"), "/", (*exec.Cmd).Start)
	lab.Check(b.T, err)
	result, err := plain.do(call.Call{Op: "flink", At: 1, Path2: "unused"})
	lab.Check(b.T, errors.Join(err, plain.stop()))
	return result.Errno != "ENOENT"
}

func (w *twinTrees) try(s sequence, counts *tally) (err error) {
	counts.note(s.variant.kind(), succeeded)
	for _, side := range []*side{&w.inside, &w.outside} {
		side.reset()
		var startErr error
		side.running, startErr = side.start(s.variant)
		err = errors.Join(err, startErr)
	}
	for steps := s.steps; len(steps) > 0 && err == nil; {
		batch := nextBatch(steps, len(steps))
		if batch[0].Op == restart || isHostStep(batch[0]) {
			err = w.editOrRestart(batch[0], s.variant, counts)
		} else {
			err = w.compareCalls(batch, counts)
		}
		steps = steps[len(batch):]
	}
	if err = errors.Join(err, w.inside.running.stop(), w.outside.running.stop()); err != nil {
		return err
	}
	return w.compareFiles()
}

func (w *twinTrees) compareFiles() error { return w.outside.list().difference(w.inside.list()) }

func (w *twinTrees) editOrRestart(step call.Call, v variant, counts *tally) error {
	if err := w.compareFiles(); err != nil {
		return err
	} else if step.Op == restart {
		counts.add(step, call.Result{})
		return errors.Join(w.inside.restart(v), w.outside.restart(v))
	}
	w.outside.edit(step)
	_, result := w.inside.edit(step)
	counts.add(step, result)
	return nil
}

func (w *twinTrees) compareCalls(calls []call.Call, counts *tally) error {
	got, err := w.inside.running.doAll(calls)
	if err != nil {
		return err
	}
	// docs/security.md lists this difference: nothing can be changed through a descriptor of a deleted
	// file, unless that is open for writing. The call is left out outside, so that the trees stay equal.
	repeated := slices.Clone(calls)
	for i := range calls {
		if got[i].Deleted {
			repeated[i] = call.Call{Op: "access", Path: "/"}
		}
	}
	want, err := w.outside.running.doAll(repeated)
	lab.Check(w.outside.T, err)
	for i, step := range calls {
		if counts.add(step, got[i]); got[i] != want[i] && !isListedDifference(step, want[i], got[i]) {
			return fmt.Errorf("%v returns %+v outside and %+v inside", step, want[i], got[i])
		}
	}
	return nil
}

// isListedDifference recognises the differences that docs/security.md lists.
func isListedDifference(step call.Call, outside, inside call.Result) bool {
	return inside.Deleted || step.Op == "flink" && outside.Errno != "" && inside.Errno == "ENOENT"
}

func TestAllowedCallsBehaveAsOutside(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		byPath := strings.Fields("open mkdir rename exchange link symlink")
		s := behavesAsOutside(b, sandbox{sbxc: lab.Sbxc(t)})
		s.check(t, *compared,
			requirement{succeeded, slices.Concat(s.operations, hostOperations, ordinaryPaths.variantKinds(), []string{restart})},
			requirement{"ENOENT", byPath}, requirement{"EACCES", byPath}, requirement{"ENOTDIR", byPath}, requirement{"ELOOP", byPath},
			requirement{"EEXIST", strings.Fields("open mkdir mknod rename link symlink")},
			requirement{"ENOTEMPTY", []string{"rmdir", "rename"}})
	})
}
