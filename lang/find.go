package lang

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/internal/base/modlock"
)

// find returns the block that an extends entry names. It returns neither a block nor an
// error for a file whose errors are already reported.
func (l *loader) find(from *document, entry *parentRef) (*block, error) {
	ref := entry.Text
	if strings.HasPrefix(ref, modlock.Prefix) {
		return l.findAddressed(from, entry)
	}
	path, name := SplitRef(ref)
	doc := from
	switch {
	case strings.HasSuffix(path, Extension) && (!strings.HasPrefix(ref, presetPrefix) || presets()[strings.TrimSuffix(ref, Extension)] == nil):
		resolved, err := l.locate(from, path, Extension)
		if err != nil {
			return nil, err
		}
		if doc, err = l.open(resolved); err != nil {
			return nil, err
		}
	case isPreset(ref) && entry.vars.Len() > 0:
		return nil, errors.New("a preset has no variables; leave vars out")
	case strings.HasPrefix(ref, presetPrefix):
		return findPreset(ref)
	case ref == "" || strings.Contains(ref, "/"):
		return nil, fmt.Errorf(`name a preset as "std/NAME", a file as "./NAME%s", or a policy of this file`, Extension)
	case from.named[ref] == nil && presets()[presetPrefix+ref] != nil:
		return nil, fmt.Errorf("this file has no such policy; did you mean %q?", presetPrefix+ref) //nolint:staticcheck // It is a question.
	default:
		path, name = from.name, ref
	}
	if doc = l.instance(from, doc, entry); doc == nil {
		return nil, nil
	}
	return doc.pickAs(path, name)
}

// findAddressed is [loader.find] for a parent in another repository.
func (l *loader) findAddressed(from *document, entry *parentRef) (*block, error) {
	address, err := modlock.ParseAddress(entry.Text)
	if err != nil {
		return nil, err
	}
	resolved, err := l.locateAddress(from, address)
	if err != nil {
		return nil, err
	}
	doc, err := l.open(resolved)
	if err != nil {
		return nil, err
	}
	if doc = l.instance(from, doc, entry); doc == nil {
		return nil, nil
	}
	return doc.pickAddressed(address)
}

// open parses a file that is extended, once.
func (l *loader) open(resolved string) (*document, error) {
	if doc := l.documents[resolved]; doc != nil {
		return doc, nil
	}
	text, err := l.read(resolved)
	if err != nil {
		return nil, err
	}
	name, err := filepath.Rel(l.dir, resolved)
	if err != nil {
		return nil, err
	}
	l.documents[resolved] = l.parse(filepath.ToSlash(name), resolved, text)
	return l.documents[resolved], nil
}
