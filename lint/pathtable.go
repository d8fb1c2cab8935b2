package lint

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/internal/base/wildcard"
	"github.com/sbxc/sbxc/policy"
)

// exampleName is used in a witness wherever a directory or a wildcard allows any name.
const exampleName = "example"

// pathTable lists the paths that one rule looks for.
type pathTable struct {
	rows []knownpaths.Row
	// harmless lists files that are safe to grant individually although they match a row. An entry
	// is a base name, or the last two names of a path.
	harmless []string
	// wholeOnly restricts matches to grants that cover all of a row's path, not just a part.
	wholeOnly bool

	once     sync.Once
	byAnchor map[string][]pathPattern
	// byFirstName has the patterns by their first name. Those that may match any are under "*".
	byFirstName map[tableKey][]pathPattern
}

type tableKey struct{ anchor, name string }

// pathPattern is a row with its path split into names, without the anchor.
type pathPattern struct {
	*knownpaths.Row
	names []string
	// order is the index of the row. Earlier rows make clearer witnesses.
	order int
}

func (t *pathTable) index() {
	t.byAnchor, t.byFirstName = map[string][]pathPattern{}, map[tableKey][]pathPattern{}
	for i := range t.rows {
		anchor, rest, _ := strings.Cut(t.rows[i].Path, "/")
		p, key := pathPattern{&t.rows[i], splitPath(rest), i}, tableKey{anchor, "*"}
		if len(p.names) > 0 && !strings.Contains(p.names[0], "*") {
			key.name = p.names[0]
		}
		t.byAnchor[anchor], t.byFirstName[key] = append(t.byAnchor[anchor], p), append(t.byFirstName[key], p)
	}
}

func (t *pathTable) patterns(anchor string) []pathPattern {
	t.once.Do(t.index)
	return t.byAnchor[anchor]
}

// candidates returns the patterns that may overlap a granted path, in two lists.
func (t *pathTable) candidates(v *anchoredPath) [2][]pathPattern {
	if all := t.patterns(v.anchor); len(v.rest) == 0 || v.rest[0] == "*" {
		return [2][]pathPattern{all}
	}
	return [2][]pathPattern{t.byFirstName[tableKey{v.anchor, v.rest[0]}], t.byFirstName[tableKey{v.anchor, "*"}]}
}

func splitPath(p string) []string {
	return strings.FieldsFunc(p, func(r rune) bool { return r == '/' })
}

// anchoredPath is a granted path, expressed relative to one anchor of a table.
type anchoredPath struct {
	anchor string
	// base is the anchor's absolute path, and rest is the names from there to the grant. rest is
	// empty if the grant is at or above base.
	base string
	rest []string
}

// anchorPath expresses a granted path relative to each anchor that can apply to it.
func anchorPath(abs string, layout policy.Layout) []anchoredPath {
	all := splitPath(abs)
	base := func(n int) string { return "/" + strings.Join(all[:n], "/") }
	anchored := []anchoredPath{{"", "/", all}}
	switch {
	case abs == "/" || abs == "/home":
		anchored = append(anchored, anchoredPath{"~", layout.Home, nil}, anchoredPath{"~", "/home/other", nil})
		if abs == "/" {
			anchored = append(anchored, anchoredPath{"~", "/root", nil})
		}
	case all[0] == "root":
		anchored = append(anchored, anchoredPath{"~", "/root", all[1:]})
	case len(all) > 1 && (all[0] == "home" || all[0] == "Users"):
		anchored = append(anchored, anchoredPath{"~", base(2), all[2:]})
	case len(all) > 2 && all[0] == "var" && all[1] == "home":
		anchored = append(anchored, anchoredPath{"~", base(3), all[3:]})
	}
	if policy.Within(layout.Workspace, abs) {
		anchored = append(anchored, anchoredPath{".", layout.Workspace, nil})
	} else if policy.Within(abs, layout.Workspace) {
		anchored = append(anchored, anchoredPath{".", layout.Workspace, splitPath(abs[len(layout.Workspace):])})
	}
	for i, name := range all {
		if name[0] == '.' && base(i) != layout.Workspace {
			anchored = append(anchored, anchoredPath{".", base(i), all[i:]})
		}
		if name[0] == '.' || i == len(all)-1 {
			anchored = append(anchored, anchoredPath{"**", base(i), all[i:]})
		}
	}
	return anchored
}

// overlaps reports whether the grant is above, at or below the row's path.
func (p *pathPattern) overlaps(v *anchoredPath) bool {
	for i := range min(len(p.names), len(v.rest)) {
		if !wildcard.Match(p.names[i], v.rest[i]) {
			return false
		}
	}
	return true
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return wildcard.Match(pattern, name) })
}

// examplePath returns a path that is inside both the grant and the row's path. It uses name
// wherever any name would do.
func (p *pathPattern) examplePath(v *anchoredPath, name string) string {
	parts := append(append(make([]string, 0, 16), v.base), v.rest...)
	for _, pattern := range p.names[min(len(v.rest), len(p.names)):] {
		parts = append(parts, strings.Replace(pattern, "*", name, 1))
	}
	if strings.HasSuffix(p.Path, "/") && len(v.rest) <= len(p.names) {
		parts = append(parts, name)
	}
	return path.Join(parts...)
}

// hasFreeName reports whether examplePath depends on its name.
func (p *pathPattern) hasFreeName(v *anchoredPath) bool {
	return len(v.rest) <= len(p.names) && (strings.HasSuffix(p.Path, "/") ||
		slices.ContainsFunc(p.names[len(v.rest):], func(pattern string) bool { return strings.Contains(pattern, "*") }))
}

func (t *pathTable) isHarmless(abs string) bool {
	name := path.Base(abs)
	return matchesAny(t.harmless, name) || slices.Contains(t.harmless, path.Base(path.Dir(abs))+"/"+name)
}
