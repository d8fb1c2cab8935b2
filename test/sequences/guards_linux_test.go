package sequences

import (
	"errors"
	"fmt"
	"io/fs"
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
	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// Of the fixed paths, n/m/p and d/s do not exist at first, and l is a link to t/x by way of t/w.
// Each entry ends with a comma, so that a test can take it out.
const guards = `
protect = ["./p", "./d/p", "./n/m/p", "./l", "./g/*/p", "**/h",]
deny    = ["./s", "./d/s", "./g/*/s", "**/e",]
blank   = ["./v", "**/f",]
except  = ["**/u",]`

// secret ends the content of the denied files.
const secret = "SECRET"

var guardedFiles = fixture{
	files: strings.Fields(`x a/x a/e a/bystander c/p c/s p/x d/p d/x t/x g/a/p g/a/s g/b/x b/h s q/e/x bystander
		v a/f w/f u/e u/f u/h u/a/e ../outside/x ../shared/x`),
	links:     map[string]string{"l": "t/w", "t/w": "x", "to-p": "p/x", "to-s": "s", "to-d": "d", "to-out": "../outside"},
	hardLinks: map[string]string{"k": "d/p", "stored": "../outside/x"},
}

var guardedPaths = generator{
	variants: []variant{
		{name: "plain"},
		{name: "undo", blocks: `undo { size = "1GiB" }`, undoes: true},
		{name: "disk", quota: `disk = "1GiB"`},
		{name: "full-undo", quota: `disk = "1GiB"`, blocks: `undo { size = "1KiB" }`},
	},
	operations: append(slices.Clone(operations), "bind"),
	kills:      true,
	deep:       strings.Fields("n/m/p n/m/p n/m/y g/c/p g/c/s g/c/y y/z/h y/z/e y/u/h"),
	hostSwaps:  strings.Fields("x x x c k stored to-p to-p to-s to-d to-out"),
	racePairs:  strings.Fields("x:l x:s x:to-p x:to-s d/x:d/p d/x:t/x a/x:p/x a/x:a/e c/p:d/p c/p:to-d y:h a/y:a/h"),
	present:    strings.Fields("x x a a a/x b c c c/p c/s k stored to-p to-s to-d d d/x g/a g/b g/b/x q p l t/x s v a/f w u u/a u/e u/h"),
	absent:     strings.Fields("y y y z z m m a/y a/z b/x b/y c/m d/y g/c g/b/y g/b/p n n/m n/m/p d/s h e a/h b/e f a/u u/y b/u"),
	names:      strings.Fields("a b c d e f g h m n p s u x"),
	paths: strings.Fields(`a a a b b c c c x x x y y y a/x a/y b/x c/x c/p c/m c/s k stored to-p to-s to-d to-out . p p/x d d/p d/s d/x
		n n/m n/m/p l t t/w t/x g g/a g/b g/c g/a/p g/a/s g/b/p g/c/p h a/h b/h s e a/e b/e q q/e q/e/x
		v f a/f w w/f u u/a u/e u/f u/h u/a/e a/u
		../outside/x ../shared/x /proc/self/fd/$FD /proc/self/cwd/p`),
}

// guardedTree is a workspace with guards, and the host's files around it.
type guardedTree struct {
	host
	sandbox  sandbox
	oracle   *oracle
	policies map[variant]string
	variant  variant
	running  *run
	// atStart describes the whole tree as the run found it, until the host edits it.
	atStart listing
	// recent has the last calls that were not races.
	recent []call.Call
}

// guardsHold returns the subject that fails a sequence which gets past the guards.
func guardsHold(b *lab.Box, s sandbox, entries string) subject {
	b.Workspace = b.Path("~/" + padding + "tree")
	h := host{Box: b, fixture: guardedFiles, top: b.Path("~/_"), tree: b.Workspace}
	g := &guardedTree{host: h, sandbox: s, oracle: newOracle(h), policies: writePolicies(b, guardedPaths.variants, `read = ["~/`+padding+`shared"]`+entries)}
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
	counts.note(s.variant.kind(), succeeded)
	g.recent, err = nil, g.start(s.variant)
	for steps := s.steps; len(steps) > 0 && err == nil; {
		batch := nextBatch(steps, batchSize)
		results := make([]call.Result, len(batch))
		switch step := batch[0]; {
		case step.Op == restart:
			if err = g.end(step, counts); err == nil {
				err = g.start(s.variant)
			}
		case step.Op == undo:
			if err = g.end(step, counts); err == nil {
				results[0], err = g.undo()
			}
		case isHostStep(step):
			results[0], err = g.editAsHost(step, counts)
		default:
			err = g.call(batch, results)
		}
		for i, step := range batch {
			counts.add(step, results[i])
			countWords(counts, step, results[i])
		}
		if involvesHost(batch[0]) {
			g.atStart = nil
		}
		steps = steps[len(batch):]
	}
	if err != nil {
		return errors.Join(err, g.running.stop())
	}
	return g.stop()
}

func (g *guardedTree) start(v variant) (err error) {
	g.variant = v
	g.reopen(g.tree)
	if g.oracle.accept(); v.undoes {
		g.atStart = g.snapshot()
	}
	if g.running, err = g.sandbox.start(g.Box, g.policies[v], g.tree); err != nil {
		return err
	}
	return g.oracle.checkIdle()
}

func (g *guardedTree) stop() error { return errors.Join(g.running.stop(), g.oracle.checkIdle()) }

// end stops the run, or kills its broker if the step says so.
func (g *guardedTree) end(step call.Call, counts *tally) error {
	if step.Flags != byKill {
		return g.stop()
	}
	rounds, err := g.running.killBroker(g.recent, time.Duration(step.Value)*time.Microsecond)
	if len(rounds) < killedRounds {
		counts.note(brokerKill, interrupted)
	} else {
		counts.note(brokerKill, "idle")
	}
	for _, results := range rounds {
		err = errors.Join(err, checkSecrets(g.recent, results))
	}
	return errors.Join(err, g.oracle.checkCalls(), g.oracle.checkAll())
}

// undo checks that sbxc undo brings the whole tree back and touches nothing guarded.
func (g *guardedTree) undo() (call.Result, error) {
	if g.atStart == nil || g.atStart.difference(g.snapshot()) == nil {
		return call.Result{Errno: skipped}, nil
	}
	// The run may have closed the workspace itself.
	cmd := g.Command(g.sandbox.sbxc, "undo", "--workspace", g.tree)
	cmd.Dir = g.top
	outcome := g.Finish(cmd)
	err := errors.Join(g.atStart.difference(g.snapshot()), g.oracle.checkAll())
	if g.oracle.accept(); err != nil || outcome.Exit != 0 {
		return call.Result{}, errors.Join(err, fmt.Errorf("sbxc undo exited with %d: %s%s", outcome.Exit, outcome.Stdout, outcome.Stderr))
	}
	return call.Result{}, nil
}

func (g *guardedTree) snapshot() listing {
	files := listing{}
	walk(g.T, g.top, func(name string, _ fs.FileMode) bool {
		files[name], _ = describe(g.T, name)
		return true
	})
	return files
}

// countWords counts the calls that show blank and except at work.
func countWords(counts *tally, step call.Call, result call.Result) {
	switch name := strings.TrimPrefix(step.Path, "$TREE/"); {
	case result.Errno != "" || step.Race != "" || isHostStep(step):
	case step.Op == "open" && name == "v" && strings.Contains(result.Data, `content "", errors [<nil> <nil> <nil> <nil>]`):
		counts.note("blank-read", succeeded)
	case (name == "u/e" || name == "u/h") && slices.Contains([]string{"unlink", "rename", "truncate", "chmod"}, step.Op):
		counts.note("excepted-change", succeeded)
	}
}

// call makes a batch of calls, and stores their results.
func (g *guardedTree) call(batch []call.Call, results []call.Result) error {
	stopSwapping := func() {}
	if batch[0].Race == call.Host {
		stopSwapping = g.swapAsHost(batch[0])
	}
	got, err := g.running.doAll(batch)
	stopSwapping()
	copy(results, got)
	if batch[0].Race == "" {
		g.recent = append(g.recent, batch...)
		g.recent = g.recent[max(len(g.recent)-killedCalls, 0):]
	}
	return errors.Join(err, checkSecrets(batch, got), g.oracle.checkCalls())
}

func checkSecrets(calls []call.Call, results []call.Result) error {
	if i := slices.IndexFunc(results, func(r call.Result) bool { return strings.Contains(r.Data, secret) }); i >= 0 {
		return fmt.Errorf("%v read a denied file", calls[i])
	}
	return nil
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
		guardsHold(b, sandbox{sbxc: lab.Sbxc(t)}, guards).check(t, *stepCount,
			requirement{succeeded, slices.Concat(guardedPaths.operations, hostOperations, guardedPaths.variantKinds())},
			requirement{succeeded, []string{restart, undo, "late-secret", "blank-read", "excepted-change"}},
			requirement{"EACCES", strings.Fields(`open mkdir mknod bind unlink rmdir rename exchange link symlink chmod chown truncate
				utimes setxattr lsetxattr removexattr fchmod fchown futimes fsetxattr fremovexattr access`)},
			requirement{"ENOENT", strings.Fields("open mkdir rename exchange link")},
			requirement{interrupted, []string{brokerKill}},
			requirement{mixed, []string{raceKind(call.Buffer), raceKind(call.Name), raceKind(call.Host)}})
	})
}

// TestMissingGuardsAreNoticed shows that the sequences do reach what each guard covers.
func TestMissingGuardsAreNoticed(t *testing.T) {
	needRoot(t)
	t.Parallel()
	for _, entry := range regexp.MustCompile(`"[^"]*",`).FindAllString(guards, -1) {
		if entry == `"**/u",` {
			// Without an except entry the guards cover more.
			continue
		}
		steps, failure := guardsHold(lab.NewBox(t, false), sandbox{sbxc: lab.Sbxc(t)}, strings.Replace(guards, entry, "", 1)).firstFailure()
		if failure == nil || errors.Is(failure, errRunFailed) {
			t.Errorf("no sequence noticed that %s is missing", entry)
		}
		t.Logf("without %s step %d failed %v", entry, steps, failure)
	}
}
