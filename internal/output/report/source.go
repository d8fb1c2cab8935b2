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
	"github.com/sbxc/sbxc/lint"
)

// line returns a line of a source, counted from 1, with no credential masked.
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

// lead returns the text of a finding's line before its column, which counts grapheme clusters.
func lead(line string, column int) string {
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

// column returns a finding's column in the units that width counts.
func (r *Report) column(f lint.Finding, width func(rune) int) int {
	line, known := r.line(f.File, f.Line)
	if !known {
		return f.Column
	}
	column := 1
	for _, c := range lead(line, f.Column) {
		column += width(c)
	}
	return column
}

// quote returns a line near a finding for display. A line that holds a credential is
// not shown, since a value may be written in pieces that no mask would find; a very
// long one is cut to the part around the column.
func (r *Report) quote(file string, n, column int) (string, bool) {
	const reach = 100
	line, known := r.line(file, n)
	if !known {
		return "", false
	}
	if r.holdsCredential(file, n, line) {
		return "(not shown: the line holds a credential)", true
	}
	if before := lead(line, column); len(line) > 2*reach && len(before) > reach {
		line = "…" + strings.ToValidUTF8(line[len(before)-reach/2:], "")
	}
	return strings.ReplaceAll(shorten(line, 2*reach), "\t", "  "), true
}

func (r *Report) holdsCredential(file string, n int, line string) bool {
	if r.secretive == nil {
		r.secretive = []*lint.Result{}
		for i := range r.Results {
			if slices.ContainsFunc(r.Results[i].Findings, isInlineSecret) {
				r.secretive = append(r.secretive, &r.Results[i])
			}
		}
	}
	return slices.ContainsFunc(r.secretive, func(result *lint.Result) bool {
		return result.Conceal(line) != line ||
			slices.ContainsFunc(result.Findings, func(f lint.Finding) bool { return isInlineSecret(f) && f.File == file && f.Line == n })
	})
}

func isInlineSecret(f lint.Finding) bool { return f.Rule == "inline-secret" }

// inRepository names a file from the root of the repository, as code hosts want it.
// One that lies outside keeps its absolute path.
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

// repositoryOf returns the root of the repository that holds a directory, or else the directory.
func repositoryOf(directory string) string {
	for dir := directory; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return directory
}

// sentence is a finding in full, for the formats that have one field for it.
func sentence(f lint.Finding) string {
	text := "Policy " + strconv.Quote(f.Policy) + ": " + plain.Line(f.Message) + "."
	if f.Witness != "" {
		text += "\nWitness: " + plain.Line(f.Witness)
	}
	text += "\nFix: " + plain.Line(f.Fix)
	if f.Waiver != "" {
		text += "\n" + plain.Lines(f.Waiver)
	}
	return text
}
