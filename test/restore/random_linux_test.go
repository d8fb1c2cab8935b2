// Package restore tests sbxc undo and sbxc changes on real runs.
package restore

import (
	"bufio"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var (
	rounds    = flag.Int("rounds", 12, "the number of trees, for each user")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first tree")
)

func TestMain(m *testing.M) { lab.Main(m) }

// snapshot describes everything about a tree that undo restores. With links set, it also says which
// names share a file.
func snapshot(t testing.TB, root string, links bool) map[string]string {
	files, firstName := map[string]string{}, map[uint64]string{}
	lab.Check(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err != nil || unix.Lstat(path, &stat) != nil {
			return err
		}
		name, text := "."+strings.TrimPrefix(path, root), fmt.Sprintf("mode %o, owner %d:%d", stat.Mode, stat.Uid, stat.Gid)
		buffer := make([]byte, 256)
		for _, attribute := range []string{"user.a", "user.b", "system.posix_acl_access"} {
			if size, err := unix.Lgetxattr(path, attribute, buffer); err == nil {
				text += fmt.Sprintf(", %s %q", attribute, buffer[:size])
			}
		}
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFDIR:
			files[name] = text
			return nil
		case unix.S_IFREG:
			content, err := os.ReadFile(path)
			lab.Check(t, err)
			text += fmt.Sprintf(", content %.4x", sha256.Sum256(content))
		case unix.S_IFLNK:
			target, _ := os.Readlink(path)
			text += ", target " + target
		}
		if firstName[stat.Ino] == "" {
			firstName[stat.Ino] = name
		}
		if links {
			text += ", a name of " + firstName[stat.Ino]
		}
		files[name] = fmt.Sprint(text, ", modified ", stat.Mtim.Nano())
		return nil
	}))
	return files
}

func differences(want, got map[string]string) (text string) {
	all := maps.Clone(want)
	maps.Copy(all, got)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if want[name] != got[name] {
			text += fmt.Sprintf("%q: want %q, got %q\n", name, want[name], got[name])
		}
	}
	return text
}

// ending says how a run ends.
type ending string

var endings = []ending{"exit", "exit", "review", "supervisor killed", "init killed", "both killed"}

// round is a tree and the runs on it.
type round struct {
	*rand.Rand
	t     *testing.T
	b     *lab.Box
	churn string
	store string
	// links is false if the store is on another file system.
	links  bool
	counts map[string]int
}

// Each round fills a tree, has up to three runs change it, and undoes them, the last one first.
func TestUndoRestoresTheTreeAfterRandomChangesAndKills(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "this test needs root, to inspect files of any mode")
	}
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		counts, env := map[string]int{}, b.Env
		for seed := *firstSeed; seed < *firstSeed+uint64(*rounds) && counts["failed"] < 5; seed++ {
			r := &round{Rand: rand.New(rand.NewPCG(seed, 1)), t: t, b: b, churn: lab.Build(t, "test/restore/churn", "CGO_ENABLED=0"), counts: counts}
			state := b.Path("~/state")
			if r.links = r.IntN(5) > 0; !r.links {
				state = b.Dir("/dev/shm")
			}
			b.Env, r.store = append(slices.Clip(env), "XDG_STATE_HOME="+state), state+"/sbxc/undo"
			if story, diff := r.play(); diff != "" {
				counts["failed"]++
				t.Errorf("seed %d: %s:\n%s", seed, story, diff)
			}
			lab.Check(t, os.RemoveAll(state))
			lab.Check(t, os.RemoveAll(b.Workspace))
			b.Mkdir(b.Workspace)
		}
		t.Log(counts)
	})
}

func (r *round) play() (story, diff string) {
	r.b.Finish(r.b.Command(r.churn, fmt.Sprint(r.Uint64()), "150")).Exits(0)
	var before []map[string]string
	var ids []string
	for range 1 + r.IntN(3) {
		how, known := endings[r.IntN(len(endings))], r.runs()
		before = append(before, snapshot(r.t, r.b.Workspace, r.links))
		r.run(how)
		ids = append(ids, strings.Join(slices.DeleteFunc(r.runs(), func(id string) bool { return slices.Contains(known, id) }), ""))
		story += fmt.Sprintf("run %.8s (%s), ", ids[len(ids)-1], how)
		r.counts[string(how)]++
	}
	for i, id := range slices.Backward(ids) {
		said := ""
		// A run that changed nothing leaves no record.
		if slices.Contains(r.runs(), id) {
			said = r.undo(id)
		}
		if diff := differences(before[i], snapshot(r.t, r.b.Workspace, r.links)); diff != "" || strings.Contains(said, "skipped") {
			return story + "undo " + id, said + diff
		}
	}
	return "", ""
}

func (r *round) runs() (ids []string) {
	entries, _ := os.ReadDir(r.store)
	for _, entry := range entries {
		id, _, _ := strings.Cut(entry.Name(), ".")
		ids = append(ids, id)
	}
	return ids
}

func (r *round) run(how ending) {
	body := undoable + fmt.Sprintf("paths {\nwrite = [\"./\"]\nexecute = [%q]\n}", r.churn)
	command := []string{r.churn, fmt.Sprint(r.Uint64()), fmt.Sprint(1 + r.IntN(100))}
	switch how {
	case "exit":
		r.b.Finish(r.b.Sandboxed(body, nil, command...)).Exits(0).Quiet()
		return
	case "review":
		r.b.Finish(r.b.Sandboxed(body, []string{"--review", "--approver", "true"}, command...)).Exits(0).Hides("undo")
		return
	}
	cmd := r.b.Sandboxed(body, nil, append(command, "more")...)
	cmd.SysProcAttr.Setsid = true
	out, err := cmd.StdoutPipe()
	lab.Check(r.t, err)
	lab.Check(r.t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	lab.Check(r.t, err)
	init := openInit(r.t, cmd.Process.Pid)
	time.Sleep(time.Duration(r.IntN(3000)) * time.Microsecond)
	if how != "supervisor killed" {
		lab.Check(r.t, unix.PidfdSendSignal(init, unix.SIGKILL, nil, 0))
	}
	if how != "init killed" {
		lab.Check(r.t, cmd.Process.Kill())
	}
	_ = cmd.Wait() // it fails in each case
	awaitExit(r.t, init)
}

// undo undoes a run: sometimes one path first, and mostly after attempts that are killed.
func (r *round) undo(id string) (said string) {
	r.b.Sbxc("changes", id, "--diff")
	if names := slices.Sorted(maps.Keys(snapshot(r.t, r.b.Workspace, false))); r.IntN(3) == 0 {
		if r.b.Sbxc("undo", id, names[r.IntN(len(names))]).Hides("panic").Exit == 0 {
			r.counts["partial undo"]++
		}
	}
	for range r.IntN(5) {
		if killAtCall(r.t, r.b.Command(lab.Sbxc(r.t), "undo", id), 1+r.IntN(40)) {
			r.counts["undo killed"]++
		}
	}
	r.counts["undo"]++
	return r.b.Sbxc("undo", id).Stderr
}
