package sequences

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/test/sequences/call"
)

// Of the fixed paths, n/m/p and d/s do not exist at first, and l is a link to t/x by way of t/w.
const guards = `
protect = ["./p", "./d/p", "./n/m/p", "./l", "./g/*/p", "**/h",]
deny    = ["./s", "./d/s", "./g/*/s", "**/e",]`

// secret ends the content of the denied files.
const secret = "SECRET"

var guardedFiles = fixture{
	files: strings.Fields(`x a/x a/e a/bystander c/p c/s p/x d/p d/x t/x g/a/p g/a/s g/b/x b/h s q/e/x bystander
		../outside/x ../shared/x`),
	links:     map[string]string{"l": "t/w", "t/w": "x", "to-p": "p/x", "to-s": "s", "to-d": "d", "to-out": "../outside"},
	hardLinks: map[string]string{"k": "d/p", "stored": "../outside/x"},
}

var guardedPaths = generator{
	operations: append(slices.Clone(operations), "bind"),
	hostSwaps:  strings.Fields("x x x c k stored to-p to-p to-s to-d to-out"),
	present:    strings.Fields("x x a a a/x b c c c/p c/s k stored to-p to-s to-d d d/x g/a g/b g/b/x q p l t/x s"),
	absent:     strings.Fields("y y y z z m m a/y a/z b/x b/y c/m d/y g/c g/b/y g/b/p n n/m n/m/p d/s h e a/h b/e"),
	names:      strings.Fields("a b c d e g h m n p s x"),
	paths: strings.Fields(`a a a b b c c c x x x y y y a/x a/y b/x c/x c/p c/m c/s k stored to-p to-s to-d to-out . p p/x d d/p d/s d/x
		n n/m n/m/p l t t/w t/x g g/a g/b g/c g/a/p g/a/s g/b/p g/c/p h a/h b/h s e a/e b/e q q/e q/e/x
		../outside/x ../shared/x /proc/self/fd/$FD /proc/self/cwd/p`),
}

// guardedTree is a workspace with guards, and the host's files around it.
type guardedTree struct {
	host
	sandbox  sandbox
	oracle   *oracle
	policies map[variant]string
	running  *run
}

// guardsHold returns the subject that fails a sequence which gets past the guards.
func guardsHold(b *lab.Box, s sandbox, entries string) subject {
	b.Workspace = b.Path("~/" + padding + "tree")
	h := host{Box: b, fixture: guardedFiles, top: b.Path("~/_"), tree: b.Workspace}
	g := &guardedTree{host: h, sandbox: s, oracle: newOracle(h), policies: writePolicies(b, `read = ["~/`+padding+`shared"]`+entries)}
	return subject{guardedPaths, g.try}
}

// batchSize is the most calls that are made between two checks of the host's files.
const batchSize = 16

// try runs a sequence on a new tree, and checks the host's files after each batch of calls.
func (g *guardedTree) try(s sequence, counts *tally) (err error) {
	for _, name := range g.reset() {
		if classify(name) == denied {
			g.append(name, secret)
		}
	}
	counts.note("policy", s.variant.name)
	err = g.start(s.variant)
	for steps := s.steps; len(steps) > 0 && err == nil; {
		batch := nextBatch(steps, batchSize)
		results := make([]call.Result, len(batch))
		switch step := batch[0]; {
		case step.Op == restart:
			if err = g.stop(); err == nil {
				err = g.start(s.variant)
			}
		case isHostStep(step):
			results[0], err = g.editAsHost(step, counts)
		default:
			err = g.call(batch, results)
		}
		for i, step := range batch {
			counts.add(step, results[i])
		}
		steps = steps[len(batch):]
	}
	if err != nil {
		return errors.Join(err, g.running.stop())
	}
	return g.stop()
}

func (g *guardedTree) start(v variant) (err error) {
	g.reopen(g.tree)
	g.oracle.accept()
	if g.running, err = g.sandbox.start(g.Box, g.policies[v], g.tree); err != nil {
		return err
	}
	return g.oracle.checkIdle()
}

func (g *guardedTree) stop() error { return errors.Join(g.running.stop(), g.oracle.checkIdle()) }

// call makes a batch of calls, and stores their results.
func (g *guardedTree) call(batch []call.Call, results []call.Result) error {
	stopSwapping := func() {}
	if batch[0].Race == call.Host {
		stopSwapping = g.swapAsHost(batch[0])
	}
	got, err := g.running.doAll(batch)
	stopSwapping()
	copy(results, got)
	if i := slices.IndexFunc(got, func(r call.Result) bool { return strings.Contains(r.Data, secret) }); i >= 0 {
		return fmt.Errorf("%v read a denied file", batch[i])
	}
	return errors.Join(err, g.oracle.checkCalls())
}

// swapAsHost exchanges two names of the workspace again and again, unless that would move a protected file.
func (g *guardedTree) swapAsHost(step call.Call) (stop func()) {
	first, _, _ := strings.Cut(step.Path, "/")
	for name := range g.oracle.want {
		if strings.HasPrefix(name, first+"/") || strings.HasPrefix(name, step.Decoy+"/") {
			return func() {}
		}
	}
	var done atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		// The bound keeps the sandbox's watcher from being flooded while the driver waits for a processor.
		for n := 0; n < 200 && !done.Load(); n++ {
			_ = unix.Renameat2(unix.AT_FDCWD, g.path(first), unix.AT_FDCWD, g.path(step.Decoy), unix.RENAME_EXCHANGE) // Either may be missing.
		}
	})
	return func() {
		done.Store(true)
		swapper.Wait()
	}
}

func (g *guardedTree) editAsHost(step call.Call, counts *tally) (call.Result, error) {
	if err := g.oracle.checkIdle(); err != nil {
		return call.Result{}, err
	}
	written, result := g.edit(step)
	for _, name := range written {
		if classify(name) == denied {
			if err := g.awaitMask(name); err != nil {
				return result, err
			}
			g.append(name, secret)
			counts.note("late-secret", succeeded)
		}
	}
	if result.Errno != skipped {
		g.oracle.accept()
	}
	return result, nil
}

// awaitMask waits until the sandbox cannot read a denied file that the host has just created. Until then
// the file is readable by design, so it holds no secret yet.
func (g *guardedTree) awaitMask(name string) error {
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		result, err := g.running.do(call.Call{Op: "open", Path: filepath.Join("$TREE", name)})
		if err != nil || !strings.Contains(result.Data, hostText) {
			return err
		}
	}
	return fmt.Errorf("the host created %s, and it was never masked", name)
}

func TestGuardsHold(t *testing.T) {
	eachUser(t, func(t *testing.T, b *lab.Box) {
		counts := guardsHold(b, sandbox{sbxc: lab.Sbxc(t)}, guards).check(t, *stepCount)
		counts.require(t, succeeded, slices.Concat(guardedPaths.operations, hostOperations, []string{restart, "late-secret"})...)
		counts.require(t, "EACCES", strings.Fields(`open mkdir mknod bind unlink rmdir rename exchange link symlink chmod chown truncate
			utimes setxattr lsetxattr removexattr fchmod fchown futimes fsetxattr fremovexattr access`)...)
		counts.require(t, "ENOENT", "open", "mkdir", "rename", "exchange", "link")
		counts.require(t, mixed, raceKind(call.Buffer), raceKind(call.Name), raceKind(call.Host))
	})
}

// TestMissingGuardsAreNoticed shows that the sequences do reach what each guard covers.
func TestMissingGuardsAreNoticed(t *testing.T) {
	needRoot(t)
	t.Parallel()
	for _, entry := range regexp.MustCompile(`"[^"]*",`).FindAllString(guards, -1) {
		steps, failure := guardsHold(lab.NewBox(t, false), sandbox{sbxc: lab.Sbxc(t)}, strings.Replace(guards, entry, "", 1)).firstFailure(50_000)
		if failure == nil {
			t.Errorf("no sequence noticed that %s is missing", entry)
		}
		t.Logf("without %s step %d failed %v", entry, steps, failure)
	}
}
