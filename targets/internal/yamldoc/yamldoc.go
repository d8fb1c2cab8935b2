// Package yamldoc encodes the YAML files of an export so that user text stays text.
package yamldoc

import (
	"bytes"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text is a string that is always written in double quotes. The library decides what
// to quote mostly by YAML 1.2, but Kubernetes and Compose read YAML 1.1, in which more
// unquoted forms are not strings. Double quotes mean the same in both versions.
type Text string

// MarshalYAML implements [yaml.Marshaler]. The explicit tag makes invalid UTF-8 an
// error; without it the library would write the text as base64.
func (t Text) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: string(t)}, nil
}

// Literal doubles each $, which Compose and Kubernetes would otherwise expand.
func Literal(text string) Text { return Text(strings.ReplaceAll(text, "$", "$$")) }

// Literals applies [Literal] to each text.
func Literals(texts []string) []Text {
	literals := make([]Text, len(texts))
	for i, text := range texts {
		literals[i] = Literal(text)
	}
	return literals
}

// Encode returns a file that has the header, which must be comment lines, followed by
// the documents.
func Encode(header string, documents ...any) ([]byte, error) {
	out := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, fmt.Errorf("encoding YAML: %w", err)
		}
	}
	if err := encoder.Close(); err != nil {
		return nil, fmt.Errorf("encoding YAML: %w", err)
	}
	return out.Bytes(), nil
}
