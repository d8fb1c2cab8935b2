// Package shareddirs knows the directories that hold the files of many programs. Neither learn nor a trace
// proposes to grant one of them whole.
package shareddirs

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var shared = []policy.Path{
	"~/.config", "~/.local", "~/.local/share", "~/.local/state", "~/.local/lib", "~/.cache",
	"~/Desktop", "~/Documents", "~/Downloads",
	"/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib32", "/lib64", "/libx32", "/media", "/mnt", "/opt", "/proc", "/root", "/run",
	"/sbin", "/srv", "/sys", "/tmp", "/usr", "/var",
	"/usr/local", "/usr/local/etc", "/usr/src", "/var/lib", "/var/cache", "/var/log", "/var/spool", "/var/opt",
	"/sys/class", "/sys/devices", "/sys/fs", "/run/user",
}

// Contains reports whether an absolute path is one of the directories, or is at or above a home directory or the workspace.
func Contains(layout policy.Layout, abs string) bool {
	return policy.Within(layout.Home, abs) || policy.Within(layout.Workspace, abs) || path.Dir(abs) == "/home" ||
		slices.Contains(shared, policy.Path(abs)) || slices.Contains(shared, layout.Abbreviate(abs))
}

// OwnDir returns the first name on an absolute path that lies beneath the shared directories, such as
// ~/.config/tool. It returns "" for a shared directory.
func OwnDir(layout policy.Layout, abs string) (own string) {
	for ; path.IsAbs(abs) && !Contains(layout, abs); abs = path.Dir(abs) {
		own = abs
	}
	return own
}
