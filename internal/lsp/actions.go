package lsp

import (
	"fmt"
	"slices"
	"strings"

	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/authoring/autofix"
	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/internal/check/gate"
)

// maxChecked bounds the edits that one request checks, since each costs a run of lint.
const maxChecked = 20

func (s *server) codeActions(p *protocol.CodeActionParams) any {
	actions := []protocol.CodeAction{}
	d := s.document(p.TextDocument.URI)
	if d == nil {
		return actions
	}
	wants := func(kind protocol.CodeActionKind) bool {
		return slices.ContainsFunc(p.Context.Only, func(only protocol.CodeActionKind) bool { return strings.HasPrefix(string(kind)+".", string(only)+".") })
	}
	a := s.analyse(d)
	selected := func(diagnostic protocol.Diagnostic) bool {
		return p.Range.Start.Line <= diagnostic.Range.Start.Line && diagnostic.Range.Start.Line <= p.Range.End.Line
	}
	if len(p.Context.Only) == 0 || wants(protocol.CodeActionKindQuickFix) {
		actions = slices.Concat(actions, s.repairs(a, selected), s.fixes(a, selected), a.waivers(selected))
	}
	// Editors ask at every move of the cursor, so the whole file is fixed only on request, or next to a fix.
	isPreferred := func(action protocol.CodeAction) bool { return action.IsPreferred != nil }
	if wants(protocol.CodeActionKindSourceFixAll) || len(p.Context.Only) == 0 && slices.ContainsFunc(actions, isPreferred) {
		if editor := autofix.Open(s.request(d), d.path, s.overlay(d)); editor != nil {
			if editor, made := editor.FixAll(); len(made) > 0 {
				action := d.action("Apply every fix that only narrows the policy", editor.Text())
				action.Kind = new(protocol.CodeActionKindSourceFixAll)
				actions = append(actions, action)
			}
		}
	}
	return actions
}

func (d *document) action(title string, text []byte, fixes ...protocol.Diagnostic) protocol.CodeAction {
	return protocol.CodeAction{
		Title: title, Kind: new(protocol.CodeActionKindQuickFix), Diagnostics: fixes,
		Edit: &protocol.WorkspaceEdit{Changes: map[uri.URI][]protocol.TextEdit{d.uri: d.editsTo(text)}},
	}
}

// fixes returns the edits for findings. None lets the policy gain any access.
func (s *server) fixes(a *analysis, selected func(protocol.Diagnostic) bool) (actions []protocol.CodeAction) {
	if len(a.selectedFindings(selected)) == 0 {
		return nil
	}
	editor := autofix.Open(s.request(a.document), a.path, s.overlay(a.document))
	if editor == nil {
		return nil
	}
	tried := map[string]bool{}
	for _, fix := range editor.Proposals() {
		diagnostic := a.diagnostic(fix.Finding)
		if !selected(diagnostic) || tried[fix.Title] || len(tried) == maxChecked {
			continue
		}
		tried[fix.Title] = true
		if fixed := editor.Try(fix); fixed != nil {
			action := a.action(fix.Title, fixed.Text(), diagnostic)
			if fix.Automatic {
				action.IsPreferred = new(true)
			}
			actions = append(actions, action)
		}
	}
	return actions
}

func (a *analysis) selectedFindings(selected func(protocol.Diagnostic) bool) (findings []gate.Finding) {
	for _, result := range a.Results {
		for _, finding := range result.Findings {
			if !finding.Waived && len(findings) < maxChecked && selected(a.diagnostic(finding)) {
				findings = append(findings, finding)
			}
		}
	}
	return findings
}

// waivers returns the edits that add a waiver, which applies once its reason is filled in.
func (a *analysis) waivers(selected func(protocol.Diagnostic) bool) (actions []protocol.CodeAction) {
	for _, finding := range a.selectedFindings(selected) {
		file := textedit.Parse(a.text)
		if block := file.Policy(finding.Policy); block != nil && finding.Rule != "stale-waiver" && finding.Rule != "boundary-exceeded" {
			text := file.Apply(file.AddBlock(block, waiving.Block(finding.Rule, finding.Match)))
			actions = append(actions, a.action(fmt.Sprintf("Waive %s for %s", finding.Rule, finding.Match), text, a.diagnostic(finding)))
		}
	}
	return actions
}

// repairs returns the edits for errors: a misspelt word, and a capability that is missing. Each is checked to remove its error.
func (s *server) repairs(a *analysis, selected func(protocol.Diagnostic) bool) (actions []protocol.CodeAction) {
	for i, diagnostic := range a.errors() {
		problem := a.Errors[i]
		if !selected(diagnostic) || problem.File != a.path || len(actions) >= maxChecked {
			continue
		}
		try := func(title string, text []byte) {
			remains := func(e gate.LoadError) bool { return e.Message == problem.Message }
			if after := s.analyse(newDocument(a.uri, a.version, string(text), a.encoding)); !slices.ContainsFunc(after.Errors, remains) {
				actions = append(actions, a.action(title, text, diagnostic))
			}
		}
		start := a.locate(problem.Line, problem.Column)
		c := a.cursor(max(start, a.offset(diagnostic.Range.End)-1))
		var labels []string
		for _, each := range c.choices() {
			labels = append(labels, each.label)
		}
		if meant := hcleval.Closest(c.word, labels); meant != "" && meant != c.word {
			try(fmt.Sprintf("Change to %q", meant), slices.Concat(a.text[:c.start], []byte(meant), a.text[c.end:]))
		}
		file := textedit.Parse(a.text)
		if file == nil || len(c.blocks) == 0 || file.Policy(c.blocks[0].label) == nil {
			continue
		}
		block := file.Policy(c.blocks[0].label)
		// A list in this policy would replace the one that it inherits.
		if block.Body.Attributes["capabilities"] == nil && slices.ContainsFunc(textedit.Entries(block.Body.Attributes["extends"]), isNotPreset) {
			continue
		}
		for _, capability := range langschema.File.Block("policy").Attribute("capabilities").Words {
			quoted := hclquote.Quote(capability.Text)
			if strings.Contains(problem.Message, quoted) && c.list() != "policy.capabilities" {
				try("Add "+quoted+" to capabilities", file.Apply(file.Append(block, "", "capabilities", quoted)))
			}
		}
	}
	return actions
}

func isNotPreset(entry hclsyntax.Expression) bool {
	text, _ := textedit.Literal(entry)
	return !strings.HasPrefix(text, "std/")
}
