package hcleval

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

// Diagnostic is the underlying type of lang.Diagnostic, which describes the fields.
type Diagnostic = struct {
	policy.Position
	Path    string
	Message string
	Source  string
}

// Errorf reports an error.
func (ev *Evaluator) Errorf(at policy.Position, format string, args ...any) {
	if ev.reported++; len(ev.diagnostics) > maxDiagnostics {
		return
	}
	d := Diagnostic{Position: at, Message: fmt.Sprintf(format, args...)}
	if runes := []rune(d.Message); len(runes) > 800 {
		d.Message = string(runes[:400]) + " … " + string(runes[len(runes)-400:])
	}
	if !slices.Contains(ev.diagnostics, d) {
		ev.diagnostics = append(ev.diagnostics, d)
	}
}

// ErrorCount returns the number of errors so far, including repeats.
func (ev *Evaluator) ErrorCount() int { return ev.reported }

// TooManyErrors reports whether it is no use looking for further errors.
func (ev *Evaluator) TooManyErrors() bool {
	return len(ev.diagnostics) > maxDiagnostics || ev.reported > 3*maxDiagnostics
}

// Report records HCL's diagnostics, and returns true if there are none.
func (ev *Evaluator) Report(diags hcl.Diagnostics, fallback hcl.Range) bool {
	for _, d := range diags {
		message := strings.ToLower(d.Summary[:1]) + d.Summary[1:]
		if d.Detail != "" {
			message += ". " + strings.Join(strings.Fields(d.Detail), " ")
		}
		if d.Summary == "Invalid escape sequence" && d.Subject != nil && !ev.TooManyErrors() {
			message += backslashHint(ev.Sources[d.Subject.Filename], d.Subject.Start.Byte)
		}
		ev.Errorf(Position(*cmp.Or(d.Subject, &fallback)), "%s", message)
	}
	return len(diags) == 0
}

// backslashHint corrects the string around an offset, as a path if it starts like one.
func backslashHint(text []byte, at int) string {
	at = min(at, len(text))
	start, length := bytes.LastIndexByte(text[:at], '"')+1, bytes.IndexAny(text[at:], "\"\n")
	if start == 0 || length < 0 {
		return ""
	}
	written := string(text[start : at+length])
	slashed := strings.NewReplacer(`\\`, "/", `\`, "/").Replace(written)
	if _, err := policy.ParsePath(slashed); err == nil && !strings.HasPrefix(written, `\`) {
		return fmt.Sprintf(` For a path, write "%s".`, slashed)
	}
	doubled := strings.NewReplacer(`\\`, `\\`, `\`, `\\`).Replace(written)
	return fmt.Sprintf(` A path has forward slashes, and starts with ./, ~/ or /. In other text, write "%s".`, doubled)
}

// Position returns the start of a range.
func Position(r hcl.Range) policy.Position {
	return policy.Position{File: r.Filename, Line: r.Start.Line, Column: r.Start.Column}
}

// Origin returns the start of a range.
func Origin(r hcl.Range) policy.Origin { return policy.Origin{Position: Position(r)} }

// Err returns the errors in source order, or nil if there are none. Call it as
// Err[lang.Diagnostics]. path is that of the first file, and the others are relative to it.
func Err[S interface {
	~[]D
	error
}, D ~Diagnostic](ev *Evaluator, path string) error {
	if len(ev.diagnostics) == 0 {
		return nil
	}
	var list S
	for _, d := range ev.sorted(path) {
		list = append(list, D(d))
	}
	return list
}

// sorted sorts the diagnostics, and fills in the path and source line of each.
func (ev *Evaluator) sorted(path string) []Diagnostic {
	ds := slices.Clone(ev.diagnostics)
	tooManyErrors := len(ds) > maxDiagnostics
	ds = ds[:min(len(ds), maxDiagnostics)]
	slices.SortStableFunc(ds, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, a.Column-b.Column)
	})
	var rest []byte
	line := 0
	for i := range ds {
		d := &ds[i]
		if d.Path = path; d.File != filepath.Base(path) {
			d.Path = filepath.Join(filepath.Dir(path), d.File)
		}
		if i == 0 || d.File != ds[i-1].File {
			rest, line = ev.Sources[d.File], 1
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
		ds = append(ds, Diagnostic{Path: path, Message: fmt.Sprintf("only the first %d errors are shown", maxDiagnostics)})
	}
	return ds
}

// Hint returns the end of a message about an unknown word: the closest known word, or else
// the list of choices.
func Hint[S ~string](word string, known []S) string {
	switch best := Closest(word, known); {
	case best != "":
		return fmt.Sprintf("; did you mean %q?", best)
	case len(known) > 0:
		return "; the choices are " + ShortList(known)
	}
	return ""
}

// Closest returns the known word that another is probably a misspelling of, or "".
func Closest[S ~string](word string, known []S) S {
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
	return best
}

// ShortList joins the first twenty words.
func ShortList[S ~string](words []S) string {
	var shown []string
	for _, word := range words[:min(len(words), 20)] {
		shown = append(shown, string(word))
	}
	if len(shown) < len(words) {
		shown = append(shown, "…")
	}
	return strings.Join(shown, ", ")
}
