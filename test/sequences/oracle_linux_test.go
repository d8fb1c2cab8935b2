package sequences

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// class says what a sequence may do to a path.
type class int

const (
	ordinary class = iota
	// A fixed path may not change or appear. It is protected, or outside the workspace.
	fixed
	// A denied or blank file may not change, appear or be read.
	denied
	// No step names a bystander, so it may only move with its directory.
	bystander
)

// These say what the guards cover, without asking the code under test.
var (
	protectedPaths = regexp.MustCompile(`^(p|d/p|n/m/p|l|t/w|t/x|g/[^/]+/p|(.*/)?h)(/|$)`)
	deniedPaths    = regexp.MustCompile(`^(s|v|d/s|g/[^/]+/s|(.*/)?[ef])(/|$)`)
	exceptedPaths  = regexp.MustCompile(`(^|/)u(/|$)`)
	// throughLinks are the guards as a program on the host opens them, following links.
	throughLinks = strings.Fields("p d/p n/m/p l g/*/p s v d/s g/*/s")
	// onTheWay matches the directories that those are resolved through.
	onTheWay = regexp.MustCompile(`^(d|n|n/m|t|g|g/[^/]+)$`)
)

// classify takes a clean path that is relative to the workspace.
func classify(name string) class {
	switch {
	case strings.HasPrefix(name, ".."):
		return fixed
	case exceptedPaths.MatchString(name) && filepath.Base(name) != "bystander":
		return ordinary
	case deniedPaths.MatchString(name):
		return denied
	case protectedPaths.MatchString(name):
		return fixed
	case filepath.Base(name) == "bystander":
		return bystander
	}
	return ordinary
}

const (
	nameEvents    = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
	watchedEvents = nameEvents | unix.IN_MODIFY | unix.IN_ATTRIB
)

// oracle checks the host's files. Listing them after every step would take most of a test's time, so it
// watches every directory, and every file that may not change, and lists them when an event bears on one.
// The events also show a change that is undone within the same step.
type oracle struct {
	host
	inotify int
	// watched maps each watch to its path, relative to the workspace.
	watched map[int32]string
	// redirected says that a link is on the way to a guard, so that a change anywhere may bear on it.
	redirected bool
	want       listing
	classes    map[string]class
	buffer     []byte
}

func newOracle(h host) *oracle {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	lab.Check(h.T, err)
	h.T.Cleanup(func() { unix.Close(fd) })
	return &oracle{host: h, inotify: fd, classes: map[string]class{}, buffer: make([]byte, 64<<10)}
}

// classify remembers its answers, because the patterns are slow.
func (o *oracle) classify(name string) class {
	c, known := o.classes[name]
	if !known {
		c = classify(name)
		o.classes[name] = c
	}
	return c
}

// accept takes the files as they are now for the ones to keep.
func (o *oracle) accept() {
	o.events()
	o.want = o.list()
}

// checkAll compares every file that may not change, whatever the events say.
func (o *oracle) checkAll() error { return o.want.difference(o.list()) }

// checkCalls checks what has happened since the last check.
func (o *oracle) checkCalls() error {
	// Once a directory has moved, the paths of later events may be out of date.
	moved, relist := false, false
	for _, e := range o.events() {
		c, named := o.classify(e.path), e.mask&nameEvents != 0
		if named && c != ordinary && !moved {
			return fmt.Errorf("%s was created, moved or removed", e.path)
		}
		isDir := e.mask&unix.IN_ISDIR != 0
		moved = moved || e.unknown || isDir && e.mask&unix.IN_MOVE != 0
		relist = relist || moved || c != ordinary || named && (isDir || o.redirected || onTheWay.MatchString(e.path))
	}
	if !relist {
		return nil
	}
	return o.checkAll()
}

// checkIdle checks that nothing at all has happened to any file, as when no call has been made.
func (o *oracle) checkIdle() error {
	for _, e := range o.events() {
		if !e.unknown && !e.mayBeLinkCount {
			return fmt.Errorf("%s changed without a call (inotify mask %#x)", e.path, e.mask)
		}
	}
	return o.checkAll()
}

// list describes the files that may not change, and renews the watches.
func (o *oracle) list() listing {
	files := listing{}
	o.watched, o.redirected = map[int32]string{}, false
	walk(o.T, o.top, func(abs string, kind fs.FileMode) bool {
		name, inside := strings.CutPrefix(abs, o.tree+"/")
		if !inside {
			var err error
			name, err = filepath.Rel(o.tree, abs)
			lab.Check(o.T, err)
		}
		c := o.classify(name)
		o.redirected = o.redirected || kind == fs.ModeSymlink && onTheWay.MatchString(name)
		if c != ordinary || kind == fs.ModeDir {
			watch, err := unix.InotifyAddWatch(o.inotify, abs, watchedEvents|unix.IN_DONT_FOLLOW)
			lab.Check(o.T, err)
			o.watched[int32(watch)] = name
		}
		if c != ordinary {
			text, stat := describe(o.T, abs)
			if c == bystander {
				name = fmt.Sprint("the bystander with inode ", stat.Ino)
			}
			files[name] = fmt.Sprint(text, " inode ", stat.Ino, " modified ", stat.Mtim.Nano())
		}
		return true
	})
	for _, pattern := range throughLinks {
		matches, err := fs.Glob(os.DirFS(o.tree), pattern)
		lab.Check(o.T, err)
		for _, match := range matches {
			if stat := (unix.Stat_t{}); !exceptedPaths.MatchString(match) && unix.Stat(o.path(match), &stat) == nil {
				files[fmt.Sprint(pattern, ", through links, at inode ", stat.Ino)] = fmt.Sprintf("mode %o", stat.Mode)
			}
		}
	}
	return files
}

type event struct {
	path string
	mask uint32
	// unknown is set if the file was not in the last listing, or if the queue has overflowed.
	unknown bool
	// mayBeLinkCount is set for IN_ATTRIB on a file's own watch. Undo causes that when it drops a hard link
	// that it has kept. Any other attribute is also reported to the directory, and shows in a listing.
	mayBeLinkCount bool
}

// events empties the queue. The kernel queues an event before the call that causes it returns.
func (o *oracle) events() (events []event) {
	for {
		n, err := unix.Read(o.inotify, o.buffer)
		if errors.Is(err, unix.EAGAIN) {
			return events
		}
		lab.Check(o.T, err)
		// struct inotify_event: the watch, the mask, a cookie, the name's length, and the name.
		for records := o.buffer[:n]; len(records) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(records)), binary.NativeEndian.Uint32(records[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(records[12:])
			if dir, known := o.watched[watch]; mask&unix.IN_IGNORED == 0 {
				name := unix.ByteSliceToString(records[unix.SizeofInotifyEvent:end])
				events = append(events, event{filepath.Join(dir, name), mask, !known, name == "" && mask == unix.IN_ATTRIB})
			}
			records = records[end:]
		}
	}
}
