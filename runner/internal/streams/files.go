package streams

import (
	"errors"
	"io"
	"os"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/streams/stdio"
)

// This file makes a regular file that is copied through a pipe behave as if it were not.

// ErrFileSize says that an output file reached quota.file_size.
var ErrFileSize = errors.New("an output file reached quota.file_size")

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// rewinder gives back to an input file what was copied from it and never read.
type rewinder struct {
	file *os.File
	// pipe is the read end of the pipe, which stays open so that its content can be measured.
	pipe *os.File
	// taken counts the bytes read from the file, and delivered those written to the pipe.
	taken, delivered int64
}

// count wraps the two sides of the copy.
func (r *rewinder) count(to io.Writer, from io.Reader) (io.Writer, io.Reader) {
	return &countingWriter{to, &r.delivered}, io.TeeReader(from, &countingWriter{io.Discard, &r.taken})
}

// Close must be called after the copy has ended.
func (r *rewinder) Close() error {
	defer r.pipe.Close()
	unread, err := stdio.Unread(r.pipe)
	if err == nil {
		// The workload can add to the pipe, which must not move the file back past its start.
		_, err = r.file.Seek(max(r.delivered-unread, 0)-r.taken, io.SeekCurrent)
	}
	return err
}

type countingWriter struct {
	to    io.Writer
	count *int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	*w.count += int64(n)
	return n, err
}

// fileWriter writes to an output file for the workload. It applies quota.file_size, which
// RLIMIT_FSIZE cannot do for a pipe, and records a failure, which the workload may never see.
type fileWriter struct {
	file    *os.File
	streams *Streams
}

func (w fileWriter) Write(p []byte) (int, error) {
	n, err := w.writeWithin(p, quota.Limit(w.streams.request.Policy, policy.QuotaFileSize))
	if err != nil {
		w.streams.outputError.CompareAndSwap(nil, &err)
	}
	return n, err
}

func (w fileWriter) writeWithin(p []byte, limit int64) (int, error) {
	if limit <= 0 {
		return w.file.Write(p)
	}
	offset, err := stdio.WriteOffset(w.file)
	if err != nil {
		return 0, err
	}
	n, err := w.file.Write(p[:min(int64(len(p)), max(limit-offset, 0))])
	if err == nil && n < len(p) {
		err = ErrFileSize
	}
	return n, err
}

// OutputError returns the first failure to write to an output that is a regular file. It is
// final after Close.
func (s *Streams) OutputError() error {
	if err := s.outputError.Load(); err != nil {
		return *err
	}
	return nil
}
