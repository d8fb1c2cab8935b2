package undo

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
)

const (
	// maxLogSize is enough for several million changes.
	maxLogSize = 256 << 20
	// heartbeat is how often a recorder sets its log's modification time. A workload writes to open files
	// without the recorder's knowledge, so after a crash only that time says until when it may have done so.
	heartbeat = 100 * time.Millisecond
)

// File is a file that is about to be changed.
type File struct {
	// Path is its clean absolute path on the host, which contains no symbolic link.
	Path string
	// Dir and Name lead to its old version. Source is the host's path of that, if it is not Path.
	Dir          int
	Name, Source string
	Stat         *unix.Stat_t
	// extended holds the extended attributes of a directory that has no Dir.
	extended map[string]string
}

// NoteDirectory describes a directory now, so that its removal can be recorded afterwards. It returns nil
// if there is none.
func NoteDirectory(path string, dir int, name string) *File {
	e := entry{dir, name}
	stat, err := e.stat()
	if err != nil || !isDir(stat.Mode) {
		return nil
	}
	return &File{Path: path, Dir: -1, Stat: stat, extended: e.extendedAttributes("/proc")}
}

// RecorderConfig is what a [Recorder] works with.
type RecorderConfig struct {
	Header
	// Store is open on the store's directory. Root is open on / in the same mount namespace, because a hard
	// link cannot be made from one mount to another.
	Store, Root int
	// Proc is the path of /proc.
	Proc string
	// Namespaced says that the recorder is in a user namespace, which maps only UID and GID of the host.
	Namespaced bool
	UID, GID   int
	// Privileged, if set, runs a function to which the modes of the user's files are no obstacle.
	Privileged func(func() error) error
	// Warn is called at most once, if the run cannot be fully undone.
	Warn func(string)
	// Usage is shared by the recorders of a session, so that the limits bound their sum. It may be nil.
	Usage *Usage
}

// Usage counts the bytes of the files that have been kept, and of the logs.
type Usage struct{ kept, logged atomic.Int64 }

// Recorder writes the log of one run. Each method that announces a change must be followed by [Recorder.Done].
// A change that cannot be recorded goes ahead all the same. A run that changes nothing leaves nothing.
type Recorder struct {
	config RecorderConfig
	// mu is needed for the heartbeat and [Recorder.Closed]. One thread announces all the changes.
	mu   sync.Mutex
	tree *tree
	// dir, log and saved are open from the first change on. dir holds the run's lock.
	dir, log, saved *os.File
	buffer          []byte
	stopped, warned bool
	stopBeating     func()

	shared map[fileat.Inode]*sharedFile
	// closed holds the versions that are not logged yet, and opening is the node of the file being opened.
	closed  []version
	opening *node
	// linked is the old version of the file being changed, if that has several names.
	linked *version

	// lastDir is the node of the directory lastPath, in which the last change was.
	lastPath string
	lastDir  *node
	// announced is applied to the tree if the change succeeds, and lastLink is given up if it fails.
	announced record
	lastLink  *node
	linkedAt  entry
	// linkedInode differs from the inode that lastLink had at first, if the host has replaced the file.
	linkedInode uint64
}

// NewRecorder returns a recorder that has created nothing yet.
func NewRecorder(config RecorderConfig) *Recorder {
	if config.Privileged == nil {
		config.Privileged = func(work func() error) error { return work() }
	}
	config.Usage = cmp.Or(config.Usage, new(Usage))
	return &Recorder{config: config, tree: newTree(), shared: map[fileat.Inode]*sharedFile{}}
}

// Create announces a new file. source is the file that it is a hard link to, or nil.
func (r *Recorder) Create(path string, isDir bool, source *File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ready() {
		return
	}
	// The source can be changed through its new name. If it has other names, the broker copies it first.
	if source != nil && source.Stat.Nlink == 1 {
		r.save(r.find(source), source, copied)
	} else if source != nil {
		if n := r.lookUp(source.Path); n != nil {
			r.compare(n, source)
		}
	}
	at := r.placeOf(path)
	r.announce(record{op: opCreated, id: r.tree.nextID(), other: at.dir.id, text: at.name, number: flag(isDir)})
}

// Write announces a change to a file's content.
func (r *Recorder) Write(f *File) { r.modify(f, copied) }

// Alter announces a change to a file's attributes.
func (r *Recorder) Alter(f *File) { r.modify(f, notKept) }

// Replace announces that a new file takes the place of one that is no directory.
func (r *Recorder) Replace(f *File) { r.modify(f, linked) }

func (r *Recorder) modify(f *File, how keeping) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ready() {
		return
	}
	// The broker leaves a file that has other names as it is, and changes a copy.
	if r.linked = nil; f.Stat.Nlink > 1 {
		how, r.linked = linked, &version{inode: fileat.InodeOf(f.Stat), attributes: attributesOf(f.Stat)}
	}
	n := r.find(f)
	r.save(n, f, how)
	r.forgetVersion(n)
	r.flush()
}

// Remove announces that a file or an empty directory is deleted.
func (r *Recorder) Remove(f *File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ready() {
		n := r.find(f)
		r.save(n, f, linked)
		r.announce(record{op: opRemoved, id: n.id})
	}
}

// Move announces a rename. The Stat of to is nil if nothing is there.
func (r *Recorder) Move(from, to *File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// rename does nothing to two names of one file.
	if to.Stat != nil && sameInode(from.Stat, to.Stat) || !r.ready() {
		return
	}
	if to.Stat != nil {
		r.save(r.find(to), to, linked)
	}
	n, at := r.find(from), r.placeOf(to.Path)
	r.announce(record{op: opMoved, id: n.id, other: at.dir.id, text: at.name})
}

// Exchange announces that two files swap their names.
func (r *Recorder) Exchange(a, b *File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !sameInode(a.Stat, b.Stat) && r.ready() {
		r.announce(record{op: opExchanged, id: r.find(a).id, other: r.find(b).id, number: int64(a.Stat.Ino)})
	}
}

// Done says whether the change that was announced last has been made.
func (r *Recorder) Done(made bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	announced, link := r.announced, r.lastLink
	if r.announced, r.lastLink = (record{}), nil; r.stopped {
		return
	}
	if announced.op != 0 && made {
		if announced.op != opCreated {
			r.lastDir = nil
		}
		r.check(r.tree.apply(&announced))
	} else if announced.op != 0 {
		r.buffer = (&record{op: opFailed}).appendTo(r.buffer)
		r.flush()
	}
	// A link to a file that is still in use would count as another name of it.
	if link != nil && !made {
		if stat, err := r.linkedAt.stat(); err == nil && stat.Ino == r.linkedInode {
			if link.content == linked {
				r.add(record{op: opUntouched, id: link.id})
			} else {
				r.add(record{op: opKept, id: link.id, number: int64(notKept)})
			}
			r.flush()
			r.config.Usage.kept.Add(-stat.Size)
			_ = unix.Unlinkat(int(r.saved.Fd()), savedName(link), 0) // sealing removes it otherwise
		}
	}
}

// Close ends the log and releases the run. No change may follow.
func (r *Recorder) Close() {
	if r.stopBeating != nil {
		r.stopBeating()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log != nil && !r.stopped {
		r.logClosed()
		r.buffer = (&record{op: opEnded, number: time.Now().UnixNano()}).appendTo(r.buffer)
		r.flush()
	}
	r.stopped = true
	r.log.Close()
	r.saved.Close()
	r.dir.Close()
}

func sameInode(a, b *unix.Stat_t) bool { return a.Ino == b.Ino && a.Dev == b.Dev }

func savedName(n *node) string { return strconv.Itoa(int(n.id)) }

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

// ready creates the run's directory for the first change, and reports whether changes are being recorded.
func (r *Recorder) ready() bool {
	if r.log == nil && !r.stopped {
		r.check(r.create())
	}
	r.logClosed()
	return !r.stopped
}

func (r *Recorder) create() (err error) {
	header, err := json.Marshal(r.config.Header)
	if err != nil {
		return err
	}
	// The broker's thread has the umask of its last caller.
	mkdir := func(e entry) (*os.File, error) {
		if err := errors.Join(unix.Mkdirat(e.dir, e.name, 0o700), unix.Fchmodat(e.dir, e.name, 0o700, 0)); err != nil {
			return nil, err
		}
		return e.open(unix.O_RDONLY | unix.O_DIRECTORY)
	}
	if r.dir, err = mkdir(entry{r.config.Store, r.config.ID}); err != nil {
		return err
	}
	if err := flock(r.dir, unix.LOCK_EX); err != nil {
		return err
	}
	if r.saved, err = mkdir(entry{int(r.dir.Fd()), savedDir}); err != nil {
		return err
	}
	if r.log, err = (entry{int(r.dir.Fd()), logName}).open(unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_APPEND); err != nil {
		return err
	}
	r.buffer = (&record{op: opHeader, text: string(header)}).appendTo(append([]byte(logMagic), logVersion))
	r.stopBeating = r.beat()
	return r.log.Chmod(0o600)
}

// beat keeps the log and its modification time current until stop is called.
func (r *Recorder) beat() (stop func()) {
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for ticks := time.Tick(heartbeat); ; {
			select {
			case <-done:
				return
			case <-ticks:
				r.touchLog()
			}
		}
	})
	return func() { close(done); beating.Wait() }
}

// touchLog writes the versions for which no later change has had to write the log.
func (r *Recorder) touchLog() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.announced.op == 0 {
		r.logClosed()
		r.flush()
	}
	if !r.stopped {
		_ = unix.UtimesNanoAt(int(r.dir.Fd()), logName, nil, 0) // without it, undo skips the files that are newer
	}
}

// check stops the recording after an error. The mode of the log then says that it is incomplete, which needs
// no space on the disk.
func (r *Recorder) check(err error) {
	if err == nil || r.stopped {
		return
	}
	r.stopped = true
	if r.log != nil {
		_ = r.log.Chmod(incompleteMode)
	}
	r.warn(fmt.Sprintf("its changes are no longer recorded: %v", reason(err)))
}

func (r *Recorder) warn(why string) {
	if !r.warned {
		r.warned = true
		r.config.Warn("this run cannot be fully undone, because " + why)
	}
}

// add logs a record that holds whatever becomes of the change.
func (r *Recorder) add(rec record) {
	r.buffer = rec.appendTo(r.buffer)
	r.check(r.tree.apply(&rec))
}

func (r *Recorder) announce(rec record) {
	r.announced, r.buffer = rec, rec.appendTo(r.buffer)
	r.flush()
}

func (r *Recorder) flush() {
	if len(r.buffer) == 0 || r.stopped {
		return
	}
	if r.config.Usage.logged.Add(int64(len(r.buffer))) > maxLogSize {
		r.check(errors.New("there are too many"))
		return
	}
	_, err := r.log.Write(r.buffer)
	r.buffer = r.buffer[:0]
	r.check(err)
}

// placeOf returns the place of a path, and adds the directories above it to the tree.
func (r *Recorder) placeOf(path string) place {
	slash := strings.LastIndexByte(path, '/')
	if r.lastDir == nil || r.lastPath != path[:slash] {
		r.lastDir, r.lastPath = r.tree.root(), path[:slash]
		for name := range strings.SplitSeq(r.lastPath, "/") {
			if name != "" {
				r.lastDir = r.nodeAt(place{r.lastDir, name}, true)
			}
		}
	}
	return place{r.lastDir, path[slash+1:]}
}

// find returns the node of a file that is about to be changed.
func (r *Recorder) find(f *File) *node {
	n := r.nodeAt(r.placeOf(f.Path), isDir(f.Stat.Mode))
	r.compare(n, f)
	return n
}

func (r *Recorder) nodeAt(at place, isDir bool) *node {
	// The type differs if the host has replaced the file.
	if n := at.dir.entries[at.name]; n == nil || n.isDir != isDir {
		r.add(record{op: opFound, id: r.tree.nextID(), other: at.dir.id, text: at.name, number: flag(isDir)})
	}
	if n := at.dir.entries[at.name]; n != nil {
		return n
	}
	return &node{} // the recording has stopped
}
