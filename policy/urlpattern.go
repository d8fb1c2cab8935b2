package policy

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// URLPattern is an entry of an egress rule's paths. A * matches any text within
// one segment, and a segment ** any number of segments.
type URLPattern string

// ParseURLPattern parses an entry of an egress rule's paths.
func ParseURLPattern(text string) (URLPattern, error) {
	switch {
	case strings.ContainsAny(text, "?#"):
		return "", fmt.Errorf("URL path %q contains a query, which rules ignore%s", text, urlPathAdvice(text))
	case strings.Contains(text, "://") && !strings.HasPrefix(text, "/"):
		return "", fmt.Errorf("URL path %q contains a host%s", text, urlPathAdvice(text))
	case !strings.HasPrefix(text, "/"):
		return "", fmt.Errorf("URL path %q must start with a slash%s", text, urlPathAdvice(text))
	case !canMatch(text):
		return "", fmt.Errorf("URL path %q cannot match any request: it contains \".\", \"..\", \"//\", a control character or a bad %% escape", text)
	}
	return URLPattern(text), nil
}

func canMatch(pattern string) bool {
	_, ok := interpretations(pattern)
	return ok && !strings.Contains(strings.ToLower(pattern), "%2a")
}

// urlMatcher matches the interpretations of a request's path against the paths of one
// rule.
type urlMatcher struct {
	root *node
	// longest is the largest number of segments in a pattern.
	longest int
}

func newURLMatcher(patterns []URLPattern) *urlMatcher {
	m := &urlMatcher{root: &node{}}
	for _, pattern := range patterns {
		m.add(pattern)
	}
	return m
}

// add adds a pattern, and returns the nodes at which its interpretations end.
func (m *urlMatcher) add(pattern URLPattern) (ends []*node) {
	all, _ := interpretations(string(pattern))
	for _, segments := range all {
		n := m.root
		for _, segment := range segments {
			n = n.matching(segment)
		}
		n.ends, m.longest, ends = true, max(m.longest, len(segments)), append(ends, n)
	}
	return ends
}

// states returns the nodes that a path leads to.
func (m *urlMatcher) states(interpretation []string) []*node {
	c := Cursor{}
	c.add(m.root)
	for _, segment := range interpretation {
		c = c.Child(segment)
	}
	return c.states
}

func (m *urlMatcher) matches(interpretation []string) bool {
	return slices.ContainsFunc(m.states(interpretation), func(n *node) bool { return n.ends })
}

// interpretations returns each way in which a server may split a path into segments: some
// split at an escaped slash or a backslash, and some drop ;parameters. It returns false
// for an ambiguous path, one with dot segments or doubled slashes, which servers normalise
// in different ways.
func interpretations(escaped string) ([][]string, bool) {
	rest, ok := strings.CutPrefix(escaped, "/")
	if !ok {
		return nil, false
	}
	whole := strings.Split(rest, "/")
	for i, segment := range whole {
		var err error
		if whole[i], err = url.PathUnescape(segment); err != nil {
			return nil, false
		}
	}
	split := strings.Split(strings.ReplaceAll(strings.Join(whole, "/"), `\`, "/"), "/")
	all := [][]string{whole}
	if len(split) != len(whole) {
		all = append(all, split)
	}
	for _, interpretation := range all {
		if bare := withoutParameters(interpretation); !slices.Equal(bare, interpretation) {
			all = append(all, bare)
		}
	}
	for _, interpretation := range all {
		if slices.Contains(interpretation[:len(interpretation)-1], "") || slices.ContainsFunc(interpretation, mayTraverse) {
			return nil, false
		}
	}
	return all, true
}

func withoutParameters(segments []string) []string {
	bare := make([]string, len(segments))
	for i, segment := range segments {
		bare[i], _, _ = strings.Cut(segment, ";")
	}
	return bare
}

// mayTraverse reports whether some server would treat a decoded segment as path traversal:
// after trimming it, decoding it again, or accepting an overlong UTF-8 sequence.
func mayTraverse(segment string) bool {
	name, lower := strings.TrimSpace(segment), strings.ToLower(segment)
	overlong := strings.IndexByte(segment, 0xc0) >= 0 || strings.IndexByte(segment, 0xc1) >= 0 || strings.Contains(segment, "\xe0\x80")
	return name == "." || name == ".." || overlong || strings.ContainsFunc(segment, func(r rune) bool { return r < ' ' }) ||
		slices.ContainsFunc([]string{"%2e", "%2f", "%5c", "%25"}, func(e string) bool { return strings.Contains(lower, e) })
}
