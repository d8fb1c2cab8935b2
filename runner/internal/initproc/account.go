package initproc

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// searchPatience bounds the search for a file that reached its size limit.
const searchPatience = time.Second

// account adds what the workload used, and what a failed one ran into.
func (r *run) account(ended *protocol.Ended) {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) == nil {
		ended.User, ended.System = time.Duration(usage.Utime.Nano()), time.Duration(usage.Stime.Nano())
		ended.PeakMemory = usage.Maxrss << 10
	}
	status := ended.Status
	if status == 0 || ended.Quota != "" {
		return
	}
	ended.NetworkTried = r.networkTried()
	switch {
	// A shell passes on its child's death as a status.
	case r.launch.FileSize > 0 && (status.Signal() == unix.SIGXFSZ || status.ExitStatus() == 128+int(unix.SIGXFSZ)):
		ended.Quota = policy.QuotaFileSize
	// Python and Node ignore the signal, and fail with an error of their own.
	case r.fileReachedLimit():
		ended.Reached = policy.QuotaFileSize
	case r.scratchIsFull():
		ended.Reached = policy.QuotaScratch
	}
}

// fileReachedLimit looks for a new file of exactly the largest size, if the workload
// wrote enough to have made one.
func (r *run) fileReachedLimit() (found bool) {
	limit := int64(r.launch.FileSize)
	if limit == 0 || r.bytesWritten() < limit {
		return false
	}
	deadline := time.Now().Add(searchPatience)
	for _, m := range r.launch.Files.Mounts {
		if !m.Rights.Has(policy.MayWrite) || m.Devices || found {
			continue
		}
		// The callback passes over what cannot be read.
		_ = filepath.WalkDir(m.Path, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				info, err := entry.Info()
				found = err == nil && info.Size() == limit && info.ModTime().After(r.began.Add(-time.Second))
			}
			if found || time.Now().After(deadline) {
				return fs.SkipAll
			}
			return nil
		})
	}
	return found
}

func (r *run) bytesWritten() (written int64) {
	var text [256]byte
	var read int64
	n, _ := unix.Pread(r.counters, text[:], 0)
	_, _ = fmt.Sscanf(string(text[:max(n, 0)]), "rchar: %d\nwchar: %d", &read, &written)
	return written
}

func (r *run) scratchIsFull() bool {
	var stat unix.Statfs_t
	return r.launch.Files.Scratch > 0 && unix.Fstatfs(r.root.Scratch, &stat) == nil && (stat.Bavail == 0 || stat.Ffree == 0)
}
