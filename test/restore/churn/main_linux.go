// Command churn makes random changes beneath the current directory. Its arguments are a seed and the number
// of changes. It prints a line when it has made them. With a third argument it then goes on until it is killed.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSteps ends a run that was to be killed and was not.
const maxSteps = 200_000

// Few names make changes meet. The last ones are those of a git directory.
var names = []string{"a", "a", "b", "b", "c", "d", "e", "new\nline", "\xff", ".git", "HEAD", "objects", "refs"}

type churn struct {
	*rand.Rand
	// open holds files that are written to long after they were opened.
	open [3]int
}

func pick[T any](c *churn, choices ...T) T { return choices[c.IntN(len(choices))] }

// existing returns the path of a file or a directory, if there is any.
func (c *churn) existing() string {
	for path := "."; ; {
		entries, _ := os.ReadDir(path)
		if len(entries) == 0 {
			return path + pick(c, "", "/a")
		}
		entry := pick(c, entries...)
		if path += "/" + entry.Name(); !entry.IsDir() || c.IntN(4) == 0 {
			return path
		}
	}
}

// any returns a path that may exist.
func (c *churn) any() string {
	path := c.existing()
	switch info, err := os.Lstat(path); {
	case c.IntN(4) == 0:
		return path
	case err != nil || !info.IsDir():
		path = filepath.Dir(path)
	}
	return path + "/" + pick(c, names...)
}

func (c *churn) text() []byte {
	return []byte(strings.Repeat(strconv.Itoa(c.IntN(10)), pick(c, 0, 1, 1, 5, 5, 9000)))
}

func (c *churn) write(path string, flags int) {
	fd, err := unix.Open(path, flags|unix.O_WRONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, pick[uint32](c, 0o644, 0o644, 0o755, 0o444, 0o600))
	if err != nil {
		return
	}
	_, _ = unix.Write(fd, c.text())
	slot := &c.open[c.IntN(len(c.open))]
	unix.Close(*slot)
	*slot = fd
}

// step makes one change. Many fail, which is part of the test.
func (c *churn) step() {
	path := c.existing()
	if path == "." {
		path = "a"
	}
	switch c.IntN(26) {
	case 0, 1, 2, 3, 4:
		c.write(c.any(), unix.O_CREAT|pick(c, 0, unix.O_TRUNC, unix.O_APPEND))
	case 5:
		c.write(path, pick(c, 0, unix.O_TRUNC, unix.O_APPEND))
	case 6, 7, 8, 9:
		_ = unix.Mkdir(c.any(), pick[uint32](c, 0o755, 0o755, 0o700))
	case 10:
		_ = os.Remove(path)
	case 11:
		if c.IntN(2) == 0 {
			_ = os.RemoveAll(path)
		}
	case 12, 13, 14:
		_ = unix.Rename(path, c.any())
	case 15:
		_ = unix.Renameat2(unix.AT_FDCWD, path, unix.AT_FDCWD, c.existing(), unix.RENAME_EXCHANGE)
	case 16:
		_ = unix.Link(path, c.any())
	case 17:
		_ = unix.Symlink(pick(c, names...), c.any())
	case 18:
		mode := pick[uint32](c, 0o755, 0o755, 0o750, 0o2755, 0o1777, 0o555, 0o644, 0o300, 0)
		// Only a directory may get this bit.
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			mode &^= unix.S_ISGID
		}
		_ = unix.Chmod(path, mode)
	case 19:
		when := unix.Timespec{Sec: c.Int64N(1e9), Nsec: c.Int64N(1e9)}
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	case 20:
		if name := pick(c, "user.a", "user.b"); c.IntN(3) == 0 {
			_ = unix.Lremovexattr(path, name)
		} else {
			_ = unix.Lsetxattr(path, name, []byte(strconv.Itoa(c.IntN(9))), 0)
		}
	case 21:
		// This is how an editor saves a file.
		c.write(path+"~", unix.O_CREAT|unix.O_EXCL)
		_ = unix.Rename(path+"~", path)
	case 22:
		_ = unix.Truncate(path, c.Int64N(20))
	case 23:
		fd := pick(c, c.open[:]...)
		_, _ = unix.Write(fd, c.text())
		_ = unix.Fchmod(fd, pick[uint32](c, 0o644, 0o664))
	case 24:
		if c.IntN(3) == 0 {
			_ = unix.Mkfifo(c.any(), 0o644)
		} else if fd, err := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, 0o644); err == nil {
			_, _ = unix.Write(fd, c.text())
			_ = unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), unix.AT_FDCWD, c.any(), unix.AT_SYMLINK_FOLLOW)
			unix.Close(fd)
		}
	case 25:
		// This is how a package manager replaces a directory.
		if unix.Mkdir(path+"~", 0o755) == nil {
			c.write(path+"~/"+pick(c, names...), unix.O_CREAT)
			_ = os.RemoveAll(path)
			_ = unix.Rename(path+"~", path)
		}
	}
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: churn SEED STEPS [more]")
	}
	seed, _ := strconv.ParseUint(os.Args[1], 10, 64)
	steps, _ := strconv.Atoi(os.Args[2])
	c := &churn{Rand: rand.New(rand.NewPCG(seed, 0)), open: [3]int{-1, -1, -1}}
	for range steps {
		c.step()
	}
	if fmt.Println("done"); len(os.Args) > 3 {
		for range maxSteps {
			c.step()
		}
	}
}
