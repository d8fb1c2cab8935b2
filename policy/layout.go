package policy

import (
	"path"
	"strings"
)

// Layout says where the anchors of a policy's paths lie on a machine.
type Layout struct {
	Home      string `json:"home"`
	Workspace string `json:"workspace"`
	// Links maps the symbolic links that are known to their final targets. Both
	// sides are absolute and hold no other link.
	Links map[string]string `json:"links,omitempty"`
}

// AssumedLayout is the layout of the commands that check a policy without
// running it, so that they answer alike on every machine.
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

// Expand replaces the anchor of p, and follows no link.
func (l Layout) Expand(p Path) string {
	switch anchor, rest := p.split(); anchor {
	case workspaceAnchor:
		return path.Join(l.Workspace, rest)
	case homeAnchor:
		return path.Join(l.Home, rest)
	default:
		return path.Join("/", rest)
	}
}

// Resolve returns the absolute path that p leads to, through the known links.
func (l Layout) Resolve(p Path) string {
	abs := l.Expand(p)
	for end := 1; end <= len(abs); end++ {
		if end < len(abs) && abs[end] != '/' {
			continue
		}
		if target, ok := l.Links[abs[:end]]; ok {
			abs, end = path.Join(target, abs[end:]), len(target)
		}
	}
	return abs
}

// Abbreviate writes an absolute path with the closest anchor.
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
