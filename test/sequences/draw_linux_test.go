package sequences

import (
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/test/sequences/call"
)

// These steps are the test's own, and never reach the driver.
const (
	// restart ends the run, and starts another on the same tree.
	restart = "restart"
	// hostWrite replaces a file from outside, as an editor does.
	hostWrite = "host-write"
)

// operations lists the calls to draw. A repeated name is drawn more often.
var operations = strings.Fields(`open open open open open open write write mkdir mkdir unlink rmdir rename rename exchange link flink
	symlink symlink chmod fchmod chown fchown truncate ftruncate utimes futimes setxattr lsetxattr fsetxattr removexattr fremovexattr
	access chdir umask ` + hostWrite)

// generator draws sequences. A path that starts with $TREE is absolute.
type generator struct {
	*rand.Rand
	// paths are the likely paths, and names are what random paths are made of.
	paths, names []string
	races        bool
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) relativePath() string {
	name := pick(g, g.paths...)
	switch g.IntN(12) {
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

func (g generator) slot() int { return 1 + g.IntN(call.Slots) }

func (g generator) directory() int {
	if g.oneIn(5) {
		return g.slot()
	}
	return 0
}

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
	c := call.Call{Op: op, At: g.directory(), Path: g.path()}
	switch op {
	case "open":
		c.Flags, c.Value, c.Into = g.openFlags(), g.mode(), g.slot()
	case "mkdir", "chmod", "fchmod":
		c.Value = g.mode()
	case "rename":
		c.At2, c.Path2, c.Flags = g.directory(), g.path(), pick(g, 0, 0, unix.RENAME_NOREPLACE)
	case "exchange", "flink":
		c.At2, c.Path2 = g.directory(), g.path()
	case "link":
		c.At2, c.Path2, c.Flags = g.directory(), g.path(), pick(g, 0, unix.AT_SYMLINK_FOLLOW)
	case "symlink":
		c.Path2 = g.path()
	case "chown", "fchown":
		c.Value, c.Flags = pick(g, 0, 0, 1), pick(g, 0, unix.AT_SYMLINK_NOFOLLOW)
	case "utimes", "futimes":
		c.Value, c.Flags = g.IntN(drawnTimes), pick(g, 0, unix.AT_SYMLINK_NOFOLLOW)
	case "setxattr", "lsetxattr", "fsetxattr":
		c.Value, c.Flags = g.IntN(64), pick(g, 0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)
	case "write", "truncate", "ftruncate":
		c.Value = g.IntN(64)
	case "access":
		c.Value, c.Flags = pick(g, unix.W_OK, unix.W_OK, unix.R_OK|unix.W_OK, unix.F_OK), pick(g, 0, unix.AT_EACCESS, unix.AT_SYMLINK_NOFOLLOW)
	case "chdir":
		c.Path = pick(g, c.Path, "$TREE", "$TREE")
	case "umask":
		return call.Call{Op: op, Value: pick(g, 0, 0o022, 0o077)}
	case hostWrite:
		return call.Call{Op: op, Path: pick(g, g.paths...), Value: g.IntN(64)}
	}
	switch {
	case op == "write" || strings.HasPrefix(op, "f"):
		c.At, c.Path = g.slot(), ""
	case (op == "chown" || op == "utimes") && g.oneIn(6):
		c.At, c.Path, c.Flags = g.slot(), "", unix.AT_EMPTY_PATH
	case g.races && g.oneIn(12):
		// A half-written absolute path could name any directory, so these are relative.
		c.Path, c.Decoy = strings.TrimPrefix(g.relativePath(), "/"), strings.TrimPrefix(pick(g, g.paths...), "/")
		c.Race = pick(g, call.Buffer, call.Name)
	}
	c.Legacy = c.At == 0 && c.At2 == 0 && g.oneIn(3)
	return c
}

// sequence draws the steps of three runs on one tree.
func (g generator) sequence(length int) (steps []call.Call) {
	for len(steps) < length {
		if n := len(steps); n == length/4 || n == length/2 {
			steps = append(steps, call.Call{Op: restart})
		} else if op := pick(g, operations...); !slices.Contains(strings.Split(*without, ","), op) {
			steps = append(steps, g.call(op))
		}
	}
	return steps
}

// shorten removes steps for as long as the sequence still fails, and returns the last failure.
func shorten(steps []call.Call, failure error, try func([]call.Call) error) ([]call.Call, error) {
	for size := len(steps) / 2; size > 0; size /= 2 {
		for end := len(steps); end > 0; end -= size {
			shorter := slices.Delete(slices.Clone(steps), max(end-size, 0), end)
			if err := try(shorter); err != nil {
				steps, failure = shorter, err
			}
		}
	}
	return steps, failure
}
