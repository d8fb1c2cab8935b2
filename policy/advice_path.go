package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// ParsePath is [ParsePath] for an entry of this list. The form that an error suggests is one that the list accepts.
func (k PathKind) ParsePath(text string) (Path, error) { return parsePath(text, k) }

func (k PathKind) acceptsGlobs() bool { return k.isGuard() && k != PathGit }

// malformedPathError explains a path without an anchor. The kind is empty outside the paths block.
func malformedPathError(text string, kind PathKind) error {
	meant, ok := anchored(text)
	if !ok {
		return fmt.Errorf("path %q must start with ./ (the workspace), ~/ (the home directory) or /", text)
	}
	problem := fmt.Sprintf("path %q must start with ./, ~/ or /", text)
	// As in .gitignore, a name without a directory may mean that name at any depth.
	name := strings.TrimSpace(text)
	bare := string(meant) == workspaceAnchor+name && !strings.Contains(strings.TrimSuffix(name, "/"), "/") && strings.Trim(name, "*/") != ""
	switch {
	case kind.acceptsGlobs() && slices.ContainsFunc(segments(string(meant)), isUnsupportedGlob):
		return fmt.Errorf("%s, and %s", problem, onlyStars)
	case kind.acceptsGlobs() && bare && meant.IsGlob():
		return fmt.Errorf("%s; write %q to match at any depth", problem, floatingAnchor+strings.TrimPrefix(wholeStars(name), floatingAnchor))
	case kind.acceptsGlobs() && bare:
		return fmt.Errorf("%s; write %q, or %q for that name at any depth", problem, meant, floatingAnchor+name)
	case kind.acceptsGlobs():
		return fmt.Errorf("%s; write %q", problem, wholeStars(string(meant)))
	case !meant.IsGlob():
		return fmt.Errorf("%s; write %q", problem, meant)
	case kind == "":
		return fmt.Errorf("%s", problem)
	}
	return fmt.Errorf("%s, and paths.%s does not accept a glob; %s", problem, kind, withoutGlob(meant, kind))
}

const onlyStars = "the only globs are * and **, not ?, [ab] or {a,b}; write a *, or an entry for each choice"

// anchored returns the path that a text without an anchor most likely means.
func anchored(text string) (Path, bool) {
	fixed := withSlashes(strings.TrimPrefix(strings.TrimSpace(text), "file://"))
	for _, v := range [][2]string{{"$HOME", "~"}, {"${HOME}", "~"}, {"%USERPROFILE%", "~"}, {"$PWD", "."}, {"${PWD}", "."}, {"~", "~"}} {
		if rest, ok := strings.CutPrefix(fixed, v[0]); ok && (rest == "" || rest[0] == '/') {
			fixed = v[1] + "/" + strings.TrimPrefix(rest, "/")
		}
	}
	anchor, _ := Path(fixed).split()
	otherMachine := len(fixed) > 1 && fixed[1] == ':' || strings.Contains(fixed, "://") || strings.HasPrefix(text, `\\`)
	switch {
	case otherMachine || fixed == "" || anchor == "" && strings.ContainsAny(fixed[:1], "~$%!"):
		return "", false
	case anchor == "":
		fixed = workspaceAnchor + fixed
	}
	meant, err := ParsePath(fixed)
	return meant, err == nil
}

// withSlashes replaces the backslashes that separate names, and removes those that escape a character for a shell.
func withSlashes(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	return strings.NewReplacer(`\ `, " ", `\[`, "[", `\]`, "]", `\(`, "(", `\)`, ")", `\`, "/").Replace(text)
}

// wholeStars rewrites each ** that is part of a name. At the start of a name it means any depth, and elsewhere one *.
func wholeStars(pattern string) string {
	if !strings.Contains(pattern, "**") {
		return pattern
	}
	names := strings.Split(pattern, "/")
	for i, name := range names {
		if name == "**" {
			continue
		}
		for strings.Contains(names[i], "**") {
			names[i] = strings.ReplaceAll(names[i], "**", "*")
		}
		if strings.HasPrefix(name, "**") {
			names[i] = "**/" + names[i]
		}
	}
	return strings.Join(names, "/")
}

// withoutGlob returns the advice for a glob in a list that accepts none. It suggests a grant of the directory only
// if the glob matches all that is in it, and never that of a home directory or the root.
func withoutGlob(p Path, kind PathKind) string {
	fixed, globs := p.Fixed()
	if kind == PathGit {
		return fmt.Sprintf("write %q, which covers every repository beneath it", aboveGitDirectory(fixed))
	}
	everything := !slices.ContainsFunc(globs, func(name string) bool { return strings.Trim(name, "*") != "" })
	home := slices.Contains([]Path{"", homeAnchor, rootAnchor, "/home", "/root"}, fixed) || path.Dir(string(fixed)) == "/home"
	if everything && !home {
		return fmt.Sprintf("write %q, which covers everything beneath it", fixed)
	}
	return "name each file or directory that is needed"
}

// aboveGitDirectory returns the part of a path before .git. For no path it returns the workspace.
func aboveGitDirectory(p Path) Path {
	anchor, rest := p.split()
	if anchor == "" {
		return workspaceAnchor
	}
	names := segments(rest)
	if i := slices.Index(names, ".git"); i >= 0 {
		names = names[:i]
	}
	return Path(anchor + path.Join(names...))
}
