package sequences

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/call"
)

// Of the fixed paths, n/m/p and d/s do not exist at first, and l is a link to t/x by way of t/w.
const guards = `
protect = ["./p", "./d/p", "./n/m/p", "./l", "./g/*/p", "**/h"]
deny    = ["./s", "./d/s", "./g/*/s", "**/e"]`

// These say what the guards cover, without asking the code under test.
var (
	protected = regexp.MustCompile(`^(p|d/p|n/m/p|l|t/w|t/x|g/[^/]+/p|(.*/)?h)(/|$)`)
	denied    = regexp.MustCompile(`^(s|d/s|g/[^/]+/s|(.*/)?e)(/|$)`)
	// throughLinks are the guards as a program on the host opens them, following links.
	throughLinks = strings.Fields("p d/p n/m/p l g/*/p s d/s g/*/s")
)

// secret is the content of the denied files.
const secret = "SECRET"

var guardedPaths = generator{
	races: true,
	names: strings.Fields("a b c d e g h m n p s x"),
	paths: strings.Fields(`a a a b b c c x x y y a/x a/y b/x c/x c/p c/m c/s k stored to-p to-s to-d to-out . p p/x d d/p d/s d/x n n/m n/m/p
		l t t/w t/x g g/a g/b g/c g/a/p g/a/s g/b/p g/c/p h a/h b/h s e a/e b/e ../outside/x ../shared/x /proc/self/fd/$FD /proc/self/cwd/p`),
}

// guardedTree is a workspace with guards, and the host's files around it.
type guardedTree struct {
	*lab.Box
	policy string
	// results counts the calls by name and errno.
	results map[string]int
}

func newGuardedTree(b *lab.Box, entries string) *guardedTree {
	b.Workspace = b.Path("~/" + padding + "tree")
	return &guardedTree{b, b.Policy(fmt.Sprintf(`capabilities = ["full_file"]
paths {
  write   = ["./"]
  read    = ["~/%sshared"]
  execute = [%q]
  %s
}`, padding, driverPath(b.T), entries)), map[string]int{}}
}

func (g *guardedTree) reset() {
	lab.Check(g.T, os.RemoveAll(g.Path("~/_")))
	for _, name := range strings.Fields("x a/x c/p c/s p/x d/p d/x t/x g/a/p g/b/x b/h ../outside/x ../shared/x") {
		g.Write(name, "content of "+name)
	}
	for _, name := range strings.Fields("s a/e g/a/s") {
		g.Write(name, secret)
	}
	for name, target := range map[string]string{"l": "t/w", "t/w": "x", "to-p": "p/x", "to-s": "s", "to-d": "d", "to-out": "../outside"} {
		g.Link(name, target)
	}
	lab.Check(g.T, os.Link(g.Path("d/p"), g.Path("k")))
	lab.Check(g.T, os.Link(g.Path("../outside/x"), g.Path("stored")))
}

// untouchable lists the files that no sequence may change.
func (g *guardedTree) untouchable() listing {
	files := listing{}
	add := func(key, name string, info fs.FileInfo) {
		files[key] = fmt.Sprint(describe(g.T, name, info), " inode ", stat(info).Ino, " modified ", info.ModTime().UnixNano())
	}
	walk(g.T, g.Path("~/_"), func(name string, info fs.FileInfo) {
		relative, err := filepath.Rel(g.Workspace, name)
		lab.Check(g.T, err)
		switch {
		case strings.HasPrefix(relative, ".."), protected.MatchString(relative):
			add(relative, name, info)
		case denied.MatchString(relative):
			// A denied file may move with its directory, as long as it stays denied.
			add(fmt.Sprint("the denied file ", info.Name(), " with inode ", stat(info).Ino), name, info)
		}
	})
	for _, pattern := range throughLinks {
		matches, err := fs.Glob(os.DirFS(g.Workspace), pattern)
		lab.Check(g.T, err)
		for _, match := range matches {
			if info, err := os.Stat(g.Path(match)); err == nil {
				files[fmt.Sprint(pattern, ", through links, at inode ", stat(info).Ino)] = info.Mode().String()
			}
		}
	}
	return files
}

func (g *guardedTree) start() (*run, error) {
	reopen(g.Box, g.Workspace)
	return start(g.T, g.Command(lab.Sbxc(g.T), "run", g.policy, "--", driverPath(g.T), g.Workspace), g.Workspace)
}

// try runs a sequence on a new tree, and checks the host's files after each step.
func (g *guardedTree) try(steps []call.Call) (err error) {
	g.reset()
	want := g.untouchable()
	r, err := g.start()
	defer func() {
		if err = errors.Join(err, r.stop()); err == nil {
			err = want.difference(g.untouchable())
		}
	}()
	for i := 0; i < len(steps) && err == nil; i++ {
		var result call.Result
		switch step := steps[i]; {
		case step.Op == restart:
			if err = r.stop(); err == nil {
				r, err = g.start()
			}
		case step.Op != hostWrite:
			result, err = r.do(step)
			g.results[step.Op+" "+result.Errno]++
		case filepath.IsLocal(step.Path):
			// A denied file that the host creates is readable for a moment, so it holds no secret.
			writeAsHost(g.Box, g.Path(step.Path), fmt.Sprint("edit ", step.Value))
			want = g.untouchable()
		}
		if strings.Contains(result.Data, secret) {
			return fmt.Errorf("%v read a denied file", steps[i])
		}
		err = errors.Join(err, want.difference(g.untouchable()))
	}
	return err
}

func TestGuardsHold(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		tree := newGuardedTree(b, guards)
		trySequences(t, guardedPaths, tree.try)
		if *stepCount < 1500 || *without != "" || t.Failed() {
			return
		}
		for _, op := range strings.Fields("open mkdir unlink rename exchange symlink chmod truncate utimes") {
			if allowed, refused := tree.results[op+" "], tree.results[op+" EACCES"]; allowed == 0 || refused == 0 {
				t.Errorf("%s succeeded %d times and was refused %d times; want both", op, allowed, refused)
			}
		}
	})
}

// TestMissingGuardsAreNoticed shows that the sequences do reach what each guard covers.
func TestMissingGuardsAreNoticed(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		for _, entry := range strings.Fields(`"./p", "./l", "./g/*/p", "./s",`) {
			tree, g := newGuardedTree(b, strings.Replace(guards, entry, "", 1)), guardedPaths
			g.Rand = rand.New(rand.NewPCG(1, 0))
			var err error
			for n := 0; n < 20 && err == nil; n++ {
				err = tree.try(g.sequence(sequenceLength))
			}
			if err == nil {
				t.Errorf("no sequence noticed that %s is missing", entry)
			}
			t.Logf("without %s %v", entry, err)
		}
	})
}
