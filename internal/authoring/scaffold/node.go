package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
)

func nodeSettings(ctx context.Context, dir string) registries {
	r := registries{source: "npm config"}
	registry := r.add(commandOutput(ctx, dir, "npm", "config", "get", "registry"))
	r.set("npm_config_registry", registry)
	const scoped = `(?m)^@[^:\s]+:registry\s*=\s*["']?(https?://[^"'\s]+)`
	r.addListed(dir, ".npmrc", scoped)
	home, _ := os.UserHomeDir()
	if firstMatch(filepath.Join(home, ".npmrc"), scoped) != "" {
		r.notes = append(r.notes, "~/.npmrc is not readable in the sandbox; copy the lines of the scopes that this project uses to its own .npmrc, and grant their hosts")
	}
	manager := packageManager(dir)
	if manager != "npm" {
		r.set("COREPACK_NPM_REGISTRY", strings.TrimSuffix(registry, "/"))
	}
	switch manager {
	case "pnpm":
		r.set("pnpm_config_registry", registry)
		r.explain("pnpm would otherwise make a store inside the project, and the host's pnpm would reject node_modules.")
		store := inHome(commandOutput(ctx, dir, "npm", "config", "get", "store-dir"))
		if !strings.HasPrefix(store, "~/") && !filepath.IsAbs(store) {
			store = defaultPnpmStore
		} else if store != defaultPnpmStore {
			r.state = append(r.state, store)
		}
		r.set("npm_config_store_dir", store)
		r.set("pnpm_config_store_dir", store)
	case "yarn":
		// Yarn is not asked, because the project's settings can name the program that it runs.
		const server = `npmRegistryServer:\s*["']?(https?://[^"'\s]+)`
		if r.addListed(dir, ".yarnrc.yml", server); firstMatch(filepath.Join(dir, ".yarnrc.yml"), "(?m)^"+server) == "" {
			r.set("YARN_NPM_REGISTRY_SERVER", cmp.Or(r.add(firstMatch(filepath.Join(home, ".yarnrc.yml"), "(?m)^"+server)), registry))
		}
		r.addPlugAndPlay(dir, home)
		r.addListed(dir, ".yarnrc", `(?m)^"?registry"?\s+"?(https?://[^"\s]+)`)
		r.addListed(dir, "yarn.lock", `(?m)^  resolved "(https?://[^"#]+)`)
	}
	return r
}

// addPlugAndPlay is for Yarn's default since version 2, in which .pnp.cjs has the paths of archives in a cache.
func (r *registries) addPlugAndPlay(dir, home string) {
	isModern := exists(dir, ".yarnrc.yml") || firstMatch(filepath.Join(dir, "yarn.lock"), `(?m)^(__metadata):`) != "" ||
		firstMatch(filepath.Join(dir, "package.json"), `"yarn@([2-9])`) != ""
	if linker := firstMatch(filepath.Join(dir, ".yarnrc.yml"), `(?m)^nodeLinker:\s*["']?([a-z-]+)`); !isModern || cmp.Or(linker, "pnp") != "pnp" {
		return
	}
	r.readCache(filepath.Join(home, ".yarn/berry/cache"))
	r.explain("Yarn keeps its archives in ./.yarn/cache, where the host finds them too.")
	r.set("YARN_ENABLE_GLOBAL_CACHE", "false")
	r.set("YARN_ENABLE_MIRROR", "false")
}

const defaultPnpmStore = "~/.local/share/pnpm/store"

// packageManager returns npm, pnpm or yarn.
func packageManager(dir string) string {
	var manifest struct {
		PackageManager string `json:"packageManager"`
	}
	text, _ := os.ReadFile(filepath.Join(dir, "package.json"))
	// npm ignores a byte order mark too. Without a valid manifest, the lock file decides.
	_ = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &manifest)
	switch name, _, _ := strings.Cut(manifest.PackageManager, "@"); {
	case name == "npm" || name == "pnpm" || name == "yarn":
		return name
	case exists(dir, "pnpm-lock.yaml") || exists(dir, "pnpm-workspace.yaml"):
		return "pnpm"
	case exists(dir, "yarn.lock") || exists(dir, ".yarnrc.yml"):
		return "yarn"
	}
	return "npm"
}
