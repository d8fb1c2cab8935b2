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
	l := newLoader(path, nil)
	name := filepath.Base(path)
	if l.Parse(name, text) == nil {
		return nil, l.err()
	}
	text = bytes.TrimSpace(hclwrite.Format(l.Sources[name]))
	if len(text) == 0 {
		return text, nil
	}
	return append(text, '\n'), nil
}

// FormatFile reads a file under the rules of [Load], and returns its text before and
// after [Format].
func FormatFile(path string) (before, after []byte, err error) {
	l := newLoader(path, nil)
	if _, before, err = l.readFirst(path); err != nil {
		return nil, nil, err
	}
	after, err = Format(path, before)
	return before, after, err
}
