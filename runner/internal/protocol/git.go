package protocol

import "github.com/sbxc/sbxc/policy"

// Git is what init needs to enforce git's rules.
type Git struct {
	// Roots are the directories that paths.git names. They contain no link.
	Roots []string
	// Capabilities and Egress say which hosts a remote may name.
	Capabilities []policy.CapabilityRule
	Egress       []policy.Egress
}

// SurveyRequest asks the supervisor for a current [Survey]. Both travel on the [SurveySocket].
type SurveyRequest struct {
	// Worktrees are directories with a .git that the survey does not list yet.
	Worktrees []string
}

// Survey lists the paths that the host's git depends on, and that cannot be recognised by their names.
// Only the supervisor can find them, since git's configuration leads through files outside the sandbox.
// No path in it contains a link.
type Survey struct {
	// Unchanged says that the last survey still holds. No other field is then set.
	Unchanged bool
	// Worktrees are the directories with a .git, and GitDirs the git directories.
	Worktrees, GitDirs []string
	// Top are the git directories of the roots' own repositories.
	Top []string
	// Frozen are files and trees that may not change. In HookDirs only the names of hooks may not.
	Frozen, HookDirs []Dependency
	// Ways are the paths that git passes through to reach another. None may become a link.
	Ways []Dependency
	// Relative are the paths that depend on the worktree in which git runs.
	Relative []RelativePath
	// Remotes are the names of the remotes that included and global files define.
	Remotes []string
}

// Dependency is a path that git depends on.
type Dependency struct {
	Path string
	// File is the file that names the path.
	File string
	// Key is the setting in File, or is empty if File is a link or a .git file.
	Key string
}

// RelativePath is a relative core.hooksPath, or a relative URL.
type RelativePath struct {
	Dependency
	Hooks bool
	// Global says that it applies to every repository, and Anywhere that git may run in any directory.
	Global, Anywhere bool
	// Originals are the directories that it leads to in the host's worktrees.
	Originals []string
}
