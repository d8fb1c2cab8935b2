package apparmor

import (
	"fmt"
	"strings"
)

// beneath is a pattern suffix that matches a file, or a directory and everything in it.
// AppArmor writes a directory with a trailing slash.
const beneath = "{,/,/**}"

// literal escapes a path so that it matches only itself. An octal escape is the only form
// that neither the lexer nor the pattern compiler reads as syntax.
func literal(abs string) string {
	var out strings.Builder
	for _, c := range []byte(strings.TrimSuffix(abs, "/")) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("/._-", c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, `\%03o`, c)
		}
	}
	return out.String()
}

// anyOf returns a pattern that matches any of the paths. With one rule per path, the
// parser would multiply the automaton states of whatever follows them.
func anyOf(paths []string) string {
	if len(paths) == 1 {
		return literal(paths[0])
	}
	choices := make([]string, len(paths))
	for i, abs := range paths {
		choices[i] = literal(abs[1:])
	}
	return "/{" + strings.Join(choices, ",") + "}"
}

// starPattern is like literal, except that * matches any text within one path component.
func starPattern(pattern string) string {
	var out strings.Builder
	for i, part := range strings.Split(pattern, "*") {
		// Two stars in a row would match across directories.
		if i > 0 && !strings.HasSuffix(out.String(), "*") {
			out.WriteByte('*')
		}
		out.WriteString(literal(part + "/"))
	}
	return out.String()
}

// globPattern converts the glob components that follow a directory. ** matches any number of
// components.
func globPattern(names []string) string {
	var out strings.Builder
	for _, name := range names {
		if name == "**" {
			out.WriteString("{,/**}")
		} else if strings.Trim(name, "*") == "" {
			// A * alone would also match the directory itself, because of its trailing slash.
			out.WriteString("/?*")
		} else {
			out.WriteString("/" + starPattern(name))
		}
	}
	return out.String()
}

// tree returns the pattern for a path and everything beneath it. A rule must start with a slash.
func tree(pattern string) string {
	if !strings.HasPrefix(pattern, "/") {
		rest, deep := strings.CutPrefix(pattern, "{,/**}")
		for strings.HasPrefix(rest, "{,/**}") {
			rest = rest[len("{,/**}"):]
		}
		if !deep || rest == "" {
			return "/{,**}"
		}
		pattern = "/{,**/}" + rest[1:]
	}
	return pattern + beneath
}
