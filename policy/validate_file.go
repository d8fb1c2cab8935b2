package policy

import (
	"slices"
	"strings"
	"unicode"
)

func (v *validation) checkPaths() {
	for _, rule := range v.Paths {
		if !v.checkClean(rule.Path, rule.Origin) {
			continue
		}
		switch rule.Kind {
		case PathProtect, PathDeny:
			v.checkGuard(rule)
			continue
		case PathRead, PathExecute:
			v.need(rule.Origin, rule.String, FileRead)
		case PathWrite:
			v.need(rule.Origin, rule.String, FileWrite)
		case PathScratch, PathState:
		default:
			v.fault(rule.Origin, "paths has no list %q", rule.Kind)
		}
		if fixed, _ := rule.Path.Fixed(); rule.Path.IsGlob() && fixed != "" {
			v.fault(rule.Origin, "%s holds a glob, which only protect and deny take; a grant covers all beneath it, so write %q or name each path", rule, fixed)
		} else if rule.Path.IsGlob() {
			v.fault(rule.Origin, "%s holds a glob, which only protect and deny take; name each path", rule)
		}
	}
}

// checkClean holds a path that no parser has seen, such as a bundle's, to its form.
func (v *validation) checkClean(p Path, at Origin) bool {
	clean, err := ParsePath(string(p))
	if err != nil {
		v.fault(at, "%v", err)
	} else if clean != p {
		v.fault(at, "path %q is not clean; write %q", p, clean)
	}
	return err == nil && clean == p
}

func (v *validation) checkLiteral(what string, p Path, at Origin) {
	if v.checkClean(p, at) && p.IsGlob() {
		v.fault(at, "%s %q holds a glob; name the one file", what, p)
	}
}

func (v *validation) checkGuard(rule PathRule) {
	anchor, rest := rule.Path.split()
	names := segments(rest)
	for _, name := range names {
		if name != "**" && strings.Contains(name, "**") {
			v.fault(rule.Origin, "%s: ** stands for whole directories, so it needs a / on each side; within a name write one *, as in \"./**/*.key\"", rule)
			return
		}
		if isForeignGlob(name) {
			v.fault(rule.Origin, "%s: the only globs are * and **, not ?, [ab] or {a,b}; write a *, or an entry for each choice", rule)
			return
		}
	}
	if strings.Contains(rest, `\`) {
		v.fault(rule.Origin, "%s holds a backslash, which separates nothing here; write %q", rule, strings.ReplaceAll(string(rule.Path), `\`, "/"))
	}
	if bare := strings.TrimRightFunc(string(rule.Path), func(r rune) bool { return unicode.In(r, unicode.Zs, unicode.Cf) }); bare != string(rule.Path) {
		v.fault(rule.Origin, "%s ends in a character that cannot be seen; write %q, or end it with a *", rule, bare)
	}
	// A process's directory appears with the process, and procfs reports no changes.
	if anchor == rootAnchor && len(names) > 1 && names[0] == "proc" && (len(names) > 2 || strings.Contains(names[1], "*") ||
		strings.Trim(names[1], "0123456789") == "" || slices.Contains([]string{"self", "thread-self", "net", "mounts"}, names[1])) {
		v.fault(rule.Origin, "%s cannot be enforced: in /proc only a name at the top can be guarded, such as \"/proc/cpuinfo\", and none that belongs to a process", rule)
	}
}

func (v *validation) checkPrograms() {
	for _, program := range v.Programs {
		switch name := program.Name; {
		case strings.Contains(name, "/"):
			v.checkLiteral("programs", Path(name), program.Origin)
		case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "*\x00"):
			v.fault(program.Origin, "%q is not the name or path of one program", name)
		case strings.ContainsAny(name, " \t\n"):
			v.fault(program.Origin, "%q is not a program's name; programs takes no arguments, and a name with a space is given by its path", name)
		}
	}
}

// isForeignGlob spots a shell's globs, which would match nothing and so deny nothing.
// Brackets without a * are taken for a name, such as a web framework's [id].
func isForeignGlob(name string) bool {
	_, group, _ := strings.Cut(name, "{")
	return strings.Contains(name, "?") || strings.Contains(group, ",") && strings.Contains(group, "}") ||
		strings.Contains(name, "*") && strings.Contains(name, "[") && strings.Contains(name, "]")
}
