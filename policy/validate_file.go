package policy

import (
	"slices"
	"strings"
	"unicode"
)

func (v *validation) checkPaths() {
	exceptScopes := map[int]bool{}
	for _, rule := range v.Paths {
		if !v.checkClean(rule.Path, rule.Origin) {
			continue
		}
		switch rule.Kind {
		case PathProtect, PathDeny, PathBlank, PathApprove:
			v.checkGuard(rule)
			continue
		case PathExcept:
			v.checkGuard(rule)
			if exceptScopes[rule.Scope] = true; len(exceptScopes) > maxExceptScopes {
				v.invalid(rule.Origin, "at most %d of the policies that are merged through extends can have except entries; combine some of them", maxExceptScopes)
				return
			}
			continue
		case PathGit:
			if rule.Path.IsGlob() {
				v.invalid(rule.Origin, "%s contains a glob; %s", rule, withoutGlob(rule.Path, PathGit))
			} else if _, rest := rule.Path.split(); slices.Contains(segments(rest), ".git") {
				v.invalid(rule.Origin, "%s is in a git directory; write %q, the directory that contains .git", rule, aboveGitDirectory(rule.Path))
			}
			continue
		case PathRead, PathExecute:
			v.need(rule.Origin, rule.String, FileRead)
		case PathWrite:
			v.need(rule.Origin, rule.String, FileWrite)
		case PathScratch, PathState:
		default:
			v.invalid(rule.Origin, "paths has no list %q", rule.Kind)
		}
		if rule.Path.IsGlob() {
			v.invalid(rule.Origin, "%s contains a glob, which a grant does not accept; %s", rule, withoutGlob(rule.Path, rule.Kind))
		}
	}
}

// checkClean checks that a path is in canonical form. A bundle's paths come from JSON, and
// have not been through [ParsePath].
func (v *validation) checkClean(p Path, at Origin) bool {
	clean, err := ParsePath(string(p))
	if err != nil {
		v.invalid(at, "%v", err)
	} else if clean != p {
		v.invalid(at, "path %q is not clean; write %q", p, clean)
	}
	return err == nil && clean == p
}

func (v *validation) checkLiteral(what string, p Path, at Origin) {
	if v.checkClean(p, at) && p.IsGlob() {
		v.invalid(at, "%s %q contains a glob; name the one file", what, p)
	}
}

func (v *validation) checkGuard(rule PathRule) {
	anchor, rest := rule.Path.split()
	if anchor != rootAnchor && isPlain(rest) {
		return
	}
	names := segments(rest)
	switch meant := wholeStars(withSlashes(string(rule.Path))); {
	case slices.ContainsFunc(names, isUnsupportedGlob):
		v.invalid(rule.Origin, "%s: %s", rule, onlyStars)
		return
	case strings.Contains(rest, `\`):
		v.invalid(rule.Origin, "%s contains a backslash, which is neither a path separator nor an escape; write %q", rule, meant)
	case meant != string(rule.Path):
		v.invalid(rule.Origin, "%s: ** matches whole directories, so it needs a / on each side; write %q", rule, meant)
		return
	}
	if bare := strings.TrimRightFunc(string(rule.Path), func(r rune) bool { return unicode.In(r, unicode.Zs, unicode.Cf) }); bare != string(rule.Path) {
		v.invalid(rule.Origin, "%s ends in an invisible character; write %q, or end it with a *", rule, bare)
	}
	// A process's directory appears with the process, and procfs generates no inotify
	// events.
	if anchor == rootAnchor && len(names) > 1 && names[0] == "proc" && (len(names) > 2 || strings.Contains(names[1], "*") ||
		strings.Trim(names[1], "0123456789") == "" || slices.Contains([]string{"self", "thread-self", "net", "mounts"}, names[1])) {
		v.invalid(rule.Origin, "%s cannot be enforced: in /proc only a top-level name can be guarded, such as \"/proc/cpuinfo\", and none that belongs to a process", rule)
	}
}

// isPlain reports whether a path has none of the characters that checkGuard looks for, as most do.
func isPlain(path string) bool {
	return !strings.Contains(path, "**") &&
		!strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' || r == '?' || r == '{' || r == '[' || r == '\\' })
}

func (v *validation) checkPrograms() {
	for _, program := range v.Programs {
		switch name := program.Name; {
		case strings.Contains(name, "/"):
			v.checkLiteral("programs", Path(name), program.Origin)
		case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "*\x00"):
			v.invalid(program.Origin, "%q is not the name or path of one program", name)
		case strings.ContainsAny(name, " \t\n"):
			v.invalid(program.Origin, "%q is not a program's name; programs takes no arguments, and a name with a space is given by its path", name)
		}
	}
}

// isUnsupportedGlob detects shell glob syntax, which would match nothing and so deny
// nothing. Brackets without a * are treated as part of a name, such as a web framework's
// [id].
func isUnsupportedGlob(name string) bool {
	_, group, _ := strings.Cut(name, "{")
	return strings.Contains(name, "?") || strings.Contains(group, ",") && strings.Contains(group, "}") ||
		strings.Contains(name, "*") && strings.Contains(name, "[") && strings.Contains(name, "]")
}
