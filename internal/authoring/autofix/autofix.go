// Package autofix turns lint's findings into edits. It proposes an edit, checks the edited text as sbxc lint would, and
// keeps the edit only if no policy gains any access.
package autofix

import (
	"io"
	"maps"
	"slices"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
)

// Fix is an edit of one file.
type Fix struct {
	Finding gate.Finding
	// Title describes the edit, in the imperative.
	Title string
	// Automatic means that the edit is the finding's own advice, and needs no choice by the author.
	Automatic bool

	edits []textedit.Edit
	// redundant means that the edit removes something which has no effect.
	redundant bool
}

// Editor fixes one policy file.
type Editor struct {
	// request names the file, and the others that its edits can affect.
	request gate.Request
	path    string
	overlay sbxfile.Overlay
	file    *textedit.File
	outcome *gate.Outcome
	// only names the policies to fix, or is nil for all.
	only []string
}

// Open checks a file, with the other paths and the settings of a request. It returns nil if the file does not load.
func Open(request gate.Request, path string, overlay sbxfile.Overlay) *Editor {
	request.Paths, request.Base, request.Partial, request.Warnings = append([]string{path}, request.Paths...), "", true, io.Discard
	text, err := overlay.ReadFile(sbxfile.RealPath(path))
	if err != nil {
		return nil
	}
	e := (&Editor{request: request, path: path, overlay: overlay}).with(text)
	if e == nil || !slices.ContainsFunc(e.outcome.Results, e.isOwn) {
		return nil
	}
	return e
}

// with returns the editor for another text of the file, or nil if that cannot be checked.
func (e *Editor) with(text []byte) *Editor {
	next := &Editor{request: e.request, path: e.path, only: e.only, overlay: sbxfile.Overlay{}, file: textedit.Parse(text)}
	if next.file == nil {
		return nil
	}
	maps.Copy(next.overlay, e.overlay)
	next.overlay[sbxfile.RealPath(e.path)] = text
	next.request.Source = next.overlay
	var err error
	if next.outcome, err = gate.Run(next.request); err != nil {
		return nil
	}
	return next
}

func (e *Editor) isOwn(result gate.Result) bool {
	return result.File == gate.DisplayPath(e.path) && (e.only == nil || slices.Contains(e.only, result.Name))
}

// Text returns the file as it is now, as UTF-8 with LF line endings.
func (e *Editor) Text() []byte { return e.file.Text }

// Proposals lists the edits that might fix the file's findings. None has been checked.
func (e *Editor) Proposals() []Fix {
	var fixes []Fix
	for _, result := range e.outcome.Results {
		for _, finding := range result.Findings {
			if block := e.file.Policy(result.Name); block != nil && e.isOwn(result) && !finding.Waived {
				fixes = append(fixes, proposer{e, block, finding}.propose()...)
			}
		}
	}
	return slices.DeleteFunc(fixes, func(fix Fix) bool { return fix.edits == nil })
}

// Try returns the editor for the text after the fixes, or nil if they do not pass the checks.
func (e *Editor) Try(fixes ...Fix) *Editor {
	var edits []textedit.Edit
	for _, fix := range fixes {
		edits = append(edits, fix.edits...)
	}
	if next := e.with(e.file.Apply(edits)); next != nil && accepts(e.outcome, next.outcome, fixes) {
		return next
	}
	return nil
}

// FixAll applies automatic fixes until none is left. It returns the last editor, and the fixes in their order.
func (e *Editor) FixAll() (*Editor, []Fix) {
	type identity struct{ policy, rule, match, title string }
	identify := func(fix Fix) identity {
		return identity{fix.Finding.Policy, fix.Finding.Rule, fix.Finding.Match, fix.Title}
	}
	refused := map[identity]bool{}
	// Removals are tried together, and halved on a refusal, so that a file with many needs few checks.
	var tryMany func(fixes []Fix) (*Editor, []Fix)
	tryMany = func(fixes []Fix) (*Editor, []Fix) {
		if next := e.Try(fixes...); next != nil {
			return next, fixes
		} else if len(fixes) == 1 {
			refused[identify(fixes[0])] = true
			return nil, nil
		} else if next, made := tryMany(fixes[:len(fixes)/2]); next != nil {
			return next, made
		}
		return tryMany(fixes[len(fixes)/2:])
	}
	var applied []Fix
	for retried := 0; ; {
		fixes := slices.DeleteFunc(e.Proposals(), func(fix Fix) bool { return !fix.Automatic || refused[identify(fix)] })
		if len(fixes) == 0 && retried == len(applied) {
			return e, applied
		} else if len(fixes) == 0 {
			// A later fix may have removed the reason for a refusal.
			retried = len(applied)
			clear(refused)
			continue
		}
		if fixes[0].redundant {
			fixes = distinctRemovals(fixes)
		} else {
			fixes = fixes[:1]
		}
		if next, made := tryMany(fixes); next != nil {
			e, applied = next, append(applied, made...)
		}
	}
}

func distinctRemovals(fixes []Fix) []Fix {
	seen := map[int]bool{}
	return slices.DeleteFunc(fixes, func(fix Fix) bool {
		start := fix.edits[0].Start
		drop := !fix.redundant || seen[start]
		seen[start] = true
		return drop
	})
}
