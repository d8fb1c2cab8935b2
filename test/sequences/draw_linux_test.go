package sequences

import (
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/test/sequences/internal/call"
)

// operations lists the steps to draw. A repeated name is drawn more often.
var operations = strings.Fields(`open open open open open open open open open open open open read write write write mmap
	mkdir mkdir mkdir mkdir mknod unlink unlink rmdir rename rename rename rename exchange exchange link link flink
	symlink symlink symlink chmod chmod fchmod chown fchown truncate truncate ftruncate fallocate utimes futimes
	setxattr setxattr lsetxattr fsetxattr removexattr fremovexattr access chdir chdir umask`)

// hostOperations are drawn once in hostInterval steps.
var hostOperations = []string{hostReplace, hostReplace, hostAppend, hostRemove, hostChgrp, hostChgrpDir, hostRestore, hostRestore}

const hostInterval = 40

// raceInterval is the number of calls by path in which one is a race.
const raceInterval = 20

// deepInterval is the number of steps in which a deep path is created once.
const deepInterval = 80

// generator draws sequences. A path that starts with $TREE is absolute.
type generator struct {
	*rand.Rand
	// paths are the likely paths, and names are what random paths are made of.
	paths, names []string
	// present and absent are some paths that a new tree has and lacks. Drawing from them lets more calls succeed.
	present, absent []string
	// deep are paths whose parents a new tree lacks too.
	deep []string
	// kills has some runs end with the broker's death.
	kills bool
	// hostSwaps are the names that the host may exchange during a call. Without them no race is drawn.
	hostSwaps []string
	// racePairs are a path that may be changed and a decoy that may not, separated by a colon.
	racePairs  []string
	operations []string
	variants   []variant
}

// variant is the part of a policy that differs from one sequence to the next.
type variant struct {
	// paths and quota have entries of those blocks, and blocks has other blocks.
	name, paths, quota, blocks string
	// omits has the steps that are not drawn under this policy, separated by commas.
	omits string
	// undoes has the sequence end with a run that the host leaves alone and then undoes.
	undoes bool
}

// variantKinds returns the names under which the policies are counted.
func (g generator) variantKinds() (kinds []string) {
	for _, v := range g.variants {
		kinds = append(kinds, v.kind())
	}
	return kinds
}

func (v variant) kind() string { return "policy-" + v.name }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) relativePath() string {
	name := pick(g, g.paths...)
	switch g.IntN(16) {
	case 0, 1:
		return pick(g, g.names...)
	case 2, 3:
		return name + "/" + pick(g, g.names...)
	case 4:
		return pick(g, g.names...) + "/../" + name
	case 5:
		return name + pick(g, "/", "/", "//", "/.", "/..")
	case 6:
		return pick(g, "./", "../", "../tree/") + name
	}
	return name
}

func (g generator) path() string {
	if g.oneIn(10) {
		return "$TREE/" + g.relativePath()
	}
	return g.relativePath()
}

// pathAmong returns one of some paths half of the time, and otherwise any path.
func (g generator) pathAmong(likely []string) string {
	if g.oneIn(2) {
		return pick(g, likely...)
	}
	return g.path()
}

func (g generator) slot() int { return 1 + g.IntN(call.Slots) }

func (g generator) directory() int {
	if g.oneIn(8) {
		return g.slot()
	}
	return 0
}

// mode never has the setuid or setgid bit, which no file gets in a sandbox.
func (g generator) mode() int {
	return pick(g, 0o755, 0o755, 0o777, 0o700, 0o1777, 0o644, 0o555, 0o300, 0)
}

func (g generator) openFlags() int {
	if g.oneIn(3) {
		return pick(g, unix.O_RDONLY, unix.O_RDONLY, unix.O_DIRECTORY, unix.O_PATH, unix.O_PATH|unix.O_NOFOLLOW, unix.O_TMPFILE|unix.O_RDWR)
	}
	flags := pick(g, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR, unix.O_RDWR) | pick(g, 0, unix.O_CREAT)
	for _, flag := range []int{unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_CLOEXEC, unix.O_NONBLOCK} {
		if g.oneIn(5) {
			flags |= flag
		}
	}
	return flags
}

func (g generator) call(op string) call.Call {
	c := call.Call{Op: op, At: g.directory(), Path: g.pathAmong(g.present)}
	switch op {
	case "open":
		c.Flags, c.Value, c.Into = g.openFlags(), g.mode(), g.slot()
		if c.Flags&unix.O_CREAT != 0 && g.oneIn(2) {
			c.Path = g.pathAmong(g.absent)
		}
	case "mkdir", "mknod":
		c.Path, c.Value = g.pathAmong(g.absent), g.mode()
	case "rmdir":
		c.Path = pick(g, c.Path, pick(g, g.absent...))
	case "chmod", "fchmod":
		c.Value = g.mode()
	case "rename":
		c.At2, c.Path2, c.Flags = g.directory(), g.pathAmong(g.absent), pick(g, 0, 0, unix.RENAME_NOREPLACE)
	case "exchange":
		c.At2, c.Path2 = g.directory(), g.pathAmong(g.present)
	case "flink":
		c.At2, c.Path2 = g.directory(), g.pathAmong(g.absent)
	case "link":
		c.At2, c.Path2, c.Flags = g.directory(), g.pathAmong(g.absent), pick(g, 0, unix.AT_SYMLINK_FOLLOW)
	case "symlink":
		c.Path, c.Path2 = g.pathAmong(g.absent), g.pathAmong(g.present)
	case "chown", "fchown":
		c.Value, c.Flags = pick(g, 0, 0, 1), pick(g, 0, unix.AT_SYMLINK_NOFOLLOW)
	case "utimes", "futimes":
		c.Value, c.Flags = g.IntN(drawnTimes), pick(g, 0, unix.AT_SYMLINK_NOFOLLOW)
	case "setxattr", "lsetxattr", "fsetxattr":
		c.Value, c.Flags = g.IntN(64), pick(g, 0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)
	case "write", "truncate", "ftruncate":
		c.Value = g.IntN(64)
	case "fallocate":
		c.Value, c.Flags = g.IntN(64), pick(g, 0, unix.FALLOC_FL_KEEP_SIZE)
	case "bind":
		return call.Call{Op: op, Path: pick(g, g.relativePath(), pick(g, g.absent...))}
	case "access":
		c.Value, c.Flags = pick(g, unix.W_OK, unix.W_OK, unix.R_OK|unix.W_OK, unix.F_OK), pick(g, 0, unix.AT_EACCESS, unix.AT_SYMLINK_NOFOLLOW)
	case "chdir":
		c.Path = pick(g, c.Path, "$TREE", "$TREE")
	case "umask":
		return call.Call{Op: op, Value: pick(g, 0, 0o022, 0o077)}
	}
	switch {
	case op == "read" || op == "write" || op == "mmap" || strings.HasPrefix(op, "f"):
		c.At, c.Path = g.slot(), ""
	case (op == "chown" || op == "utimes") && g.oneIn(6):
		c.At, c.Path, c.Flags = g.slot(), "", unix.AT_EMPTY_PATH
	case g.hostSwaps != nil && g.oneIn(raceInterval**thinning):
		g.addRace(&c)
	}
	c.Legacy = c.At == 0 && c.At2 == 0 && g.oneIn(3)
	return c
}

func (g generator) addRace(c *call.Call) {
	c.Race = pick(g, call.Buffer, call.Buffer, call.Name, call.Name, call.Host)
	// No broker can tell what a rename or a link will move while the host swaps its source.
	if c.Race == call.Host && !slices.Contains([]string{"rename", "exchange", "link"}, c.Op) {
		c.At, c.Path, c.Decoy = 0, pick(g, g.hostSwaps...)+pick(g, "", "", "/x", "/p"), pick(g, g.hostSwaps...)
		return
	} else if c.Race == call.Host {
		c.Race = call.Buffer
	}
	// A half-written absolute path could name any directory, so these are relative.
	c.Path, c.Decoy = strings.TrimPrefix(g.relativePath(), "/"), strings.TrimPrefix(pick(g, g.paths...), "/")
	if g.oneIn(2) {
		c.At = 0
		c.Path, c.Decoy, _ = strings.Cut(pick(g, g.racePairs...), ":")
	}
}

// sequence is some runs on one tree, under one policy.
type sequence struct {
	variant variant
	steps   []call.Call
}

// nextBatch returns the first step, and up to a limit the calls after it that can be sent along with it.
func nextBatch(steps []call.Call, limit int) []call.Call {
	steps = steps[:min(len(steps), limit)]
	alone := slices.IndexFunc(steps, func(step call.Call) bool {
		return step.Op == restart || step.Op == undo || isHostStep(step) || step.Race != ""
	})
	if alone < 0 {
		return steps
	}
	return steps[:max(alone, 1)]
}

// runLengths are the numbers of steps in the runs of a sequence. A launch costs as much as hundreds of steps.
var runLengths = []int{100, 500, 1400}

// undoneLength is the number of steps in a run that is undone.
const undoneLength = 200

// draw returns the sequence that a seed stands for.
func (g generator) draw(seed uint64) sequence {
	g.Rand = rand.New(rand.NewPCG(seed, 0))
	s := sequence{variant: g.variants[seed%uint64(len(g.variants))]}
	for n, i := range g.Perm(len(runLengths)) {
		if n > 0 {
			s.steps = append(s.steps, g.ending(restart))
		}
		s.steps = append(s.steps, g.run(runLengths[i])...)
	}
	if s.variant.undoes {
		s.steps = slices.Concat(s.steps, []call.Call{{Op: hostRestore}, {Op: restart}},
			slices.DeleteFunc(g.run(undoneLength), involvesHost), []call.Call{g.ending(undo)})
	}
	omitted := strings.Split(*without+","+s.variant.omits, ",")
	s.steps = slices.DeleteFunc(s.steps, func(step call.Call) bool { return slices.Contains(omitted, step.Op) })
	return s
}

// ending draws a step that ends a run.
func (g generator) ending(op string) call.Call {
	if g.kills && g.oneIn(2) {
		return call.Call{Op: op, Flags: byKill, Value: g.IntN(2000)}
	}
	return call.Call{Op: op}
}

// createDeep draws the calls that make a path's parents and then the path, which single calls rarely add up to.
func (g generator) createDeep() (steps []call.Call) {
	path := "$TREE"
	for name := range strings.SplitSeq(pick(g, g.deep...), "/") {
		path += "/" + name
		steps = append(steps, call.Call{Op: "mkdir", Path: path, Value: 0o755})
	}
	last := g.call(pick(g, "open", "mkdir", "mknod", "symlink", "link", "rename"))
	switch {
	case last.Race != "":
	case last.Op == "link" || last.Op == "rename":
		last.Path2 = path
	default:
		last.Path = path
	}
	steps[len(steps)-1] = last
	return steps
}

// run draws the steps of one run.
func (g generator) run(length int) (steps []call.Call) {
	for len(steps) < length {
		if g.oneIn(deepInterval) {
			steps = append(steps, g.createDeep()...)
		}
		if !g.oneIn(hostInterval * *thinning) {
			steps = append(steps, g.call(pick(g, g.operations...)))
			continue
		}
		step := call.Call{Op: pick(g, hostOperations...), Path: pick(g, g.paths...), Value: g.IntN(64)}
		// The working directory is often among those that a restore removes.
		if steps = append(steps, step); step.Op == hostRestore && !g.oneIn(4) {
			steps = append(steps, call.Call{Op: "chdir", Path: "$TREE"})
		}
	}
	return steps
}
