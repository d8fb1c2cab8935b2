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

// Open returns a reader for the log's current contents. Records that are appended later are not read.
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

// Damage is corruption in a log, as opposed to a failure to read it.
type Damage struct {
	// Line is zero if the problem is not in one line.
	Line int
	Err  error
}

func (d *Damage) Error() string {
	if d.Line == 0 {
		return d.Err.Error()
	}
	return fmt.Sprintf("line %d %v", d.Line, d.Err)
}

// eachLine visits the lines of a log, without their newlines, and reports whether it
// skipped a partly written one at the end.
func eachLine(r io.Reader, visit func(number int, line []byte) error) (torn bool, err error) {
	reader := bufio.NewReaderSize(r, maxLineSize)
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
// log must contain each anchor, which is a head that was saved earlier. Corruption is reported as a [*Damage].
func Verify(r io.Reader, anchors ...Link) (head Link, torn bool, err error) {
	torn, err = eachLine(r, func(number int, line []byte) error {
		prev, own, err := parseLine(line)
		switch {
		case err != nil:
		case prev.Seq != head.Seq:
			err = fmt.Errorf("has record %d where %d was expected: records were removed, added or reordered", own.Seq, head.Seq+1)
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
