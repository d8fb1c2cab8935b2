package undo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A store has a directory for each run. Its name is the run's id, to which sealing adds a dot and the time
// at which it expires, in microseconds. It holds the log, and the old files under their nodes' ids.
const (
	logName  = "log"
	savedDir = "saved"
	// incompleteMode is the mode of a log whose recorder stopped before the run did.
	incompleteMode = 0o700
)

// lockTimeout is how long the sandbox of a killed sbxc is given to end.
const lockTimeout = 3 * time.Second

// ErrBusy says that a run has not ended, or that another process is undoing it.
var ErrBusy = errors.New("it is still running, or is being undone")

// Header describes a run.
type Header struct {
	ID        string    `json:"id"`
	Policy    string    `json:"policy"`
	Program   string    `json:"program"`
	Workspace string    `json:"workspace"`
	Home      string    `json:"home"`
	Started   time.Time `json:"started"`
	// Tenant is empty for a run without one.
	Tenant string `json:"tenant,omitempty"`
	// Command is set for a command of a session.
	Command bool `json:"command,omitempty"`
	// Keep and Size are those of the policy's undo block.
	Keep time.Duration `json:"keep_ns"`
	Size int64         `json:"size"`
	// Guards is nil if the policy has none.
	Guards *Guards `json:"guards,omitempty"`
}

// ValidID reports whether a text can be the id of a run, or the start of one.
func ValidID(id string) bool {
	return len(id) >= 4 && len(id) <= 64 && strings.Trim(id, "0123456789abcdef") == ""
}

// Store is the directory that holds a user's runs.
type Store struct{ Dir string }

// StoreIn returns the store in sbxc's state directory.
func StoreIn(stateDir string) Store { return Store{filepath.Join(stateDir, "undo")} }

// Descriptors creates the store, and opens it and / for a [RecorderConfig].
func (s Store) Descriptors() (store, root int, err error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return -1, -1, err
	}
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	if store, err = unix.Open(s.Dir, flags, 0); err != nil {
		return -1, -1, &fs.PathError{Op: "open", Path: s.Dir, Err: err}
	}
	if root, err = unix.Open("/", flags, 0); err != nil {
		unix.Close(store)
		return -1, -1, &fs.PathError{Op: "open", Path: "/", Err: err}
	}
	return store, root, nil
}

// stored is the name of a run's directory.
type stored struct {
	name, id string
	// expires is zero for a run that is not sealed.
	expires time.Time
}

func (r stored) expired() bool { return !r.expires.IsZero() && time.Now().After(r.expires) }

func (s Store) list() (runs []stored) {
	// The directory does not exist before the first run.
	names, _ := entry{unix.AT_FDCWD, s.Dir + "/."}.names()
	for _, name := range names {
		id, suffix, sealed := strings.Cut(name, ".")
		if micros, err := strconv.ParseInt(suffix, 10, 64); err == nil {
			runs = append(runs, stored{name, id, time.UnixMicro(micros)})
		} else if !sealed {
			runs = append(runs, stored{name: name, id: id})
		}
	}
	return runs
}

func flock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// lock opens and locks a run's directory.
func (s Store) lock(name string, patience time.Duration) (*os.File, error) {
	dir, err := os.Open(filepath.Join(s.Dir, name))
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err = flock(dir, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			return dir, nil
		} else if !errors.Is(err, unix.EWOULDBLOCK) || !time.Now().Before(deadline) {
			break
		}
	}
	if dir.Close(); errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrBusy
	}
	return nil, err
}

// Tidy seals the runs that were killed, so that what changes from now on is not taken for theirs. It returns
// a function that removes the expired runs, which may take a while.
func (s Store) Tidy() (expire func()) {
	runs := s.list()
	for _, r := range runs {
		if r.expires.IsZero() {
			_ = s.seal(r.name, false) // it is running, or whoever opens it gets the error
		}
	}
	return func() {
		for _, r := range runs {
			if !r.expired() {
				continue
			}
			if dir, err := s.lock(r.name, 0); err == nil {
				_ = os.RemoveAll(dir.Name()) // if this fails, the next run tries again
				dir.Close()
			}
		}
	}
}

// Seal notes how a run that has just ended left its files. It does nothing if the run changed nothing.
func (s Store) Seal(id string) error {
	if err := s.seal(id, true); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrBusy) {
		return err
	}
	return nil
}

func (s Store) seal(name string, justEnded bool) error {
	dir, err := s.lock(name, 0)
	if err != nil {
		return err
	}
	run, err := load(s, dir, true)
	if err != nil {
		// A recorder writes the header at once, so this one was killed before its first change.
		if info, statErr := os.Stat(dir.Name()); errors.Is(err, errNoHeader) && statErr == nil && (justEnded || time.Since(info.ModTime()) > time.Minute) {
			return os.RemoveAll(dir.Name())
		}
		return err
	}
	defer run.Close()
	return run.seal(justEnded)
}

// Discard removes a run, so that it can be recorded afresh.
func (s Store) Discard(id string) error {
	for _, r := range s.list() {
		if r.id == id {
			return os.RemoveAll(filepath.Join(s.Dir, r.name))
		}
	}
	return nil
}

// Runs returns the runs that have not expired, starting with the one that ended last. It calls warn for each
// that cannot be read.
func (s Store) Runs(warn func(error)) (headers []Header) {
	ended := map[string]time.Time{}
	for _, r := range s.list() {
		if r.expired() {
			continue
		}
		if header, err := readHeader(filepath.Join(s.Dir, r.name, logName)); err == nil {
			if header.ID, ended[r.id] = r.id, r.expires.Add(-header.Keep); r.expires.IsZero() {
				ended[r.id] = time.Now()
			}
			// A session's server is not to hide the commands that come after it.
			if header.Command && r.expires.IsZero() {
				ended[r.id] = header.Started
			}
			headers = append(headers, header)
		} else if !errors.Is(err, errNoHeader) && !errors.Is(err, fs.ErrNotExist) {
			warn(s.unreadable(r, err))
		}
	}
	slices.SortFunc(headers, func(a, b Header) int { return ended[b.ID].Compare(ended[a.ID]) })
	return headers
}

func (s Store) unreadable(r stored, err error) error {
	return fmt.Errorf("cannot read run %s: %w; the files that it kept are in %s", r.id, err, filepath.Join(s.Dir, r.name, savedDir))
}

var errNoHeader = errors.New("it has recorded nothing")

func readHeader(name string) (header Header, err error) {
	log, err := os.Open(name)
	if err != nil {
		return header, err
	}
	defer log.Close()
	for size := 4 << 10; ; size *= 16 {
		data := make([]byte, size)
		n, _ := log.ReadAt(data, 0)
		if header, _, err = parseHeader(data[:n]); !errors.Is(err, errNoHeader) || n < size {
			return header, err
		}
	}
}

// parseHeader returns a log's header, and the offset of the record after it.
func parseHeader(data []byte) (header Header, next int, err error) {
	if len(data) == 0 {
		return header, 0, errNoHeader
	}
	if next, err = skipMagic(data); err != nil {
		return header, 0, err
	}
	switch first, size, err := readRecord(data[next:]); {
	case err == nil && size == 0:
		return header, 0, errNoHeader
	case err != nil || first.op != opHeader || json.Unmarshal([]byte(first.text), &header) != nil:
		return header, 0, errDamaged
	default:
		return header, next + size, nil
	}
}

// Open opens a run. Only an exclusive one can be undone; the other kind may still be running.
func (s Store) Open(id string, exclusive bool) (*Run, error) {
	// Sealing renames the directory, and may do so just now.
	for range 2 {
		runs := s.list()
		i := slices.IndexFunc(runs, func(r stored) bool { return r.id == id })
		if i < 0 {
			break
		}
		run, err := s.open(runs[i], exclusive)
		if err == nil || errors.Is(err, ErrBusy) {
			return run, err
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, s.unreadable(runs[i], err)
		}
	}
	return nil, fmt.Errorf("run %s: %w", id, fs.ErrNotExist)
}

func (s Store) open(r stored, exclusive bool) (*Run, error) {
	if !exclusive {
		dir, err := os.Open(filepath.Join(s.Dir, r.name))
		if err != nil {
			return nil, err
		}
		return load(s, dir, false)
	}
	dir, err := s.lock(r.name, lockTimeout)
	if err != nil {
		return nil, err
	}
	run, err := load(s, dir, true)
	if err == nil && !run.sealed {
		if err = run.seal(false); err != nil {
			run.Close()
		}
	}
	return run, err
}
