package masks

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const journalVersion = 1

// journal records which protected paths existed when a run started. If the run dies before its
// watcher has finished, a later run quarantines those that have appeared since.
type journal struct {
	Version   int            `json:"version"`
	Layout    policy.Layout  `json:"layout"`
	Grants    []policy.Grant `json:"grants"`
	Guards    []policy.Guard `json:"guards"`
	Protected []string       `json:"protected"`
}

// NewJournal creates an empty journal in a directory. The journal stays locked while any copy
// of its descriptor is open, which is how a live run is told apart from a dead one.
func NewJournal(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for {
		file, err := os.CreateTemp(dir, "run-")
		if err != nil {
			return nil, err
		}
		var stat unix.Stat_t
		if err := errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX), unix.Fstat(int(file.Fd()), &stat)); err != nil {
			file.Close()
			return nil, errors.Join(err, os.Remove(file.Name()))
		}
		// Another launch may have removed the file before it was locked.
		if stat.Nlink > 0 {
			return file, nil
		}
		file.Close()
	}
}

// Record writes the journal. It must be called before the workload starts.
func (g *Guard) Record(file *os.File, guards *protocol.Guards) error {
	return json.NewEncoder(file).Encode(journal{
		journalVersion, guards.Layout, guards.Grants, guards.Guards, slices.Sorted(maps.Keys(g.protected)),
	})
}

// Recover calls [RecoverJournal] on each journal in a directory whose run is dead.
func Recover(dir string, notify func(protocol.Quarantine)) error {
	entries, _ := os.ReadDir(dir)
	var errs []error
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if err := recoverOne(name, notify); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func recoverOne(name string, notify func(protocol.Quarantine)) error {
	file, err := os.Open(name)
	if err != nil {
		return ignoreVanished(err)
	}
	defer file.Close()
	var stat unix.Stat_t
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Fstat(int(file.Fd()), &stat) != nil || stat.Nlink == 0 {
		return nil
	}
	return RecoverJournal(file, notify)
}

// RecoverJournal quarantines the protected paths that have appeared since a journal was written, and
// removes the journal. The caller must hold its lock, and the run's init must have exited.
func RecoverJournal(file *os.File, notify func(protocol.Quarantine)) error {
	var j journal
	switch err := json.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&j); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		// The run either finished, or died before its workload started.
	case err != nil:
		return err
	case j.Version > journalVersion:
		return nil
	default:
		if err := j.quarantineNew(notify); err != nil {
			return err
		}
	}
	return ignoreVanished(os.Remove(file.Name()))
}

func (j *journal) quarantineNew(notify func(protocol.Quarantine)) error {
	r := newRules(&protocol.Guards{Layout: j.Layout, Grants: j.Grants, Guards: j.Guards})
	var starts []entry
	for _, region := range r.tree.Regions() {
		if writableOnHost(region) {
			starts = append(starts, r.entryAt(region.Path))
		}
	}
	found, err := (&walker{beforeRead: func(entry) error { return nil }}).walk(starts...)
	for _, e := range found {
		if guard := r.protection(e); guard != nil && writableOnHost(e.cursor.Region()) && !slices.Contains(j.Protected, e.path) {
			err = errors.Join(err, ignoreVanished(quarantine(e.path, guard, notify)))
		}
	}
	return err
}

func writableOnHost(r *policy.Region) bool {
	return r.Backing == policy.BackedByHost && r.Rights.Has(policy.MayWrite)
}

func ignoreVanished(err error) error {
	if vanished(err) {
		return nil
	}
	return err
}
