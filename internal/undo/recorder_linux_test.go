package undo

import (
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// BenchmarkRecordingANewFile measures what undo adds to the creation of a file. A directory has 16 files.
func BenchmarkRecordingANewFile(b *testing.B) {
	store, root, err := StoreIn(b.TempDir()).Descriptors()
	if err != nil {
		b.Fatal(err)
	}
	defer unix.Close(store)
	defer unix.Close(root)
	paths := make([]string, 20_000)
	for i := range paths {
		paths[i] = "/srv/app/node_modules/package" + strconv.Itoa(i/16) + "/file" + strconv.Itoa(i) + ".js"
	}
	var r *Recorder
	for i := 0; b.Loop(); i++ {
		if i%len(paths) == 0 {
			if r != nil {
				r.Close()
			}
			r = NewRecorder(RecorderConfig{Header: Header{ID: strconv.Itoa(i)}, Store: store, Root: root, Warn: func(text string) { b.Fatal(text) }})
		}
		r.Create(paths[i%len(paths)], false, nil)
		r.Done(true)
		stat := unix.Stat_t{Ino: uint64(i), Mode: unix.S_IFREG, Nlink: 1}
		r.Opening(paths[i%len(paths)])
		r.Opened(&stat, -1)
		r.Closed(&stat, -1)
	}
	r.Close()
}
