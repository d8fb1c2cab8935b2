package policy

import (
	"path"
	"strings"
)

// Layout says where the home directory and the workspace are on a machine.
type Layout struct {
	Home      string `json:"home"`
	Workspace string `json:"workspace"`
	// Links maps the known symbolic links to their final targets. Both are absolute paths
	// whose parent directories are not links.
	Links map[string]string `json:"links,omitempty"`
}

// AssumedLayout returns the layout for checking a policy without running it, so that the
// result is the same on every machine.
func AssumedLayout() Layout {
	return Layout{
		Home:      "/home/user",
		Workspace: "/home/user/project",
		Links: map[string]string{
			"/bin": "/usr/bin", "/sbin": "/usr/sbin",
			"/lib": "/usr/lib", "/lib32": "/usr/lib32", "/lib64": "/usr/lib64", "/libx32": "/usr/libx32",
			"/var/run": "/run", "/var/lock": "/run/lock",
		},
	}
}

// Expand replaces the leading ./ or ~/ of p. It does not follow links.
func (l Layout) Expand(p Path) string {
	switch anchor, rest := p.split(); anchor {
	case workspaceAnchor:
		return join(l.Workspace, rest)
	case homeAnchor:
		return join(l.Home, rest)
	default:
		return join("/", rest)
	}
}

// join is [path.Join], but faster for the usual arguments, which need no cleaning.
func join(dir, rest string) string {
	switch names, absolute := strings.TrimSuffix(rest, "/"), strings.HasPrefix(dir, "/"); {
	case dir == "/" && isClean(names):
		return dir + names
	case absolute && rest == "" && isClean(dir[1:]):
		return dir
	case absolute && isClean(dir[1:]) && isClean(names):
		return dir + "/" + names
	}
	return path.Join(dir, rest)
}

// Resolve returns the absolute path of p, after following the known links.
func (l Layout) Resolve(p Path) string { return l.followLinks(l.Expand(p)) }

func (l Layout) followLinks(abs string) string {
	for end := 1; end <= len(abs) && len(l.Links) > 0; end++ {
		if end < len(abs) && abs[end] != '/' {
			continue
		}
		if target, ok := l.Links[abs[:end]]; ok {
			abs, end = path.Join(target, abs[end:]), len(target)
		}
	}
	return abs
}

// Abbreviate rewrites an absolute path to start with ./ or ~/ where possible, using
// whichever directory is closer.
func (l Layout) Abbreviate(abs string) Path {
	anchor, base := rootAnchor, "/"
	if Within(abs, l.Home) && l.Home != "/" {
		anchor, base = homeAnchor, l.Home
	}
	if Within(abs, l.Workspace) && len(l.Workspace) >= len(base) && l.Workspace != "/" {
		anchor, base = workspaceAnchor, l.Workspace
	}
	return Path(anchor + strings.TrimPrefix(abs[len(base):], "/"))
}
