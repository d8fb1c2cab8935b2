package scaffold

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
	// env, read and state make those settings available in the sandbox.
	env, read, state []string
	notes            []string
	// execute holds further grants, and programs the paths of those whose installations are needed.
	execute, programs []string
	// offline says that the packages which the host has downloaded can be used.
	offline bool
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

// maxListedServers bounds the servers that one of the project's files can add.
const maxListedServers = 8

// addListed grants the servers of the URLs that a pattern's first group matches in one of the project's files.
func (r *registries) addListed(dir, name, pattern string) {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	seen := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		u, err := url.Parse(string(match[1]))
		if err != nil || seen[u.Host] {
			continue
		} else if len(seen) == maxListedServers {
			r.notes = append(r.notes, fmt.Sprintf("%s names more than %d hosts, and the policy grants only the first; a run prints any other that it needs", name, maxListedServers))
			break
		}
		seen[u.Host] = true
		if r.add(u.String()) != "" && !strings.Contains(r.source, name) {
			r.source += " and " + name
		}
	}
}

// firstMatch returns what a pattern's first group matches in a file, or "".
func firstMatch(file, pattern string) string {
	text, _ := os.ReadFile(file)
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

// readCache grants one of the host's caches for reading, and returns its path in the policy, or "" if it does not exist.
func (r *registries) readCache(dir string) string {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() || !filepath.IsAbs(dir) || policy.Path(dir).IsGlob() {
		return ""
	}
	r.read = append(r.read, inHome(dir))
	return inHome(dir)
}

// inHome writes a path in the home directory with ~/, so that the policy suits other users too.
func inHome(abs string) string {
	if home, err := os.UserHomeDir(); err == nil && home != "/" {
		if rest, ok := strings.CutPrefix(abs, filepath.Clean(home)+"/"); ok {
			return "~/" + rest
		}
	}
	return abs
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// explain adds a comment to the variables that follow.
func (r *registries) explain(comment string) {
	r.env = append(r.env, "\n# "+strings.ReplaceAll(comment, "\n", "\n# "))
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
