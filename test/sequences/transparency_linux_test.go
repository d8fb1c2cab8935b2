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
	"github.com/sbxc/sbxc/test/sequences/call"
)

var ordinaryPaths = generator{
	names: strings.Fields("a b c x y"),
	paths: strings.Fields("a a b b c c x x y y a/x a/y a/b a/b/x b/x c/x to-a to-x to-a/x dangling loop ."),
}

// side is one of two equal trees: the one that a sandbox works on, or the one that a plain
// process does.
type side struct {
	*lab.Box
	// root is the directory that the driver sees as /.
	root    string
	command func() *exec.Cmd
}

// plainCommand prepares a driver without a sandbox. It cannot leave root, whatever its links and ..
// say: it is chrooted, and has no capability, because it is not root in its user namespace.
func plainCommand(b *lab.Box, root, tree string) *exec.Cmd {
	const id = 1000
	cmd := exec.Command("/driver", tree)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{
		Chroot:                     root,
		Cloneflags:                 syscall.CLONE_NEWUSER,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: id, HostID: b.UID, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: id, HostID: b.GID, Size: 2}},
		GidMappingsEnableSetgroups: true,
		Credential:                 &syscall.Credential{Uid: id, Gid: id},
	}
	return cmd
}

// play runs a sequence on a new tree, and returns the results and the files that it left.
func (s side) play(steps []call.Call) (results []call.Result, files listing, err error) {
	tree := s.Path(padding + "tree")
	lab.Check(s.T, os.RemoveAll(s.root+s.Path("_")))
	for _, name := range strings.Fields("x a/x a/b/x b/y") {
		s.Write(filepath.Join(s.root, tree, name), "content of "+name)
	}
	for name, target := range map[string]string{"to-a": "a", "to-x": tree + "/x", "dangling": "a/y", "loop": "loop"} {
		s.Link(filepath.Join(s.root, tree, name), target)
	}
	r, err := start(s.T, s.command(), tree)
	results = make([]call.Result, len(steps))
	for i := 0; i < len(steps) && err == nil; i++ {
		switch step := steps[i]; step.Op {
		case restart:
			if err = r.stop(); err == nil {
				reopen(s.Box, s.root+tree)
				r, err = start(s.T, s.command(), tree)
			}
		case hostWrite:
			// A link may be absolute, and mean another file to the host than to a chrooted driver.
			if !strings.Contains(step.Path, "/") {
				writeAsHost(s.Box, filepath.Join(s.root, tree, step.Path), fmt.Sprint("edit ", step.Value))
			}
		default:
			results[i], err = r.do(step)
			// A group that the sandbox's user namespace does not map is invalid, not forbidden.
			if strings.HasSuffix(step.Op, "chown") && step.Value != 0 && results[i].Errno == "EINVAL" {
				results[i].Errno = "EPERM"
			}
		}
	}
	err = errors.Join(err, r.stop())
	files = listing{}
	walk(s.T, s.root+s.Workspace, func(name string, info fs.FileInfo) {
		text := fmt.Sprint(describe(s.T, name, info), " links ", stat(info).Nlink)
		if seconds := info.ModTime().Unix(); seconds < drawnTimes {
			text += fmt.Sprint(" modified ", seconds)
		}
		files["."+strings.TrimPrefix(name, s.root+s.Workspace)] = text
	})
	return results, files, err
}

// linkOnlyInLastRun drops the hard links of earlier runs, because the broker replaces those with
// copies by design.
func linkOnlyInLastRun(steps []call.Call) (kept []call.Call) {
	for _, step := range steps {
		if step.Op == restart {
			kept = slices.DeleteFunc(kept, func(c call.Call) bool { return c.Op == "link" || c.Op == "flink" })
		}
		kept = append(kept, step)
	}
	return kept
}

// isListedDifference recognises a difference that docs/security.md lists: a change
// to the metadata of a file that is open for reading, after its name may have been removed.
func isListedDifference(earlier []call.Call, step call.Call, inside call.Result) bool {
	return strings.HasPrefix(step.Op, "f") && inside.Errno == "EROFS" && slices.ContainsFunc(earlier, func(c call.Call) bool {
		return slices.Contains([]string{"unlink", "rmdir", "rename", hostWrite}, c.Op)
	})
}

func TestAllowedCallsBehaveAsOutside(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		tree, root := b.Path(padding+"tree"), filepath.Join(b.Base, "root")
		policy := b.Policy(fmt.Sprintf(`capabilities = ["full_file"]
paths {
  write   = ["./"]
  protect = ["./irrelevant"]
  execute = [%q]
}`, driverPath(t)))
		lab.Check(t, os.Chmod(b.Write(root+"/driver", b.Read(driverPath(t))), 0o755))
		inside := side{b, "", func() *exec.Cmd { return b.Command(lab.Sbxc(t), "run", policy, "--", driverPath(t), tree) }}
		outside := side{b, root, func() *exec.Cmd { return plainCommand(b, root, tree) }}
		trySequences(t, ordinaryPaths, func(steps []call.Call) error {
			steps = linkOnlyInLastRun(steps)
			want, wantFiles, err := outside.play(steps)
			lab.Check(t, err)
			got, gotFiles, err := inside.play(steps)
			if err != nil {
				return err
			}
			for i, step := range steps {
				if step.Op == "flink" && want[i].Errno != "" && got[i].Errno == "ENOENT" {
					// This difference is listed too. The call fails on both sides.
					continue
				} else if got[i] != want[i] && isListedDifference(steps[:i], step, got[i]) {
					// The two trees may differ from here on.
					return nil
				} else if got[i] != want[i] {
					return fmt.Errorf("%v returns %v outside and %v inside", step, want[i], got[i])
				}
			}
			return wantFiles.difference(gotFiles)
		})
	})
}
