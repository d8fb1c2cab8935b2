package initproc

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// searchTimeout bounds the search for a file that reached its size limit.
const searchTimeout = time.Second

// addHints records which limit a failed command may have run into.
func addHints(ended *protocol.Ended, s *session, since time.Time) {
	status := ended.Status
	if status == 0 || ended.Quota != "" {
		return
	}
	switch {
	case s.launch.FileSize > 0 && confine.ExceededFileSize(status):
		ended.Quota = policy.QuotaFileSize
	// Python and Node ignore the signal, and fail with an error of their own.
	case fileReachedLimit(s, since):
		ended.Reached = policy.QuotaFileSize
	case scratchIsFull(s):
		ended.Reached = policy.QuotaScratch
	}
}

// fileReachedLimit looks for a new file of exactly the maximum size, if the workload wrote
// enough to have made one.
func fileReachedLimit(s *session, since time.Time) (found bool) {
	limit := int64(s.launch.FileSize)
	if limit == 0 || bytesWritten(s.ioCounters) < limit {
		return false
	}
	deadline := time.Now().Add(searchTimeout)
	for _, m := range s.launch.Files.Mounts {
		if !m.Rights.Has(policy.MayWrite) || m.Devices || found {
			continue
		}
		// The callback skips what cannot be read.
		_ = filepath.WalkDir(m.Path, func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				info, err := entry.Info()
				found = err == nil && info.Size() == limit && info.ModTime().After(since.Add(-time.Second))
			}
			if found || time.Now().After(deadline) {
				return fs.SkipAll
			}
			return nil
		})
	}
	return found
}

func bytesWritten(ioCounters int) (written int64) {
	var text [256]byte
	var read int64
	n, _ := unix.Pread(ioCounters, text[:], 0)
	_, _ = fmt.Sscanf(string(text[:max(n, 0)]), "rchar: %d\nwchar: %d", &read, &written)
	return written
}

func scratchIsFull(s *session) bool { return s.launch.Files.Scratch > 0 && s.root.ScratchIsFull() }
