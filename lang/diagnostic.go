package lang

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"

	"github.com/sbxc/sbxc/policy"
)

// Diagnostic is one error in a source file. Its text is not escaped for display.
type Diagnostic struct {
	policy.Position
	// Path is the file's path from the caller's working directory.
	Path    string
	Message string
	// Source is the line that the position is on.
	Source string
}

// Error returns PATH:LINE:COLUMN: MESSAGE.
func (d Diagnostic) Error() string {
	if d.Line == 0 {
		return d.Path + ": " + d.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", d.Path, d.Line, d.Column, d.Message)
}

// Diagnostics lists the errors of a file in source order.
type Diagnostics []Diagnostic

// Error returns one line for each diagnostic.
func (ds Diagnostics) Error() string {
	lines := make([]string, len(ds))
	for i, d := range ds {
		lines[i] = d.Error()
	}
	return strings.Join(lines, "\n")
}

func (l *loader) errorf(at policy.Position, format string, args ...any) {
	if len(l.diagnostics) > maxDiagnostics {
		return
	}
	d := Diagnostic{Position: at, Message: fmt.Sprintf(format, args...)}
	if runes := []rune(d.Message); len(runes) > 800 {
		d.Message = string(runes[:400]) + " … " + string(runes[len(runes)-400:])
	}
	if !slices.Contains(l.diagnostics, d) {
		l.diagnostics = append(l.diagnostics, d)
	}
}

// tooManyErrors reports whether further errors would be dropped.
func (l *loader) tooManyErrors() bool { return len(l.diagnostics) > maxDiagnostics }

// report records HCL's diagnostics, and returns true if there are none.
func (l *loader) report(diags hcl.Diagnostics, fallback hcl.Range) bool {
	for _, d := range diags {
		message := strings.ToLower(d.Summary[:1]) + d.Summary[1:]
		if d.Detail != "" {
			message += ". " + strings.Join(strings.Fields(d.Detail), " ")
		}
		if d.Summary == "Invalid escape sequence" && d.Subject != nil && !l.tooManyErrors() {
			message += backslashHint(l.file.Sources[d.Subject.Filename], d.Subject.Start.Byte)
		}
		l.errorf(position(*cmp.Or(d.Subject, &fallback)), "%s", message)
	}
	return len(diags) == 0
}

// backslashHint suggests two corrections of the string around an offset: one for a path,
// and one for a literal backslash.
func backslashHint(text []byte, at int) string {
	at = min(at, len(text))
	start, length := bytes.LastIndexByte(text[:at], '"')+1, bytes.IndexAny(text[at:], "\"\n")
	if start == 0 || length < 0 {
		return ""
	}
	written := string(text[start : at+length])
	return fmt.Sprintf(` For a path write "%s"; for a backslash itself, "%s".`, strings.ReplaceAll(written, `\`, "/"), strings.ReplaceAll(written, `\`, `\\`))
}

func position(r hcl.Range) policy.Position {
	return policy.Position{File: r.Filename, Line: r.Start.Line, Column: r.Start.Column}
}

func origin(r hcl.Range) policy.Origin { return policy.Origin{Position: position(r)} }

// finish sorts the diagnostics, and fills in the path and source line of each.
func (ds Diagnostics) finish(f *File) Diagnostics {
	tooManyErrors := len(ds) > maxDiagnostics
	ds = ds[:min(len(ds), maxDiagnostics)]
	slices.SortStableFunc(ds, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	var rest []byte
	line := 0
	for i := range ds {
		d := &ds[i]
		if d.Path = f.Path; d.File != filepath.Base(f.Path) {
			d.Path = filepath.Join(filepath.Dir(f.Path), d.File)
		}
		if i == 0 || d.File != ds[i-1].File {
			rest, line = f.Sources[d.File], 1
		}
		for ; line < d.Line; line++ {
			_, rest, _ = bytes.Cut(rest, []byte("\n"))
		}
		if i > 0 && d.File == ds[i-1].File && d.Line == ds[i-1].Line {
			d.Source = ds[i-1].Source
		} else if text, _, _ := bytes.Cut(rest, []byte("\n")); d.Line > 0 {
			d.Source = strings.TrimSuffix(string(text), "\r")
		}
	}
	if tooManyErrors {
		ds = append(ds, Diagnostic{Path: f.Path, Message: fmt.Sprintf("only the first %d errors are shown", maxDiagnostics)})
	}
	return ds
}

// hint returns the end of a message about an unknown word: the closest known word, or else
// the list of choices.
func hint[S ~string](word string, known []S) string {
	best, least := S(""), 2+len(word)/4
	for _, candidate := range known[:min(len(known), 1000)] {
		if len(word) > 64 || len(candidate) > 64 {
			continue
		}
		if distance := levenshtein.Distance(strings.ToLower(word), strings.ToLower(string(candidate)), nil); distance < least ||
			best == "" && distance == 2 && len(word) > 2 {
			best, least = candidate, distance
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("; did you mean %q?", best)
	case len(known) > 0:
		return "; the choices are " + shortList(known)
	}
	return ""
}

func shortList[S ~string](words []S) string {
	var shown []string
	for _, word := range words[:min(len(words), 20)] {
		shown = append(shown, string(word))
	}
	if len(shown) < len(words) {
		shown = append(shown, "…")
	}
	return strings.Join(shown, ", ")
}
