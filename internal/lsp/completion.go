package lsp

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.lsp.dev/protocol"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// choice is something that can be typed at a cursor.
type choice struct {
	label string
	kind  protocol.CompletionItemKind
	// doc is Markdown.
	doc string
	// plain and snippet are what is inserted for an editor without and with snippets. Each defaults to the one before it.
	plain, snippet string
}

func (s *server) complete(c *cursor) *protocol.CompletionList {
	list := &protocol.CompletionList{Items: []protocol.CompletionItem{}}
	// Only the word is replaced if its line goes on.
	rest, _, _ := strings.Cut(string(c.text[c.end:min(c.end+80, len(c.text))]), "\n")
	rest = strings.TrimSpace(rest)
	renames := c.attribute == "" && rest != "" && rest != "}"
	for _, each := range c.choices() {
		if c.attribute == "" && !renames && c.block().used[each.label] && !c.mayRepeat(each.label) {
			continue
		}
		edit := &protocol.TextEdit{Range: c.span(c.start, c.end), NewText: each.label}
		item := protocol.CompletionItem{Label: each.label, Kind: each.kind, TextEdit: edit}
		if each.doc != "" {
			item.Documentation = markdown(each.doc)
		}
		if each.snippet != "" && s.snippets && !renames {
			edit.NewText, item.InsertTextFormat = each.snippet, protocol.InsertTextFormatSnippet
		} else if each.plain != "" && !renames {
			edit.NewText = each.plain
		}
		list.Items = append(list.Items, item)
	}
	return list
}

func (c *cursor) mayRepeat(name string) bool {
	block := c.block().schema.Block(name)
	return name == langschema.Dynamic.Name || block != nil && (block.Repeated || block.Label != "")
}

func (c *cursor) choices() []choice {
	switch {
	case c.inComment:
		return nil
	case c.attribute != "" && c.inString:
		return c.values()
	case c.attribute != "":
		return c.expressions()
	case len(c.heading) == 0:
		return c.names()
	case c.inString && c.heading[0] == "waive":
		var all []choice
		for _, rule := range lint.Rules() {
			all = append(all, choice{label: rule.Name, kind: protocol.CompletionItemKindEnumMember, doc: rule.Summary + " " + rule.Why + "\n\n" + rule.Fix})
		}
		return all
	case c.inString && c.heading[0] == langschema.Dynamic.Name:
		return slices.DeleteFunc(c.names(), func(each choice) bool { return c.block().schema.Block(each.label) == nil })
	}
	return nil
}

// names lists the attributes and blocks that the cursor's block can have.
func (c *cursor) names() (all []choice) {
	schema := c.block().schema
	if schema == nil {
		return nil
	}
	for _, a := range schema.Attributes {
		each := choice{label: a.Name, kind: protocol.CompletionItemKindProperty, doc: describeAttribute(&a), plain: a.Name + " = "}
		switch {
		case strings.HasPrefix(a.Example, `["`):
			each.snippet = each.plain + `["$1"]`
		case a.IsList():
			each.snippet = each.plain + `[$1]`
		case a.Example[0] == '"':
			each.snippet = each.plain + `"$1"`
		}
		all = append(all, each)
	}
	blocks := schema.Blocks
	if schema.Name == "policy" || schema == &langschema.File {
		blocks = append(slices.Clip(blocks), &langschema.Dynamic)
	}
	for _, b := range blocks {
		each := choice{label: b.Name, kind: protocol.CompletionItemKindStruct, doc: describeBlock(b), snippet: b.Name + " {\n\t$0\n}"}
		if b.Label != "" {
			each.snippet = b.Name + ` "${1:` + b.Label + "}\" {\n\t$0\n}"
		}
		all = append(all, each)
	}
	return all
}

// values lists the strings that the attribute can have.
func (c *cursor) values() (all []choice) {
	add := func(doc string, labels ...string) {
		for _, label := range labels {
			all = append(all, choice{label: label, kind: protocol.CompletionItemKindValue, doc: doc})
		}
	}
	words := []langschema.Word(nil)
	if declared := c.block().schema.Attribute(c.attribute); declared != nil {
		words = declared.Words
	}
	switch c.list() {
	case "policy.extends":
		words = langschema.Presets
		add("", c.nearbyFiles()...)
		add("", slices.DeleteFunc(c.declared("policy"), func(name string) bool { return name == c.blocks[0].label })...)
	case "secret.egress":
		add("", c.declared("egress")...)
	case "egress.methods":
		add("", "GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
	case "syscalls.allow", "syscalls.deny":
		groups := map[string][]string{}
		for _, name := range policy.SyscallNames() {
			add("A system call of `"+policy.SyscallGroup(name)+"`.", name)
			groups[policy.SyscallGroup(name)] = append(groups[policy.SyscallGroup(name)], name)
		}
		for _, group := range slices.Sorted(maps.Keys(groups)) {
			add("The system calls `"+strings.Join(groups[group], "`, `")+"`.", group)
		}
	}
	for _, word := range words {
		add("`"+word.Text+"`: "+withoutLinks(word.Doc), word.Text)
	}
	return all
}

// declared lists the names of the file's blocks of one kind.
func (c *cursor) declared(kind string) (names []string) {
	for _, d := range c.declarations() {
		if d.kind == kind && !slices.Contains(names, d.name) {
			names = append(names, d.name)
		}
	}
	return names
}

// nearbyFiles lists the policy files and the directories in the directory that has been typed so far.
func (c *cursor) nearbyFiles() (names []string) {
	dir, _ := filepath.Split(string(c.text[c.start:c.offset]))
	if !strings.HasPrefix(dir, ".") {
		dir = "./"
	}
	entries, _ := os.ReadDir(filepath.Join(filepath.Dir(c.path), dir))
	for _, entry := range entries {
		switch name := dir + entry.Name(); {
		case strings.HasPrefix(entry.Name(), ".") || hclquote.Quote(name) != `"`+name+`"`:
		case entry.IsDir():
			names = append(names, name+"/")
		case isPolicy(name) && filepath.Join(filepath.Dir(c.path), name) != c.path:
			names = append(names, name)
		}
	}
	return names
}

// expressions lists what can start a value outside quotes.
func (c *cursor) expressions() (all []choice) {
	if !strings.Contains(c.word, ".") {
		for _, each := range c.values() {
			each.plain = hclquote.Quote(each.label)
			all = append(all, each)
		}
		if declared := c.block().schema.Attribute(c.attribute); declared != nil && (declared.Example == "true" || declared.Example == "false") {
			all = append(all, choice{label: "true", kind: protocol.CompletionItemKindKeyword}, choice{label: "false", kind: protocol.CompletionItemKindKeyword})
		}
	}
	for _, name := range c.declared("variable") {
		all = append(all, choice{label: "var." + name, kind: protocol.CompletionItemKindVariable})
	}
	for _, name := range c.declared("locals") {
		all = append(all, choice{label: "local." + name, kind: protocol.CompletionItemKindVariable})
	}
	if root, _, isReference := strings.Cut(c.word, "."); isReference {
		return slices.DeleteFunc(all, func(each choice) bool { return !strings.HasPrefix(each.label, root+".") })
	}
	signatures := hcleval.Signatures()
	for _, name := range slices.Sorted(maps.Keys(signatures)) {
		all = append(all, choice{label: name, kind: protocol.CompletionItemKindFunction, doc: "`" + signatures[name] + "`", snippet: name + "($1)"})
	}
	return all
}
