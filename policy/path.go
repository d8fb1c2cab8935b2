package policy

import (
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Path is a clean path that starts with an anchor: ./ for the workspace, ~/ for the home
// directory, or /. A final slash marks a directory. In protect, deny, blank, except and
// approve it may contain * and **, and may start with **/ for "in any path grant".
type Path string

const (
	workspaceAnchor = "./"
	homeAnchor      = "~/"
	rootAnchor      = "/"
	floatingAnchor  = "**/"

	maxPathBytes = 4096
)

// PathKind is the list of the paths block that a rule belongs to.
type PathKind string

// The lists of the paths block.
const (
	PathRead    PathKind = "read"
	PathWrite   PathKind = "write"
	PathExecute PathKind = "execute"
	PathScratch PathKind = "scratch"
	PathState   PathKind = "state"
	PathProtect PathKind = "protect"
	PathDeny    PathKind = "deny"
	PathBlank   PathKind = "blank"
	PathExcept  PathKind = "except"
	PathApprove PathKind = "approve"
	PathGit     PathKind = "git"
)

// isGuard reports whether the list restricts grants, or is the list of exceptions to that.
func (k PathKind) isGuard() bool {
	return k == PathProtect || k == PathDeny || k == PathBlank || k == PathExcept || k == PathApprove || k == PathGit
}

// PathRule is one entry of the paths block.
type PathRule struct {
	Kind   PathKind `json:"kind"`
	Path   Path     `json:"path"`
	Origin Origin   `json:"origin"`
	// Scope tells apart the policies that were merged through extends: an except entry lifts only the
	// entries of its own scope. It is zero for the policy's own entries and those of the presets that it
	// names, and for all entries if none is an except entry.
	Scope int `json:"scope,omitempty"`
}

// String names the rule as decisions do: paths.read "./docs".
func (r PathRule) String() string {
	return "paths." + string(r.Kind) + " " + strconv.Quote(string(r.Path))
}

// ParsePath parses a path, with or without globs, and cleans it. If a malformed path has
// one likely meaning, the error shows the correct form.
func ParsePath(text string) (Path, error) { return parsePath(text, "") }

func parsePath(text string, kind PathKind) (Path, error) {
	switch {
	case text == "":
		return "", errors.New(`a path cannot be empty; the workspace is "./"`)
	case len(text) > maxPathBytes:
		return "", fmt.Errorf("a path is limited to %d bytes", maxPathBytes)
	case strings.ContainsRune(text, 0) || !utf8.ValidString(text):
		return "", fmt.Errorf("path %q is not plain UTF-8 text", text)
	case text == "." || text == "~":
		text += "/"
	}
	anchor, rest := Path(text).split()
	if anchor == "" {
		return "", malformedPathError(text, kind)
	}
	if isClean(strings.TrimSuffix(rest, "/")) {
		return Path(text), nil
	}
	var kept []string
	for name := range strings.SplitSeq(rest, "/") {
		switch name {
		case "", ".":
		case "..":
			if len(kept) == 0 && anchor == workspaceAnchor {
				return "", fmt.Errorf("path %q leaves %q through \"..\"; start it with ~/ or / instead", text, anchor)
			} else if len(kept) == 0 || strings.Contains(kept[len(kept)-1], "*") {
				return "", fmt.Errorf("path %q leaves %q through \"..\"; write the whole path without \"..\"", text, anchor+strings.Join(kept, "/"))
			}
			kept = kept[:len(kept)-1]
		default:
			kept = append(kept, name)
		}
	}
	if len(kept) == 0 && anchor == floatingAnchor {
		return "", fmt.Errorf("path %q names nothing after **/; write \"**/NAME\"", text)
	}
	clean := anchor + strings.Join(kept, "/")
	if len(kept) > 0 && strings.HasSuffix(text, "/") {
		clean += "/"
	}
	return Path(clean), nil
}

// split returns the anchor, which is empty if there is none, and the rest.
func (p Path) split() (anchor, rest string) {
	for _, anchor := range [...]string{workspaceAnchor, homeAnchor, rootAnchor, floatingAnchor} {
		if rest, ok := strings.CutPrefix(string(p), anchor); ok {
			return anchor, rest
		}
	}
	return "", string(p)
}

// IsGlob reports whether the path contains a * or **.
func (p Path) IsGlob() bool { return strings.Contains(string(p), "*") }

// IsFolder reports whether the path was written with a final slash.
func (p Path) IsFolder() bool { return strings.HasSuffix(string(p), "/") }

// InWorkspace reports whether the path starts with ./.
func (p Path) InWorkspace() bool { return strings.HasPrefix(string(p), workspaceAnchor) }

// Fixed splits a path before its first glob. For a path that starts with **/
// there is no fixed part.
func (p Path) Fixed() (fixed Path, globs []string) {
	anchor, rest := p.split()
	if anchor == floatingAnchor {
		return "", segments(string(p))
	}
	if dir := strings.TrimSuffix(rest, "/"); anchor != "" && !p.IsGlob() && isClean(dir) {
		return p[:len(anchor)+len(dir)], []string{}
	}
	names := segments(rest)
	n := 0
	for n < len(names) && !strings.Contains(names[n], "*") {
		n++
	}
	return Path(anchor + path.Join(names[:n]...)), names[n:]
}

// isClean reports whether a path after its anchor is one or more names that [path.Clean] would leave alone.
func isClean(rest string) bool {
	start := 0
	for end := 0; end <= len(rest); end++ {
		if end == len(rest) || rest[end] == '/' {
			if name := rest[start:end]; name == "" || name == "." || name == ".." {
				return false
			}
			start = end + 1
		}
	}
	return true
}

func segments(p string) []string {
	return slices.AppendSeq(make([]string, 0, 1+strings.Count(p, "/")), namesOf(p))
}

// namesOf is like segments, but does not allocate. Every launch calls it on many paths.
func namesOf(p string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for end := 0; end <= len(p); end++ {
			if end == len(p) || p[end] == '/' {
				if end > start && !yield(p[start:end]) {
					return
				}
				start = end + 1
			}
		}
	}
}

// Within reports whether the clean absolute path abs is dir or is beneath it.
func Within(abs, dir string) bool {
	rest, ok := strings.CutPrefix(abs, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
