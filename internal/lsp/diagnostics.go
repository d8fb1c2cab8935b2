package lsp

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// publish sends the diagnostics of each stale document. Changes that arrive during a check cost only one more.
func (s *server) publish(ctx context.Context) {
	for {
		name, d := s.nextStale()
		if name == "" {
			select {
			case <-s.wake:
				continue
			case <-ctx.Done():
				return
			}
		}
		params := protocol.PublishDiagnosticsParams{URI: name, Diagnostics: []protocol.Diagnostic{}}
		if d != nil {
			params.Version, params.Diagnostics = protocol.NewOptional(d.version), s.diagnose(d)
		}
		if encoded, err := protocol.Marshal(&params); err == nil && s.document(name) == d {
			// A failed write ends the connection.
			_ = s.conn.Notify(ctx, protocol.MethodTextDocumentPublishDiagnostics, jsonrpc2.RawMessage(encoded))
		}
	}
}

func (s *server) nextStale() (name uri.URI, d *document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stale) > 0 {
		name, s.stale = s.stale[0], s.stale[1:]
	}
	return name, s.open[name]
}

// diagnose returns the errors and the findings. While a file does not load, the findings on its unchanged lines remain.
func (s *server) diagnose(d *document) []protocol.Diagnostic {
	a := s.analyse(d)
	all := append([]protocol.Diagnostic{}, a.errors()...)
	loaded := s.lastLoaded(a)
	if loaded == nil {
		return all
	}
	older, newer := splitLines(loaded.text), splitLines(d.text)
	leading, trailing := commonLines(older, newer)
	for _, result := range loaded.Results {
		for _, finding := range result.Findings {
			diagnostic := loaded.diagnostic(finding)
			switch line := int(diagnostic.Range.Start.Line); {
			case finding.Waived:
				continue
			case line < leading:
			case line >= len(older)-trailing:
				diagnostic.Range.Start.Line = uint32(line + len(newer) - len(older))
				diagnostic.Range.End.Line = diagnostic.Range.Start.Line
			case line >= len(newer) || string(older[line]) != string(newer[line]):
				continue
			}
			all = append(all, diagnostic)
		}
	}
	return all
}

func (a *analysis) errors() (all []protocol.Diagnostic) {
	parsed := sync.OnceValue(func() *textedit.File { return textedit.Parse(a.text) })
	for _, problem := range a.Errors {
		diagnostic := protocol.Diagnostic{Severity: protocol.DiagnosticSeverityError, Source: protocol.NewOptional("sbxc"), Message: protocol.String(problem.Message)}
		if problem.File != a.path {
			diagnostic.Range = a.wordAt(a.mention(problem.File))
			diagnostic.Message = protocol.String(fmt.Sprintf("%s:%d: %s", filepath.Base(problem.File), problem.Line, problem.Message))
			diagnostic.RelatedInformation = a.related(problem.File, problem.Line, problem.Column, "the error")
		} else if diagnostic.Range = a.wordAt(a.locate(problem.Line, problem.Column)); isUnsetVariable(parsed(), problem) {
			diagnostic.Severity = protocol.DiagnosticSeverityInformation
		}
		all = append(all, diagnostic)
	}
	return all
}

// mention returns the offset of the string that names a file, or else of the first extends, or zero.
func (d *document) mention(file string) (offset int) {
	tokens := d.tokens()
	for i, token := range tokens {
		if text := string(token.Bytes); i > 0 && strings.Contains(text, "/"+filepath.Base(file)) && string(tokens[i-1].Bytes) == `"` {
			return tokens[i-1].Range.Start.Byte
		} else if text == "extends" {
			offset = cmp.Or(offset, token.Range.Start.Byte)
		}
	}
	return offset
}

func (a *analysis) diagnostic(f gate.Finding) protocol.Diagnostic {
	message := f.Message + "\n" + f.Fix
	if len(f.Environments) > 0 {
		message = "in " + strings.Join(f.Environments, ", ") + ": " + message
	}
	diagnostic := protocol.Diagnostic{
		Severity: protocol.DiagnosticSeverityWarning, Code: protocol.String(f.Rule), Source: protocol.NewOptional("sbxc"),
		Message: protocol.String(f.Severity.String() + ": " + message), Range: a.wordAt(a.findingOffset(f)),
	}
	if a.Fails(f) {
		diagnostic.Severity = protocol.DiagnosticSeverityError
	} else if f.Severity == lint.Low {
		diagnostic.Severity = protocol.DiagnosticSeverityInformation
	}
	if f.File != a.path {
		diagnostic.RelatedInformation = a.related(f.File, f.Line, f.Column, "the entry")
	}
	return diagnostic
}

// findingOffset places a finding in a parent's file at the entry of extends that leads there.
func (a *analysis) findingOffset(f gate.Finding) int {
	if f.File == a.path {
		return a.locate(f.Line, f.Column)
	}
	for _, variant := range a.Variants {
		if variant.Name != f.Policy {
			continue
		}
		at := policy.Position{File: f.File}
		// Each parent comes before its children, so one pass follows the chain down to this file.
		for _, parent := range variant.Policy.Parents {
			if at.File != a.path && a.pathOf(parent.Declared) == at.File {
				at = policy.Position{File: a.pathOf(parent.Via), Line: parent.Via.Line, Column: parent.Via.Column}
			}
		}
		if at.File != a.path {
			at = variant.Policy.Origin.Position
		}
		return a.locate(at.Line, at.Column)
	}
	return 0
}

func (d *document) pathOf(p policy.Position) string {
	return filepath.Join(filepath.Dir(d.path), p.File)
}

func (a *analysis) related(file string, line, column int, message string) []protocol.DiagnosticRelatedInformation {
	text, known := a.Sources[file]
	if !known {
		text, _ = sbxfile.ReadSettings(file)
	}
	other := newDocument(uri.File(sbxfile.RealPath(file)), 0, string(text), a.encoding)
	location := protocol.Location{URI: other.uri, Range: other.wordAt(other.locate(line, column))}
	return []protocol.DiagnosticRelatedInformation{{Location: location, Message: message}}
}
