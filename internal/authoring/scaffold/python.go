package scaffold

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func pythonSettings(ctx context.Context, dir string) registries {
	r := registries{source: "pip config"}
	// In the project's directory, python3 -m would run a pip.py from the project.
	listing := commandOutput(ctx, "/", "python3", "-m", "pip", "config", "list")
	setting := func(name string) (value string) {
		for _, section := range []string{"global", "install", ":env:"} {
			if _, rest, ok := strings.Cut("\n"+listing, "\n"+section+"."+name+"='"); ok {
				value, _, _ = strings.Cut(rest, "'")
			}
		}
		return strings.ReplaceAll(value, `\n`, " ")
	}
	index := r.add(cmp.Or(setting("index-url"), os.Getenv("PIP_INDEX_URL")))
	r.set("PIP_INDEX_URL", index)
	var extra []string
	for address := range strings.FieldsSeq(setting("extra-index-url")) {
		extra = append(extra, r.add(address))
	}
	r.set("PIP_EXTRA_INDEX_URL", strings.TrimSpace(strings.Join(extra, " ")))
	r.set("PIP_TRUSTED_HOST", strings.TrimSpace(setting("trusted-host")))
	r.addUv(dir, index)
	for _, name := range []string{".venv/bin/python", "venv/bin/python"} {
		// A link that came with the clone must not choose a grant.
		python := realPath(filepath.Join(dir, name))
		if strings.HasPrefix(filepath.Base(python), "python") && trackedFiles(ctx, dir, path.Dir(path.Dir(name))) == "" {
			r.programs = append(r.programs, python)
		}
	}
	return r
}

// uvSettings is the part of uv.toml, and of the table tool.uv, that names indexes.
type uvSettings struct {
	IndexURL string `toml:"index-url"`
	Index    []struct {
		URL     string `toml:"url"`
		Default bool   `toml:"default"`
	} `toml:"index"`
}

// grant grants the indexes, and returns the default one, or "".
func (s uvSettings) grant(r *registries) string {
	chosen := r.add(s.IndexURL)
	for _, index := range s.Index {
		if address := r.add(index.URL); index.Default {
			chosen = address
		}
	}
	return chosen
}

func readTOML(name string, into any) {
	// A file that is missing or broken names no index.
	if text, err := os.ReadFile(name); err == nil {
		_ = toml.Unmarshal(text, into)
	}
}

// addUv grants the indexes of uv, which does not read pip's settings.
func (r *registries) addUv(dir, pipIndex string) {
	var user, project uvSettings
	var manifest struct {
		Tool struct {
			Uv uvSettings `toml:"uv"`
		} `toml:"tool"`
	}
	if config, err := os.UserConfigDir(); err == nil {
		readTOML(filepath.Join(config, "uv/uv.toml"), &user)
	}
	readTOML(filepath.Join(dir, "uv.toml"), &project)
	readTOML(filepath.Join(dir, "pyproject.toml"), &manifest)
	servers := len(r.servers)
	index := r.add(cmp.Or(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL")))
	// uv reads the project's settings for itself, and a variable would override them.
	if own := cmp.Or(project.grant(r), manifest.Tool.Uv.grant(r)); index == "" && own == "" {
		// With another index than the lock file's, uv would rewrite that file.
		if index = user.grant(r); index == "" && !exists(dir, "uv.lock") {
			index = pipIndex
		}
	}
	if r.set("UV_DEFAULT_INDEX", index); len(r.servers) > servers {
		r.source += " and uv's settings"
	}
	r.addListed(dir, "uv.lock", `\b(?:registry|url) = "(https?://[^"]+)`)
}
