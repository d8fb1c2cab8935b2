package gitdir

import (
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitconfig"
)

const (
	maxSettingsSize = 1 << 20
	// maxSettingsFiles ends a cycle of includes.
	maxSettingsFiles = 32
)

// UserExcludes returns the content of the ignore file that core.excludesFile names for a directory's
// repository. It follows no conditional include.
func UserExcludes(home, dir string) []byte {
	file, budget := filepath.Join(home, ".config/git/ignore"), maxSettingsFiles
	expand := func(base, value string) string {
		if rest, ok := strings.CutPrefix(value, "~/"); ok {
			return filepath.Join(home, rest)
		}
		return resolve(base, value)
	}
	var read func(name string)
	read = func(name string) {
		if budget--; budget < 0 {
			return
		}
		// Git stops at a malformed file, so it does not matter what is made of one.
		entries, _ := gitconfig.Parse(readPrefix(name, maxSettingsSize))
		for _, entry := range entries {
			switch entry.Key {
			case "core.excludesfile":
				file = expand(dir, entry.Value)
			case "include.path":
				read(expand(filepath.Dir(name), entry.Value))
			}
		}
	}
	sources := []string{"/etc/gitconfig", filepath.Join(home, ".config/git/config"), filepath.Join(home, ".gitconfig")}
	if repo, ok := Find(dir); ok {
		dir, sources = repo.Top, append(sources, filepath.Join(repo.Common, "config"))
	}
	for _, name := range sources {
		read(name)
	}
	return readPrefix(file, maxSettingsSize)
}
