package review

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/runner"
)

const (
	// largestShown bounds one file whose lines are compared, and totalShown all of them.
	largestShown = 4 << 20
	totalShown   = 64 << 20
)

// writeDiff shows the changes that can be applied. Every line of a file gets a mark in
// its first column and has its control characters escaped, so none can pass for ours.
func writeDiff(to io.Writer, changes []runner.Change, colour bool) {
	w := bufio.NewWriter(to)
	defer w.Flush() //nolint:errcheck // a message that cannot be printed has nowhere else to go
	line := func(style, text string) {
		if text = plain.Lines(text); colour && style != "" {
			text = "\x1b[" + style + "m" + text + "\x1b[0m"
		}
		fmt.Fprintln(w, text)
	}
	budget := int64(totalShown)
	for _, c := range changes {
		if c.Skipped != "" {
			continue
		}
		line("1", heading(c))
		before, errBefore := content(c.Before, budget)
		after, errAfter := content(c.After, budget)
		if err := errors.Join(errBefore, errAfter); err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			line("33", fmt.Sprintf("not shown (%s): %d bytes before, %d after", reason, size(c.Before), size(c.After)))
			continue
		}
		hunks := diff.Diff("", before, "", after)
		budget -= int64(len(hunks))
		if start := bytes.Index(hunks, []byte("\n@@")); start >= 0 {
			for text := range strings.Lines(string(hunks[start+1:])) {
				line(map[byte]string{'@': "36", '-': "31", '+': "32"}[text[0]], strings.TrimSuffix(text, "\n"))
			}
		}
	}
}

func size(v *runner.FileVersion) int64 {
	if v == nil {
		return 0
	}
	return v.Size
}

// heading names a change, and what its lines cannot show.
func heading(c runner.Change) string {
	text := fmt.Sprintf("%s %s", c.Kind, plain.Line(string(c.Path)))
	switch before, after := c.Before, c.After; {
	case after == nil:
	case after.Mode&fs.ModeSymlink != 0:
		text += " (a link)"
	case before != nil && before.Mode&fs.ModeSymlink != 0:
		text += fmt.Sprintf(" (a link, now a file of mode %o)", after.Mode.Perm())
	case before != nil && before.Mode != after.Mode:
		text += fmt.Sprintf(" (mode %o, now %o)", before.Mode.Perm(), after.Mode.Perm())
	case before == nil && (after.Mode&0o002 != 0 || after.Mode.IsRegular() && after.Mode&0o111 != 0):
		text += fmt.Sprintf(" (mode %o)", after.Mode.Perm())
	}
	return text
}

// content returns a file's text, or a link's target. The error says why it is not shown.
func content(v *runner.FileVersion, budget int64) ([]byte, error) {
	switch {
	case v == nil:
		return nil, nil
	case v.Mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(v.File)
		return []byte("-> " + plain.Line(target) + "\n"), err
	case !v.Mode.IsRegular():
		return nil, nil
	case v.Size > largestShown:
		return nil, errors.New("large")
	case v.Size > budget:
		return nil, errors.New("the diff is too long")
	}
	file, err := os.OpenFile(v.File, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largestShown))
	// A stray NUL must not hide a script from its reviewer.
	if bytes.Count(text, []byte{0})*20 > len(text) || bytes.IndexByte(text, 0) >= 0 && len(bytes.ToValidUTF8(text, nil)) < len(text)*9/10 {
		return nil, errors.New("binary")
	}
	return text, err
}
