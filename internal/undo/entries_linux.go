package undo

import (
	"path/filepath"
	"time"
)

// Entry is a run's directory. Whoever records, seals or undoes the run holds an exclusive flock on it.
type Entry struct {
	// Header has only the ID if the log cannot be read.
	Header
	Dir string
	// Expires is zero until the run has ended and is sealed.
	Expires time.Time
}

// Entries returns every run in the store, expired or not.
func (s Store) Entries() (entries []Entry) {
	for _, r := range s.list() {
		dir := filepath.Join(s.Dir, r.name)
		header, _ := readHeader(filepath.Join(dir, logName))
		header.ID = r.id
		entries = append(entries, Entry{header, dir, r.expires})
	}
	return entries
}
