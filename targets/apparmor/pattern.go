package apparmor

import (
	"fmt"
	"strings"
)

// beneath ends a pattern that takes in a file or a directory, and all that is in it.
// AppArmor writes a directory with a final slash.
const beneath = "{,/,/**}"

// literal writes a path so that it matches only itself. An octal escape is the one
// form that neither the lexer nor the pattern compiler reads as syntax.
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

// anyOf is literal for several paths. With a rule for each, the parser would
// multiply the states of whatever follows them.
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

// starred is literal for a pattern in which * stands for any text of one name.
func starred(pattern string) string {
	var out strings.Builder
	for i, part := range strings.Split(pattern, "*") {
		// Two in a row would reach into directories.
		if i > 0 && !strings.HasSuffix(out.String(), "*") {
			out.WriteByte('*')
		}
		out.WriteString(literal(part + "/"))
	}
	return out.String()
}

// globbed writes the names that follow a directory, of which ** is any number.
func globbed(names []string) string {
	var out strings.Builder
	for _, name := range names {
		if name == "**" {
			out.WriteString("{,/**}")
		} else if strings.Trim(name, "*") == "" {
			// A * alone would match the directory itself, by its final slash.
			out.WriteString("/?*")
		} else {
			out.WriteString("/" + starred(name))
		}
	}
	return out.String()
}

// tree returns the pattern for a path and all beneath it. A rule must start with a slash.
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
