package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// unitFile has every assignment of a unit's [Service] section, in order, by setting.
// coreos/go-systemd is not used, because it lets a comment that ends in a backslash hide the next line, and systemd does not.
type unitFile struct {
	values map[string][]string
	read   map[string]bool
}

// readUnit reads a unit, and the drop-ins beside it.
func readUnit(s source) (*unitFile, error) {
	u := &unitFile{values: map[string][]string{}, read: map[string]bool{}}
	if !u.parse(string(s.text)) {
		return nil, errors.New("a unit needs a [Service] section")
	}
	for _, name := range dropIns(s.Path) {
		text, err := readText(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		u.parse(string(text))
	}
	return u, nil
}

// dropIns lists the drop-ins of a unit's own directory, in the order in which they apply. Those of a-b@c.service are in
// a-b@c.service.d, a-b@.service.d, a-.service.d and service.d, and of two with one name the first counts.
func dropIns(unit string) (paths []string) {
	dir, name := filepath.Split(unit)
	owners := []string{name}
	for i := len(name) - 1; i > 0; i-- {
		if name[i] == '@' || name[i] == '-' {
			owners = append(owners, name[:i+1]+".service")
		}
	}
	found := map[string]string{}
	for _, owner := range append(owners, "service") {
		entries, _ := os.ReadDir(filepath.Join(dir, owner+".d"))
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name(), ".conf") {
				found[entry.Name()] = cmp.Or(found[entry.Name()], filepath.Join(dir, owner+".d", entry.Name()))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		paths = append(paths, found[name])
	}
	return paths
}

// parse follows systemd.syntax(7), and reports whether the text has the section.
func (u *unitFile) parse(text string) (found bool) {
	section, pending := "", ""
	for line := range strings.SplitSeq(text+"\n", "\n") {
		if strings.IndexAny(strings.TrimSpace(line), "#;") == 0 {
			continue
		} else if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			pending += line[:len(line)-1] + " "
			continue
		}
		line, pending = strings.TrimSpace(pending+line), ""
		if strings.HasPrefix(line, "[") {
			section, found = line, found || line == "[Service]"
		} else if name, value, ok := strings.Cut(line, "="); ok && section == "[Service]" {
			name = strings.TrimSpace(name)
			name = cmp.Or(map[string]string{
				"ReadWriteDirectories": "ReadWritePaths", "ReadOnlyDirectories": "ReadOnlyPaths", "InaccessibleDirectories": "InaccessiblePaths",
			}[name], name)
			u.values[name] = append(u.values[name], strings.TrimSpace(value))
		}
	}
	return found
}

// all returns the assignments since the last empty one, which resets a setting.
func (u *unitFile) all(name string) []string {
	u.read[name] = true
	values := u.values[name]
	for i, value := range slices.Backward(values) {
		if value == "" {
			return values[i+1:]
		}
	}
	return values
}

func (u *unitFile) last(name string) string {
	values := append([]string{""}, u.all(name)...)
	return values[len(values)-1]
}

func (u *unitFile) isOn(name string) bool {
	return !slices.Contains([]string{"", "0", "no", "n", "false", "f", "off"}, strings.ToLower(u.last(name)))
}

func (u *unitFile) words(name string) (words []string) {
	for _, value := range u.all(name) {
		words = append(words, splitWords(value)...)
	}
	return words
}

// splitWords splits at the blanks that are neither quoted nor escaped.
func splitWords(text string) (words []string) {
	var word strings.Builder
	var quote rune
	escaped := false
	for _, r := range text {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && (r == ' ' || r == '\t'):
			words = append(words, word.String())
			word.Reset()
		default:
			word.WriteRune(r)
		}
	}
	return slices.DeleteFunc(append(words, word.String()), func(word string) bool { return word == "" })
}
