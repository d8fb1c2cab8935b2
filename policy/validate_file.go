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
				v.invalid(rule.Origin, "%s contains a glob; name the directory, such as \"./\", which covers every repository beneath it", rule)
			} else if _, rest := rule.Path.split(); slices.Contains(segments(rest), ".git") {
				v.invalid(rule.Origin, "%s is in a git directory; name the directory that contains .git, such as \"./\"", rule)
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
		if fixed, _ := rule.Path.Fixed(); rule.Path.IsGlob() && fixed != "" {
			v.invalid(rule.Origin, "%s contains a glob, which a grant does not accept; it covers everything beneath it, so write %q or name each path", rule, fixed)
		} else if rule.Path.IsGlob() {
			v.invalid(rule.Origin, "%s contains a glob, which a grant does not accept; name each path", rule)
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
	names := segments(rest)
	for _, name := range names {
		if name != "**" && strings.Contains(name, "**") {
			v.invalid(rule.Origin, "%s: ** matches whole directories, so it needs a / on each side; within a name write one *, as in \"./**/*.key\"", rule)
			return
		}
		if isUnsupportedGlob(name) {
			v.invalid(rule.Origin, "%s: the only globs are * and **, not ?, [ab] or {a,b}; write a *, or an entry for each choice", rule)
			return
		}
	}
	if strings.Contains(rest, `\`) {
		v.invalid(rule.Origin, "%s contains a backslash, which is not a path separator; write %q", rule, strings.ReplaceAll(string(rule.Path), `\`, "/"))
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
