package lint

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// anyName stands in a witness for whatever name a directory or a wildcard admits.
const anyName = "example"

// place is a row of a table of sensitive paths.
type place struct {
	// path starts with / , with ~/ for every home directory, with ./ for the workspace and
	// any checkout that a grant spells out, or with **/ for a name that a grant spells
	// anywhere. A final slash makes it a directory. Its names may hold a *.
	path string
	what string
	// like is a file to expect in a directory, or what to put for a *.
	like string
}

// places is a table, ready for matching.
type places struct {
	rows []place
	// harmless are the last one or two names of files that a grant may single out in a place without harm.
	harmless []string
	// whole says that only a grant of a whole place counts, not one of a part.
	whole bool

	once     sync.Once
	byAnchor map[string][]pattern
}

type pattern struct {
	*place
	names []string
	// order is the row's number. The earlier rows give the more telling witnesses.
	order int
}

func (t *places) patterns(anchor string) []pattern {
	t.once.Do(func() {
		t.byAnchor = map[string][]pattern{}
		for i := range t.rows {
			anchor, rest, _ := strings.Cut(t.rows[i].path, "/")
			t.byAnchor[anchor] = append(t.byAnchor[anchor], pattern{&t.rows[i], names(rest), i})
		}
	})
	return t.byAnchor[anchor]
}

func names(p string) []string { return strings.FieldsFunc(p, func(r rune) bool { return r == '/' }) }

// view is a granted path as seen from one anchor of a table.
type view struct {
	anchor string
	// base is where the anchor lies, and rest leads from there to the grant. It is
	// empty for a grant at or above the base.
	base string
	rest []string
}

func viewsOf(abs string, layout policy.Layout) []view {
	all := names(abs)
	base := func(n int) string { return "/" + strings.Join(all[:n], "/") }
	views := []view{{"", "/", all}}
	switch {
	case abs == "/" || abs == "/home":
		views = append(views, view{"~", layout.Home, nil}, view{"~", "/home/other", nil})
		if abs == "/" {
			views = append(views, view{"~", "/root", nil})
		}
	case all[0] == "root":
		views = append(views, view{"~", "/root", all[1:]})
	case len(all) > 1 && (all[0] == "home" || all[0] == "Users"):
		views = append(views, view{"~", base(2), all[2:]})
	case len(all) > 2 && all[0] == "var" && all[1] == "home":
		views = append(views, view{"~", base(3), all[3:]})
	}
	if policy.Within(layout.Workspace, abs) {
		views = append(views, view{".", layout.Workspace, nil})
	} else if policy.Within(abs, layout.Workspace) {
		views = append(views, view{".", layout.Workspace, names(abs[len(layout.Workspace):])})
	}
	for i, name := range all {
		if name[0] == '.' && base(i) != layout.Workspace {
			views = append(views, view{".", base(i), all[i:]})
		}
		if name[0] == '.' || i == len(all)-1 {
			views = append(views, view{"**", base(i), all[i:]})
		}
	}
	return views
}

// meets reports whether the grant lies above, at or beneath the place.
func (p pattern) meets(v view) bool {
	for i := range min(len(p.names), len(v.rest)) {
		if p.names[i] != v.rest[i] && !matchName(p.names[i], v.rest[i]) {
			return false
		}
	}
	return true
}

// matchName matches a name against a table's pattern, which holds at most one *.
func matchName(pattern, name string) bool {
	head, tail, starred := strings.Cut(pattern, "*")
	if !starred {
		return pattern == name
	}
	return len(name) >= len(head)+len(tail) && strings.HasPrefix(name, head) && strings.HasSuffix(name, tail)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matchName(pattern, name) })
}

// specimen returns a path that is in both the grant and the place, with the given name
// wherever the choice is free.
func (p pattern) specimen(v view, name string) string {
	parts := append([]string{v.base}, v.rest...)
	for _, pattern := range p.names[min(len(v.rest), len(p.names)):] {
		parts = append(parts, strings.Replace(pattern, "*", name, 1))
	}
	if strings.HasSuffix(p.path, "/") && len(v.rest) <= len(p.names) {
		parts = append(parts, name)
	}
	return path.Join(parts...)
}

func (t *places) spares(abs string) bool {
	name := path.Base(abs)
	return matchesAny(t.harmless, name) || slices.Contains(t.harmless, path.Base(path.Dir(abs))+"/"+name)
}
