package lang

import (
	"bytes"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Format returns text in the canonical layout: UTF-8, LF, two spaces of indent and aligned
// equals signs. Comments are kept. The path is used only in messages. If the text does not
// parse, the error is a [Diagnostics].
func Format(path string, text []byte) ([]byte, error) {
	if err := checkSize(text); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	l := &loader{file: &File{Path: path, Sources: map[string][]byte{}}}
	syntax, text := l.parse(filepath.Base(path), text)
	if syntax == nil {
		return nil, l.diagnostics.finish(l.file)
	}
	text = bytes.TrimSpace(hclwrite.Format(text))
	if len(text) == 0 {
		return text, nil
	}
	return append(text, '\n'), nil
}

// FormatFile reads a file under the rules of [Load], and returns its text before and
// after [Format].
func FormatFile(path string) (before, after []byte, err error) {
	l := &loader{source: disk{}, file: &File{}}
	if _, before, err = l.readFirst(path); err != nil {
		return nil, nil, err
	}
	after, err = Format(path, before)
	return before, after, err
}
