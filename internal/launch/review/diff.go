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
	// maxFileSize limits each file whose lines are compared, and maxDiffSize the whole diff.
	maxFileSize = 4 << 20
	maxDiffSize = 64 << 20
)

// The parameters of the terminal's SGR escape sequence.
const (
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// WriteDiff prints the changes that can be applied. Every line of a file gets a marker in its
// first column and has its control characters escaped, so that it cannot be mistaken for
// sbxc's own output.
func WriteDiff(to io.Writer, changes []runner.Change, colour bool) {
	w := bufio.NewWriter(to)
	defer w.Flush() //nolint:errcheck // a message that cannot be printed has nowhere else to go
	line := func(style, text string) {
		if text = plain.Lines(text); colour && style != "" {
			text = "\x1b[" + style + "m" + text + "\x1b[0m"
		}
		fmt.Fprintln(w, text)
	}
	budget := int64(maxDiffSize)
	changes, internals := splitGit(changes)
	for _, c := range changes {
		if c.Skipped != "" {
			continue
		}
		line(bold, heading(c))
		before, errBefore := content(c.Before, budget)
		after, errAfter := content(c.After, budget)
		if err := errors.Join(errBefore, errAfter); err != nil {
			reason, _, _ := strings.Cut(err.Error(), "\n")
			line(yellow, fmt.Sprintf("not shown (%s): %d bytes before, %d after", reason, size(c.Before), size(c.After)))
			continue
		}
		hunks := diff.Diff("", before, "", after)
		budget -= int64(len(hunks))
		if start := bytes.Index(hunks, []byte("\n@@")); start >= 0 {
			for text := range strings.Lines(string(hunks[start+1:])) {
				line(styleOf(text[0]), strings.TrimSuffix(text, "\n"))
			}
		}
	}
	for _, g := range internals {
		if g.skipped == "" {
			line(bold, "modified "+plain.Line(g.String()))
		}
	}
}

// styleOf returns the style for a line of a unified diff, given its first character.
func styleOf(marker byte) string {
	switch marker {
	case '@':
		return cyan
	case '-':
		return red
	case '+':
		return green
	}
	return ""
}

func size(v *runner.FileVersion) int64 {
	if v == nil {
		return 0
	}
	return v.Size
}

// heading names a change, and adds what a diff of its lines cannot show: the file type and the
// mode.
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
	case v.Size > maxFileSize:
		return nil, errors.New("large")
	case v.Size > budget:
		return nil, errors.New("the diff is too long")
	}
	file, err := os.OpenFile(v.File, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize))
	// One NUL byte is not enough to count as binary, or a workload could hide a script from
	// the reviewer.
	if bytes.Count(text, []byte{0})*20 > len(text) || bytes.IndexByte(text, 0) >= 0 && len(bytes.ToValidUTF8(text, nil)) < len(text)*9/10 {
		return nil, errors.New("binary")
	}
	return text, err
}
