package undo

import (
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/internal/base/gitindex"
)

// The host can change a file while the run goes on. So the recorder logs the version that each of the run's
// changes leaves, and compares it with the file before the next. A change to a file that was opened for
// writing lasts until the last writer has closed it. Sealing looks at the files that have no version.

// sharedFile is a file that can change other than by a call on one name: it has a writer, or several names.
type sharedFile struct {
	names   []*node
	writing bool
	// fd is open on the file while writing is set.
	fd int
}

// version is a file as the run left it. For a git index, digest says what it stages.
type version struct {
	inode      fileat.Inode
	attributes *attributes
	digest     string
}

// Opened describes the file that [Recorder.Opening] named. fd is open on it until [Recorder.Closed].
func (r *Recorder) Opened(stat *unix.Stat_t, fd int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.logClosed()
		file := r.share(fileat.InodeOf(stat), r.opening)
		file.writing, file.fd = true, fd
		r.logOtherNames()
	}
}

// Closed says that a file has no writer left. fd is open on it. Any thread may call it at any time.
func (r *Recorder) Closed(stat *unix.Stat_t, fd int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := version{inode: fileat.InodeOf(stat), attributes: attributesOf(stat)}
	if r.stopped || r.shared[v.inode] == nil {
		return
	}
	if slices.ContainsFunc(r.namesOf(v.inode), func(n *node) bool { return n.now.name == indexName }) {
		v.digest = digestOfOpen(fd)
	}
	// A record now would confirm the change that is under way.
	r.closed = append(r.closed, v)
}

func digestOfOpen(fd int) string {
	fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	file := os.NewFile(uintptr(fd), indexName)
	defer file.Close()
	return gitindex.Digest(io.NewSectionReader(file, 0, math.MaxInt64))
}

func (r *Recorder) logClosed() {
	for _, v := range r.closed {
		if file := r.shared[v.inode]; file != nil {
			file.writing = false
			r.logVersion(v)
		}
	}
	r.closed = r.closed[:0]
}

// logVersion gives a version to each name of a shared file that has no writer.
func (r *Recorder) logVersion(v version) {
	names := r.namesOf(v.inode)
	for _, n := range names {
		// Each new link to a file would otherwise log all the others again.
		if a, b := n.seen, v.attributes; a == nil || a.mode != b.mode || a.size != b.size || a.mtime != b.mtime || v.digest != "" {
			r.add(record{op: opSeen, id: n.id, attributes: b, text: v.digest})
		}
	}
	if len(names) < 2 {
		delete(r.shared, v.inode)
	}
}

// share adds a name, which may be nil, to a shared file.
func (r *Recorder) share(id fileat.Inode, n *node) *sharedFile {
	file := r.shared[id]
	if file == nil {
		file = &sharedFile{}
		r.shared[id] = file
	}
	if n != nil {
		if n.inode = id; !slices.Contains(r.namesOf(id), n) {
			file.names = append(file.names, n)
		}
	}
	return file
}

// namesOf returns the nodes that still stand for a shared file.
func (r *Recorder) namesOf(id fileat.Inode) []*node {
	file := r.shared[id]
	if file == nil {
		return nil
	}
	for i := range file.names {
		for file.names[i].mergedInto != nil {
			file.names[i] = file.names[i].mergedInto
		}
	}
	file.names = slices.DeleteFunc(file.names, func(n *node) bool { return n.inode != id || !n.now.exists() })
	return file.names
}

func (r *Recorder) isWriting(id fileat.Inode) bool {
	return r.shared[id] != nil && r.shared[id].writing
}

// compare logs that someone else has changed a file since the run did, if undo would take that change back.
func (r *Recorder) compare(n *node, f *File) {
	if !n.mixed && (n.before != nil || n.created() && !n.isDir) && r.differs(n, f) {
		r.add(record{op: opMixed, id: n.id})
	}
}

func (r *Recorder) differs(n *node, f *File) bool {
	if n.seen == nil {
		return r.isWriting(n.inode) && n.inode != fileat.InodeOf(f.Stat) && !resembles(r.shared[n.inode].fd, f)
	} else if n.seen.matches(f.Stat) {
		return false
	}
	// The last writer may have written and closed the file since the caller looked at it.
	e := entry{f.Dir, f.Name}
	if stat, err := r.stat(e); err == nil && n.seen.matches(stat) {
		return false
	}
	return n.digest == "" || n.digest != indexDigest(e)
}

// resembles reports whether a file that has replaced an open one is a copy of it, as the broker makes, or an
// index that git has only refreshed.
func resembles(fd int, f *File) bool {
	var open unix.Stat_t
	if unix.Fstat(fd, &open) == nil && attributesOf(&open).matches(f.Stat) {
		return true
	}
	digest := indexDigest(entry{f.Dir, f.Name})
	return digest != "" && digest == digestOfOpen(fd)
}

// forgetVersion is called before a file itself is changed, so that a crash leaves no version that is outdated.
func (r *Recorder) forgetVersion(n *node) {
	for _, name := range append([]*node{n}, r.namesOf(n.inode)...) {
		if name.seen != nil {
			r.add(record{op: opChanging, id: name.id})
		}
	}
}

// Opening says that the change which was done last has opened the file at a path, or one without a name if
// the path is "". [Recorder.Opened] follows, unless the file's writers cannot be followed.
func (r *Recorder) Opening(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.opening = nil; path == "" || r.stopped {
		return
	}
	// An earlier writer may have closed the file while the change was under way.
	r.logClosed()
	if r.opening = r.lookUp(path); r.opening != nil && r.opening.seen != nil {
		r.forgetVersion(r.opening)
		r.flush()
	}
}

// Left logs the versions that the change which was done last has left, if it opened no file. The files
// are as they were before it, and from may be nil.
func (r *Recorder) Left(f, from *File) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped || r.log == nil {
		return
	}
	r.logClosed()
	// An archiver sets the owner, the mode and the times of a file that it still has open.
	if from == nil && f.Stat != nil && f.Stat.Nlink == 1 && r.isWriting(fileat.InodeOf(f.Stat)) {
		return
	}
	var versions []version
	for _, f := range [...]*File{f, from} {
		if f == nil {
			continue
		}
		n, e := r.lookUp(f.Path), entry{f.Dir, f.Name}
		if n == nil || n.isDir && n.before == nil {
			continue
		}
		if stat, err := r.stat(e); err == nil && !r.share(fileat.InodeOf(stat), n).writing {
			versions = append(versions, version{fileat.InodeOf(stat), attributesOf(stat), indexDigest(e)})
		} else {
			r.forgetVersion(n)
		}
	}
	for _, v := range versions {
		r.logVersion(v)
	}
	r.logOtherNames()
}

// logOtherNames gives the other names of a file their version back, if the broker has changed a copy of it.
func (r *Recorder) logOtherNames() {
	v := r.linked
	if r.linked = nil; v != nil && !r.isWriting(v.inode) && slices.ContainsFunc(r.namesOf(v.inode), func(n *node) bool { return n.seen == nil }) {
		r.logVersion(*v)
	}
}

// lookUp returns the node at a path, or nil.
func (r *Recorder) lookUp(path string) *node {
	if at := r.placeOf(path); at.exists() {
		return at.dir.entries[at.name]
	}
	return nil
}

func (r *Recorder) stat(e entry) (stat *unix.Stat_t, err error) {
	if stat, err = e.stat(); errors.Is(err, unix.EACCES) {
		err = r.config.Privileged(func() error { stat, err = e.stat(); return err })
	}
	return stat, err
}
