package scaffold

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// rustSettings reads the files, since cargo config get needs a nightly build.
func rustSettings(_ context.Context, dir string) registries {
	r := registries{source: "Cargo's config.toml"}
	home, _ := os.UserHomeDir()
	index := regexp.MustCompile(`(?m)^[^#\n]*\b(?:registry|index)\s*=\s*["'](?:sparse\+)?(http[^"']+)`)
	cargo, _ := r.movedHome("CARGO_HOME", filepath.Join(home, ".cargo"))
	if rustup, moved := r.movedHome("RUSTUP_HOME", filepath.Join(home, ".rustup")); moved && exists(rustup, "settings.toml") {
		r.execute, r.read = append(r.execute, inHome(rustup+"/toolchains")), append(r.read, inHome(rustup+"/settings.toml"))
	}
	user := filepath.Join(cargo, "config.toml")
	for _, path := range []string{filepath.Join(dir, ".cargo", "config.toml"), user} {
		text, _ := os.ReadFile(path)
		matches, notes := index.FindAllStringSubmatch(string(text), -1), len(r.notes)
		for _, match := range matches {
			r.add(match[1])
		}
		switch {
		case path != user || matches == nil:
		case len(r.notes) == notes && !strings.Contains(string(text), "token"):
			r.read = append(r.read, inHome(user))
		default:
			r.notes = append(r.notes, "your Cargo settings are not readable in the sandbox; copy the registry's lines to .cargo/config.toml in the project")
		}
	}
	// Cargo has no second place to look in, so it has either the host's crates or its own.
	if len(r.servers) == 0 && r.readCache(cargo+"/registry")+r.readCache(cargo+"/git") != "" {
		r.explain("Cargo has the crates that the host has downloaded, read-only. To let it download, remove this\nand the entries in paths.read, and grant its hosts.")
		r.set("CARGO_NET_OFFLINE", "true")
		r.offline = true
	}
	return r
}

// movedHome returns a tool's directory. If a variable has moved it, the sandbox gets state at the same place.
func (r *registries) movedHome(variable, usual string) (dir string, moved bool) {
	if dir = filepath.Clean(os.Getenv(variable)); !filepath.IsAbs(dir) || dir == usual {
		return usual, false
	}
	r.state = append(r.state, inHome(dir))
	r.set(variable, inHome(dir))
	return dir, true
}
