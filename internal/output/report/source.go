package report

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apparentlymart/go-textseg/v15/textseg"

	"github.com/sbxc/sbxc/internal/base/plain"
)

// line returns line n of a source file, counted from 1. It does not redact credentials.
func (r *Report) line(file string, n int) (string, bool) {
	if r.lines == nil {
		r.lines = map[string][]string{}
	}
	if _, split := r.lines[file]; !split && r.Sources[file] != nil {
		r.lines[file] = strings.Split(strings.TrimSuffix(string(r.Sources[file]), "\n"), "\n")
	}
	if n < 1 || n > len(r.lines[file]) {
		return "", false
	}
	return strings.TrimSuffix(r.lines[file][n-1], "\r"), true
}

// beforeColumn returns the part of a line before a column. Columns count grapheme clusters.
func beforeColumn(line string, column int) string {
	at := 0
	for ; column > 1 && at < len(line); column-- {
		if line[at] < utf8.RuneSelf && (at+1 == len(line) || line[at+1] < utf8.RuneSelf) {
			at++
			continue
		}
		n, _, _ := textseg.ScanGraphemeClusters([]byte(line[at:min(len(line), at+256)]), true)
		at += max(n, 1)
	}
	return line[:at]
}

// column converts a column in line n to another unit. width returns the number of units in a rune.
func (r *Report) column(file string, n, graphemes int, width func(rune) int) int {
	line, known := r.line(file, n)
	if !known {
		return graphemes
	}
	column := 1
	for _, c := range beforeColumn(line, graphemes) {
		column += width(c)
	}
	return column
}

// quote returns a source line for display. It withholds a line that contains a credential, because
// the value may be written in pieces that redaction would miss. It cuts a very long line to the
// part around the column.
func (r *Report) quote(file string, n, column int) (string, bool) {
	const halfWidth = 100
	line, known := r.line(file, n)
	if !known {
		return "", false
	}
	if r.hasCredential(file, n, line) {
		return "(not shown: the line contains a credential)", true
	}
	if before := beforeColumn(line, column); len(line) > 2*halfWidth && len(before) > halfWidth {
		line = "…" + strings.ToValidUTF8(line[len(before)-halfWidth/2:], "")
	}
	return strings.ReplaceAll(shorten(line, 2*halfWidth), "\t", "  "), true
}

type sourceLine struct {
	file string
	n    int
}

// hasCredential does not rely on the findings alone, because a configuration can turn their rule off.
func (r *Report) hasCredential(file string, n int, line string) bool {
	if r.withheld == nil {
		r.withheld = map[sourceLine]bool{}
		for _, f := range r.findings {
			if f.Rule == "inline-secret" {
				r.withheld[sourceLine{f.File, f.Line}] = true
			}
		}
	}
	at := sourceLine{file, n}
	if _, known := r.withheld[at]; !known {
		r.withheld[at] = slices.ContainsFunc(r.subjects, func(s *subject) bool { return s.Conceal(line) != line })
	}
	return r.withheld[at]
}

// inRepository returns a file's path relative to the root of the repository, as code hosts expect.
// For a file outside the repository, it returns the absolute path.
func (r *Report) inRepository(file string) string {
	if !filepath.IsAbs(file) {
		file = filepath.Join(r.Dir, file)
	}
	if r.root == "" {
		r.root = repositoryOf(r.Dir)
	}
	if rel, err := filepath.Rel(r.root, file); err == nil && filepath.IsLocal(rel) {
		file = rel
	}
	return filepath.ToSlash(file)
}

// repositoryOf returns the root of the repository that contains the directory start, or start if
// there is none.
func repositoryOf(start string) string {
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return start
}

// fullMessage returns the whole text of a finding, for the formats that have only one field for it.
func fullMessage(f finding, message string, gains []string) string {
	text := plain.Line(strings.TrimSuffix(message, ".")) + "."
	if f.Policy != "" {
		text = "Policy " + strconv.Quote(f.Policy) + ": " + text
	}
	if len(f.Environments) > 0 {
		text += "\nOnly in: " + plain.Line(strings.Join(f.Environments, ", "))
	}
	var b strings.Builder
	for _, gain := range gains {
		b.WriteString("\n- " + plain.Line(gain))
	}
	text += b.String()
	if f.Witness != "" {
		text += "\nWitness: " + plain.Line(f.Witness)
	}
	if f.Fix != "" {
		text += "\nFix: " + plain.Line(f.Fix)
	}
	if f.Waiver != "" {
		text += "\n" + plain.Lines(f.Waiver)
	}
	return text
}
