package protocol

import "github.com/sbxc/sbxc/policy"

// Git is what is needed to enforce git's rules.
type Git struct {
	// Roots are the directories that paths.git names. They contain no link.
	Roots []string
	// These say which hosts a remote may name.
	Capabilities []policy.CapabilityRule
	Egress       []policy.Egress
	Blocked      []policy.HostRule
}

// SurveyRequest asks the supervisor for a current [Survey]. Both travel on the [SurveySocket].
type SurveyRequest struct {
	// Worktrees are directories with a .git that the survey does not list yet.
	Worktrees []string
	// Walk asks for a new search of the roots, which passes over the worktrees that the run has Made.
	Walk bool
	Made []string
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
	// Outside are the directories beyond the roots that a .git file or a remote leads to.
	Outside []string
	// Frozen are files and trees that may not change.
	Frozen []Dependency
	// Ways are the paths that git passes through to reach another. None may become or cease to be a link.
	Ways []Dependency
	// RelativeHooks and RelativeURLs lead to another place in each worktree.
	RelativeHooks []RelativeHooks
	RelativeURLs  []Dependency
	// Remotes has, for each git directory, the remotes that included files define. Global ones are under "".
	Remotes map[string][]string
}

// Dependency is a path that git depends on.
type Dependency struct {
	Path string
	// File is the file that names the path.
	File string
	// Key is the setting in File, or is empty if File is a link or a .git file.
	Key string
}

// RelativeHooks is a relative core.hooksPath.
type RelativeHooks struct {
	Dependency
	// Global says that it applies to every repository.
	Global bool
	// Anywhere says that git may run the hooks in a subdirectory of a worktree, as it does with core.worktree.
	Anywhere bool
	// Originals are the directories that it leads to in the host's worktrees.
	Originals []string
}
