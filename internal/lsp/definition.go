package lsp

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/langschema"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (s *server) definition(c *cursor) *protocol.Location {
	c = c.pastQuote()
	switch root, name, _ := strings.Cut(c.word, "."); {
	case c.attribute == "":
		return nil
	case !c.inString && root == "var":
		return c.find("variable", name)
	case !c.inString && root == "local":
		return c.find("locals", name)
	case c.inString && c.list() == "policy.extends":
		return s.parent(c)
	case c.inString && c.list() == "secret.egress":
		if p := s.analyse(c.document).policyAt(c); p != nil {
			if i := slices.IndexFunc(p.Egress, func(e policy.Egress) bool { return e.Name == c.word }); i >= 0 {
				return s.location(c, p.Egress[i].Origin.Position)
			}
		}
		return c.find("egress", c.word)
	}
	return nil
}

// find locates the first declaration of a kind. An empty name stands for any.
func (d *document) find(kind, name string) *protocol.Location {
	for _, each := range d.declarations() {
		if each.kind == kind && (name == "" || each.name == name) {
			return &protocol.Location{URI: d.uri, Range: d.span(each.offset, each.offset+len(each.name))}
		}
	}
	return nil
}

// parent follows an entry of extends. Only a parent in another repository needs the file to load.
func (s *server) parent(c *cursor) *protocol.Location {
	switch file, name := lang.SplitRef(c.word); {
	case slices.ContainsFunc(langschema.Presets, func(w langschema.Word) bool { return w.Text == c.word }):
		return s.read(c, presetFile(c.word)).find("policy", "")
	case !strings.Contains(file, "/") && !isPolicy(file):
		return c.find("policy", c.word)
	case isPolicy(file) && !strings.Contains(file, "::"):
		return s.read(c, filepath.Join(filepath.Dir(c.path), file)).find("policy", name)
	}
	a := s.analyse(c.document)
	if p := a.policyAt(c); p != nil {
		for _, parent := range p.Parents {
			if a.isAt(parent.Via, c.entry) {
				return s.location(c, parent.Declared)
			}
		}
	}
	return nil
}

func (s *server) location(c *cursor, at policy.Position) *protocol.Location {
	d := s.read(c, c.pathOf(at))
	return &protocol.Location{URI: d.uri, Range: d.wordAt(d.locate(at.Line, at.Column))}
}

// read returns another file as the editor has it, or else from the disk. It is empty if it cannot be read.
func (s *server) read(from *cursor, path string) *document {
	path = sbxfile.RealPath(path)
	if path == from.path {
		return from.document
	}
	text, _ := s.overlay(from.document).ReadFile(path)
	text, _ = hcleval.ToUTF8(text)
	return newDocument(uri.File(path), 0, string(text), s.encoding)
}

// presetFile writes a copy of a preset to the user's cache, since an editor opens only files. It returns "" if that fails.
func presetFile(name string) string {
	const path = "/nonexistent/preset.sbx"
	user := fmt.Appendf(nil, "policy \"p\" {\nextends = [%s]\ncapabilities = [\"full_file\"]\n}\n", hclquote.Quote(name))
	file, err := lang.Load(path, lang.Options{Source: sbxfile.Overlay{path: user}})
	cache, cacheErr := os.UserCacheDir()
	if err != nil || cacheErr != nil {
		return ""
	}
	// Another extension keeps the copy from being checked as a policy of the user's.
	copied := filepath.Join(cache, "sbxc", name+".hcl")
	_ = os.Remove(copied)
	if os.MkdirAll(filepath.Dir(copied), 0o700) != nil || os.WriteFile(copied, file.Sources[name], 0o444) != nil {
		return ""
	}
	return copied
}
