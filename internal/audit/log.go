package audit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// lockTimeout is how long to wait for the lock, whose holder may be suspended.
const lockTimeout = 30 * time.Second

// log is a file that any number of processes append to.
type log struct {
	// mu does for this process's goroutines what the file's lock does for other processes.
	mu   sync.Mutex
	file *os.File
	sync bool
}

func openLog(name string, synced bool) (*log, error) {
	// With O_NONBLOCK a FIFO cannot block the open.
	const flags = os.O_RDWR | os.O_APPEND | os.O_CREATE | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open(name, flags, 0o600)
	if errors.Is(err, unix.ENOENT) {
		if err = os.MkdirAll(filepath.Dir(name), 0o700); err == nil {
			fd, err = unix.Open(name, flags, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	// A blocking file stays out of the runtime's poller.
	_ = unix.SetNonblock(fd, false)
	return &log{file: os.NewFile(uintptr(fd), name), sync: synced}, nil
}

// lock takes the file's lock, which the kernel releases when its holder exits.
func lock(file *os.File, how int) (unlock func(), err error) {
	fd, deadline := int(file.Fd()), time.Now().Add(lockTimeout)
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		switch err := unix.Flock(fd, how|unix.LOCK_NB); {
		case err == nil:
			return func() { _ = unix.Flock(fd, unix.LOCK_UN) }, nil
		case !errors.Is(err, unix.EWOULDBLOCK):
			return nil, os.NewSyscallError("flock", err)
		case time.Now().After(deadline):
			return nil, fmt.Errorf("another process has kept it locked for %s", lockTimeout)
		}
		time.Sleep(pause)
	}
}

// append adds records in one write.
func (l *log) append(records ...Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	unlock, err := lock(l.file, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	info, err := l.file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	out, head, err := l.resume(info.Size())
	if err != nil {
		return err
	}
	for i := range records {
		out, head = appendLine(out, head, &records[i])
	}
	if _, err := l.file.Write(out); err != nil || !l.sync {
		return err
	}
	if info.Size() == 0 {
		if err := syncDir(filepath.Dir(l.file.Name())); err != nil {
			return err
		}
	}
	return l.file.Sync()
}

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// resume finds the end of the chain. It returns the bytes that must be written first to repair
// a partly written last line, and the link that the next record follows.
func (l *log) resume(size int64) (repair []byte, head Link, err error) {
	last, rest, err := l.tail(size)
	if err != nil {
		return nil, head, err
	}
	if last != nil {
		if _, head, err = parseLine(last); err != nil {
			return nil, head, fmt.Errorf("its last line %w", err)
		}
	}
	if len(rest) == 0 {
		return nil, head, nil
	} else if _, own, err := parseLine(rest); err == nil {
		return []byte("\n"), own, nil
	} else if !isTorn(rest) {
		return nil, head, fmt.Errorf("its last line %w", errNoRecord)
	}
	if err := l.file.Truncate(size - int64(len(rest))); err != nil {
		return nil, head, err
	}
	repair, head = appendLine(nil, head, &Record{
		Time: time.Now(), Event: Repaired,
		Message: fmt.Sprintf("dropped an unfinished record of %d bytes, sha256:%x", len(rest), sha256.Sum256(rest)),
	})
	return repair, head, nil
}

// tail returns the last complete line, if there is one, and what follows it. It reads no
// more than that, so a long log costs as little as a short one.
func (l *log) tail(size int64) (last, rest []byte, err error) {
	for window := int64(2048); window <= 2*maxLineSize; window *= 4 {
		data := make([]byte, min(window, size))
		if _, err := l.file.ReadAt(data, size-int64(len(data))); err != nil {
			return nil, nil, err
		}
		end := bytes.LastIndexByte(data, '\n')
		start := bytes.LastIndexByte(data[:max(end, 0)], '\n')
		if start < 0 && window < size {
			continue
		} else if end < 0 {
			return nil, data, nil
		}
		return data[start+1 : end], data[end+1:], nil
	}
	return nil, nil, fmt.Errorf("its last line %w", errNoRecord)
}
