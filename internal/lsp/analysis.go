package lsp

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// analysis is what sbxc lint reports for a document.
type analysis struct {
	*document
	*gate.Outcome
}

func isPolicy(path string) bool { return strings.HasSuffix(path, lang.Extension) }

// request returns the settings for a document. The configuration is the nearest to its file.
func (s *server) request(d *document) gate.Request {
	request := s.Lint
	request.Partial, request.Warnings = true, io.Discard
	if dir := filepath.Dir(d.path); isDir(dir) {
		request.Dir = dir
	}
	return request
}

func (s *server) analyse(d *document) *analysis {
	request := s.request(d)
	request.Paths, request.Source = []string{d.path}, s.overlay(d)
	outcome, err := gate.Run(request)
	if err != nil {
		outcome = &gate.Outcome{Errors: []gate.LoadError{{File: d.path, Line: 1, Column: 1, Message: err.Error()}}}
	}
	return &analysis{d, outcome}
}

// lastLoaded returns the latest analysis in which the file loaded, or nil. Its text may differ from the document's.
func (s *server) lastLoaded(current *analysis) *analysis {
	s.mu.Lock()
	known := s.loaded[current.uri]
	s.mu.Unlock()
	if len(current.Variants) > 0 {
		known = current
	} else if known == nil {
		known = s.salvage(current)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[current.uri] != nil {
		s.loaded[current.uri] = known
	}
	return known
}

// salvage is for a file that has never loaded. It empties the lines that have errors, or closes a block, until it does.
func (s *server) salvage(a *analysis) *analysis {
	const attempts = 4
	lines := splitLines(a.text)
	for range attempts {
		i := slices.IndexFunc(a.Errors, func(e gate.LoadError) bool { return e.File == a.path })
		if i < 0 {
			return nil
		}
		if n := min(a.Errors[i].Line, len(lines)) - 1; len(a.cursor(len(a.text)).blocks) > 0 && opensBlock(lines[n]) {
			lines = append(lines, []byte("\n}\n"))
		} else {
			lines[n] = []byte("\n")
		}
		if a = s.analyse(newDocument(a.uri, a.version, string(slices.Concat(lines...)), a.encoding)); len(a.Variants) > 0 {
			return a
		}
	}
	return nil
}

func opensBlock(line []byte) bool { return strings.HasSuffix(strings.TrimSpace(string(line)), "{") }

// policyAt returns the policy whose block surrounds a cursor, with the first set of values, or nil.
func (a *analysis) policyAt(c *cursor) *policy.Policy {
	for _, variant := range a.Variants {
		if len(c.blocks) > 0 && (c.blocks[0].kind != "policy" || c.blocks[0].label == variant.Name) {
			return variant.Policy
		}
	}
	return nil
}

// isAt reports whether a position of a policy is an offset in this file.
func (a *analysis) isAt(p policy.Position, offset int) bool {
	return p.File == filepath.Base(a.path) && p.Line > 0 && p.Line <= len(a.lines) && a.lines[p.Line-1] <= offset &&
		offset <= a.lines[p.Line-1]+len(a.line(p.Line-1)) && a.locate(p.Line, p.Column) == offset
}

// isUnsetVariable reports whether an error is that of a variable without a default, which a child or --var may well set.
func isUnsetVariable(file *textedit.File, problem gate.LoadError) bool {
	if file == nil {
		return false
	}
	part, ok := file.At(problem.Line, problem.Column)
	return ok && part.Attribute == nil && part.Block().Type == "variable" && part.Block().Body.Attributes["default"] == nil
}
