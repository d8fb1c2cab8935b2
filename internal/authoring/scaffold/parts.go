package scaffold

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// A repository can hold several projects, as in backend/go.mod and frontend/package.json.

// notParts hold other people's code, or code that is no part of the build.
var notParts = []string{"node_modules", "vendor", "third_party", "testdata", "examples", "docs", "venv", "target", "build", "dist"}

// inPart starts a command that runs in a subdirectory.
const inPart = "env -C "

// partsOf returns the directories, down to the second level, that may be projects. The first is ".".
func partsOf(dir string) []string {
	parts := []string{"."}
	for i := 0; i < len(parts) && !strings.Contains(parts[i], "/"); i++ {
		entries, _ := os.ReadDir(filepath.Join(dir, parts[i]))
		for _, entry := range entries {
			// The name goes into a path of the policy, and into a command.
			if name := entry.Name(); entry.IsDir() && isPlainPart(name) && !slices.Contains(notParts, name) {
				parts = append(parts, path.Join(parts[i], name))
			}
		}
	}
	return parts
}

// locate returns the parts that use a toolchain, and the command that runs the tests of the first. If the top
// is one, it stands for the others.
func (t toolchain) locate(dir string, candidates []string) (parts []string, command string) {
	for _, part := range candidates {
		i := slices.IndexFunc(t.markers, func(marker [2]string) bool { return exists(dir, path.Join(part, marker[0])) })
		if i < 0 {
			continue
		}
		test := t.markers[i][1]
		if t.name == "node" {
			test = packageManager(filepath.Join(dir, part)) + " test"
		}
		if part == "." {
			return []string{part}, test
		}
		parts, command = append(parts, part), cmp.Or(command, inPart+part+" "+test)
	}
	return parts, command
}

func isPlainPart(name string) bool {
	return !strings.HasPrefix(name, ".") && !strings.HasPrefix(name, "-") &&
		!strings.ContainsFunc(name, func(c rune) bool {
			return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("._-", c)
		})
}
