package scaffold

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/policy"
)

// registries describes the package servers in a toolchain's settings.
type registries struct {
	// source names the settings.
	source  string
	servers []policy.Access
	// env and read make those settings available in the sandbox.
	env, read []string
	notes     []string
}

// add grants a URL's server, and returns the URL without credentials, or "" if
// it names no server.
func (r *registries) add(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return ""
	}
	private := u.User != nil || u.RawQuery != ""
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	access, err := policy.ParseAccess("GET " + u.String())
	if err != nil {
		return ""
	}
	if private {
		r.notes = append(r.notes, fmt.Sprintf("the credentials for %s are left out of the policy; a secret block can supply them", access.Host))
	}
	r.servers = append(r.servers, access)
	return u.String()
}

func (r *registries) set(name, value string) {
	if value != "" {
		r.env = append(r.env, name+" = "+hclquote.Quote(value))
	}
}

// commandOutput runs a toolchain's own command. It returns "" if the command is missing or fails.
func commandOutput(ctx context.Context, dir string, command ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	// The project must not choose what runs, and nothing is to be downloaded.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOTOOLCHAIN=local", "npm_config_update_notifier=false", "COREPACK_ENABLE_PROJECT_SPEC=0")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(out))
}

func goSettings(ctx context.Context, _ string) registries {
	r := registries{source: "go env"}
	var env struct{ GOPROXY, GOSUMDB, GONOSUMDB string }
	if json.Unmarshal([]byte(commandOutput(ctx, "/", "go", "env", "-json", "GOPROXY", "GOSUMDB", "GONOSUMDB")), &env) != nil {
		return r
	}
	var proxies []string
	for proxy := range strings.FieldsFuncSeq(env.GOPROXY, func(c rune) bool { return c == ',' || c == '|' }) {
		// Go reads a bare host as HTTPS; words without a dot, such as direct, are keywords.
		if !strings.Contains(proxy, "://") && strings.ContainsAny(proxy, ".:") {
			proxy = "https://" + proxy
		}
		if clean := r.add(proxy); clean != "" {
			proxies = append(proxies, clean)
		}
	}
	if proxies == nil {
		return r
	}
	r.set("GOPROXY", strings.Join(proxies, ","))
	// GOSUMDB is off, NAME, NAME+KEY, or one of those and a URL.
	switch sumdb := strings.Fields(env.GOSUMDB); {
	case len(sumdb) > 1:
		sumdb[1] = r.add(sumdb[1])
		env.GOSUMDB = strings.Join(sumdb[:2], " ")
	case len(sumdb) == 1 && sumdb[0] != "off":
		name, _, _ := strings.Cut(sumdb[0], "+")
		r.add("https://" + name)
	}
	r.set("GOSUMDB", env.GOSUMDB)
	r.set("GONOSUMDB", env.GONOSUMDB)
	return r
}

func nodeSettings(ctx context.Context, dir string) registries {
	r := registries{source: "npm config"}
	r.set("npm_config_registry", r.add(commandOutput(ctx, dir, "npm", "config", "get", "registry")))
	return r
}

func pythonSettings(ctx context.Context, _ string) registries {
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
	r.set("PIP_INDEX_URL", r.add(cmp.Or(setting("index-url"), os.Getenv("PIP_INDEX_URL"))))
	var extra []string
	for address := range strings.FieldsSeq(setting("extra-index-url")) {
		extra = append(extra, r.add(address))
	}
	r.set("PIP_EXTRA_INDEX_URL", strings.TrimSpace(strings.Join(extra, " ")))
	r.set("PIP_TRUSTED_HOST", strings.TrimSpace(setting("trusted-host")))
	return r
}

// rustSettings reads the files, since cargo config get needs a nightly build.
func rustSettings(_ context.Context, dir string) registries {
	r := registries{source: "Cargo's config.toml"}
	home, _ := os.UserHomeDir()
	index := regexp.MustCompile(`(?m)^[^#\n]*\b(?:registry|index)\s*=\s*["'](?:sparse\+)?(http[^"']+)`)
	user := filepath.Join(cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(home, ".cargo")), "config.toml")
	for _, path := range []string{filepath.Join(dir, ".cargo", "config.toml"), user} {
		text, _ := os.ReadFile(path)
		matches, notes := index.FindAllStringSubmatch(string(text), -1), len(r.notes)
		for _, match := range matches {
			r.add(match[1])
		}
		switch {
		case path != user || matches == nil:
		case user == filepath.Join(home, ".cargo", "config.toml") && len(r.notes) == notes && !strings.Contains(string(text), "token"):
			r.read = append(r.read, "~/.cargo/config.toml")
		default:
			r.notes = append(r.notes, "your Cargo settings are not readable in the sandbox; copy the registry's lines to .cargo/config.toml in the project")
		}
	}
	return r
}

func javaSettings(_ context.Context, dir string) registries {
	r := registries{source: "Maven's settings"}
	home, _ := os.UserHomeDir()
	user := filepath.Join(home, ".m2", "settings.xml")
	for _, path := range []string{user, filepath.Join(dir, ".mvn", "settings.xml"), filepath.Join(dir, "pom.xml")} {
		var settings struct {
			Mirrors  []string `xml:"mirrors>mirror>url"`
			Profiles []string `xml:"profiles>profile>repositories>repository>url"`
			Project  []string `xml:"repositories>repository>url"`
		}
		if text, err := os.ReadFile(path); err != nil || xml.Unmarshal(text, &settings) != nil {
			continue
		}
		for _, address := range slices.Concat(settings.Mirrors, settings.Profiles, settings.Project) {
			r.add(address)
		}
		if path == user && len(r.servers) > 0 {
			r.notes = append(r.notes, "~/.m2/settings.xml is not readable in the sandbox, since it may contain passwords; "+
				"copy its mirrors to .mvn/settings.xml, and run mvn -s .mvn/settings.xml")
		}
	}
	return r
}
