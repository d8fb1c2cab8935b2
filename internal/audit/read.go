package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Open returns a log as it stands now. Runs go on appending, and are not seen.
func Open(name string) (io.ReadCloser, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read the audit log: %w", err)
	}
	if unlock, err := lock(file, unix.LOCK_SH); err == nil {
		defer unlock()
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return file, nil
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(file, info.Size()), file}, nil
}

// Damage is a fault in a log, as opposed to a failure to read it.
type Damage struct {
	// Line is zero for a fault of the whole log.
	Line int
	Err  error
}

func (d *Damage) Error() string {
	if d.Line == 0 {
		return d.Err.Error()
	}
	return fmt.Sprintf("line %d %v", d.Line, d.Err)
}

// eachLine visits the lines of a log, less their newlines, and reports whether it passed
// over a torn one at the end.
func eachLine(r io.Reader, visit func(number int, line []byte) error) (torn bool, err error) {
	reader := bufio.NewReaderSize(r, longestLine)
	for number := 1; ; number++ {
		line, err := reader.ReadSlice('\n')
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return false, &Damage{number, errNoRecord}
		case err != nil && !errors.Is(err, io.EOF):
			return false, fmt.Errorf("cannot read the audit log: %w", err)
		case len(line) == 0:
			return false, nil
		case err != nil && isTorn(line):
			if _, _, err := parseLine(line); err != nil {
				return true, nil
			}
		}
		if err := visit(number, bytes.TrimSuffix(line, []byte("\n"))); err != nil {
			return false, err
		}
	}
}

// Verify follows the chain from the first record to the last, and returns the last. The
// log must hold each anchor, a head that was noted earlier. A fault is a [*Damage].
func Verify(r io.Reader, anchors ...Link) (head Link, torn bool, err error) {
	torn, err = eachLine(r, func(number int, line []byte) error {
		prev, own, err := parseLine(line)
		switch {
		case err != nil:
		case prev.Seq != head.Seq:
			err = fmt.Errorf("holds record %d where %d belongs: records were removed, added or reordered", own.Seq, head.Seq+1)
		case prev != head:
			err = errors.New("does not follow from the line before: one of the two was replaced")
		}
		for _, anchor := range anchors {
			if err == nil && anchor.Seq == own.Seq && anchor != own {
				err = errors.New("is not the record that was anchored: the log was rewritten at or before it")
			}
		}
		if head = own; err != nil {
			return &Damage{number, err}
		}
		return nil
	})
	for _, anchor := range anchors {
		if err == nil && anchor.Seq > head.Seq {
			err = &Damage{Err: fmt.Errorf("the log ends at record %d, and record %d was anchored: its end was removed", head.Seq, anchor.Seq)}
		}
	}
	return head, torn, err
}
