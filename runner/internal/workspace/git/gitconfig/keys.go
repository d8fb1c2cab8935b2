package gitconfig

import "strings"

// Class says what a setting can do.
type Class uint8

// The classes.
const (
	// Unsafe is every setting that is not known to be in another class.
	Unsafe Class = iota
	// Harmless cannot make git run a command, whatever its value.
	Harmless
	// URL names a repository.
	URL
	// Remote names a remote, or else a repository.
	Remote
	// Worktree is core.worktree, and Bare is core.bare. Both move the directory in which git runs hooks.
	Worktree
	Bare
)

// Class returns the class of the setting.
func (e Entry) Class() Class {
	section, subsection, _ := e.Split()
	// Git passes some names and values to other git commands, which would take these for options.
	if strings.HasPrefix(subsection, "-") || strings.HasPrefix(e.Value, "-") && e.Pattern() != "remote.*.tagopt" {
		return Unsafe
	}
	switch e.Pattern() {
	case "remote.*.url", "remote.*.pushurl", "submodule.*.url":
		return URL
	case "branch.*.remote", "branch.*.pushremote", "remote.pushdefault":
		return Remote
	case "core.worktree":
		return Worktree
	case "core.bare":
		return Bare
	case "submodule.*.update":
		return harmlessIf(!strings.HasPrefix(e.Value, "!"))
	case "extensions.refstorage":
		return harmlessIf(e.Value == "files" || e.Value == "reftable")
	case "core.repositoryformatversion", "core.filemode", "core.logallrefupdates", "core.ignorecase", "core.symlinks",
		"core.precomposeunicode", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath", "core.longpaths", "core.abbrev",
		"core.sparsecheckout", "core.sparsecheckoutcone", "core.untrackedcache", "core.whitespace", "index.sparse", "index.version",
		"extensions.objectformat", "extensions.worktreeconfig", "extensions.relativeworktrees",
		"user.name", "user.email", "init.defaultbranch",
		"branch.*.merge", "branch.*.rebase", "branch.*.description", "branch.*.vscode-merge-base", "branch.*.gh-merge-base",
		"branch.autosetupmerge", "branch.autosetuprebase", "branch.sort", "tag.sort",
		"remote.*.fetch", "remote.*.push", "remote.*.mirror", "remote.*.tagopt", "remote.*.prune", "remote.*.promisor",
		"remote.*.partialclonefilter", "remote.*.followremotehead", "remote.*.gh-resolved",
		"submodule.*.active", "submodule.*.branch", "submodule.*.ignore", "submodule.*.shallow", "submodule.active", "submodule.recurse",
		"fetch.prune", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote", "push.followtags",
		"merge.ff", "merge.conflictstyle", "rebase.autostash", "rebase.autosquash", "rebase.updaterefs", "rerere.enabled", "rerere.autoupdate",
		"diff.renames", "diff.algorithm", "status.showuntrackedfiles", "gc.auto",
		"lfs.repositoryformatversion", "lfs.*.access", "lfs.*.locksverify":
		return Harmless
	}
	return harmlessIf(section == "advice" || section == "color")
}

func harmlessIf(harmless bool) Class {
	if harmless {
		return Harmless
	}
	return Unsafe
}
