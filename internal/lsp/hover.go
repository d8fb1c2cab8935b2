package lsp

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.lsp.dev/protocol"

	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
)

func markdown(text string) *protocol.MarkupContent {
	return &protocol.MarkupContent{Kind: protocol.MarkupKindMarkdown, Value: text}
}

var link = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[([^\[\]]+)\]\([^)]+\)`) })

// withoutLinks keeps the text of the manual's links, whose targets mean nothing in an editor.
func withoutLinks(text string) string { return link().ReplaceAllString(text, "$1") }

func describeAttribute(a *langschema.Attribute) string {
	text := fmt.Sprintf("`%s`: %s.", a.Name, withoutLinks(a.Doc))
	if a.Required {
		text += " Required."
	} else if a.Default != "" {
		text += " Default: " + a.Default + "."
	}
	return text + fmt.Sprintf("\n\n```hcl\n%s = %s\n```", a.Name, a.Example)
}

func describeBlock(b *langschema.Block) string {
	return "`" + b.Heading() + "`\n\n" + withoutLinks(b.Doc)
}

// verbatim shows lines that quote a policy, so that none of their text is taken for Markdown.
func verbatim(lines []string) string {
	for i := range lines {
		lines[i] = plain.Line(lines[i])
	}
	text, fence := strings.Join(lines, "\n"), "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + "text\n" + text + "\n" + fence
}

func (s *server) hover(c *cursor) *protocol.Hover {
	c = c.pastQuote()
	if c.word == "" || c.inComment {
		return nil
	}
	var parts []string
	if c.attribute != "" {
		if lines := s.resolved(c); len(lines) > 0 {
			parts = append(parts, verbatim(lines))
		}
	}
	choices := c.choices()
	if i := slices.IndexFunc(choices, func(each choice) bool { return each.label == c.word && each.doc != "" }); i >= 0 {
		parts = append(parts, choices[i].doc)
	} else if declared := c.block().schema.Attribute(c.attribute); declared != nil {
		parts = append(parts, describeAttribute(declared))
	} else if len(c.heading) > 0 && c.block().schema.Block(c.heading[0]) != nil {
		parts = append(parts, describeBlock(c.block().schema.Block(c.heading[0])))
	}
	if len(parts) == 0 {
		return nil
	}
	return &protocol.Hover{Contents: markdown(strings.Join(parts, "\n\n")), Range: new(c.span(c.start, c.end))}
}

// resolved returns what the entry at the cursor means in its policy. It is silent while the file does not load.
func (s *server) resolved(c *cursor) (lines []string) {
	a := s.analyse(c.document)
	p := a.policyAt(c)
	if p == nil {
		return nil
	}
	for _, variable := range p.Variables {
		if c.word == "var."+variable.Name {
			lines = append(lines, c.word+" = "+variable.Value)
		}
	}
	m := meaning{Decider: p.Decider(policy.AssumedLayout()), isHere: func(o policy.Origin) bool { return a.isAt(o.Editable(), c.entry) }}
	lines = append(lines, m.describe()...)
	const most = 30
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more lines", len(lines)-most))
	}
	for _, result := range a.Results {
		for i := range lines {
			lines[i] = result.Conceal(lines[i])
		}
	}
	return lines
}
