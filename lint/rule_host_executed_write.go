package lint

import "github.com/sbxc/sbxc/policy"

var hostExecutedWrite = rule{
	Rule: Rule{
		Name:     "host-executed-write",
		Severity: Critical,
		Summary:  "The workload can write a file that the host runs automatically.",
		Why:      "Code planted there later runs as the user, outside the sandbox, without anyone deciding to run it.",
		Fix:      "Grant a narrower path, or add the path to paths.protect. For a cache, use paths.state.",
	},
	family: writeFamily,
	check:  checkHostExecutedWrite,
}

// hostExecutedPaths are the paths whose contents the host executes or loads automatically. std/repo
// protects those in the workspace.
var hostExecutedPaths = pathTable{rows: []sensitivePath{
	{"./.git/hooks/", "git hooks", "pre-commit"},
	{"./.git/config", "git's settings", ""},
	{"./.git/config.worktree", "git's settings", ""},
	{"./.git/commondir", "git's settings", ""},
	{"./.git/worktrees/*/config.worktree", "git's settings", ""},
	{"./.git/worktrees/*/commondir", "git's settings", ""},
	{"./.git/modules/*/config", "git's settings", ""},
	{"./.git/modules/*/config.worktree", "git's settings", ""},
	{"./.git/modules/*/commondir", "git's settings", ""},
	{"./.git/modules/*/hooks/", "git hooks", ""},
	{"./.husky/", "git hooks", ""},
	{"./.githooks/", "git hooks", ""},
	{"./.pre-commit-config.yaml", "git hooks", ""},
	{"./lefthook.yml", "git hooks", ""},
	{"./.lefthook.yml", "git hooks", ""},
	{"./lefthook-local.yml", "git hooks", ""},
	{"./.vscode/", "editor tasks", "tasks.json"},
	{"./.idea/", "editor tasks", ""},
	{"./.zed/", "editor tasks", ""},
	{"./.devcontainer/", "editor tasks", ""},
	{"./.devcontainer.json", "editor tasks", ""},
	{"./.claude/", "agents' settings", "settings.json"},
	{"./.mcp.json", "agents' settings", ""},
	{"./.cursor/", "agents' settings", ""},
	{"./.codex/", "agents' settings", ""},
	{"./.gemini/", "agents' settings", ""},
	{"./.envrc", "per-directory shell settings", ""},
	{"./mise.toml", "per-directory shell settings", ""},
	{"./.mise.toml", "per-directory shell settings", ""},

	{"~/.bashrc", "shell profiles", ""},
	{"~/.bash_profile", "shell profiles", ""},
	{"~/.bash_login", "shell profiles", ""},
	{"~/.bash_logout", "shell profiles", ""},
	{"~/.bash_aliases", "shell profiles", ""},
	{"~/.profile", "shell profiles", ""},
	{"~/.zshrc", "shell profiles", ""},
	{"~/.zshenv", "shell profiles", ""},
	{"~/.zprofile", "shell profiles", ""},
	{"~/.zlogin", "shell profiles", ""},
	{"~/.oh-my-zsh/", "shell profiles", "oh-my-zsh.sh"},
	{"~/.config/fish/", "shell profiles", "config.fish"},
	{"~/.xprofile", "shell profiles", ""},
	{"~/.tmux.conf", "shell profiles", ""},
	{"~/.gitconfig", "git's settings", ""},
	{"~/.config/git/", "git's settings", "config"},
	{"~/.ssh/authorized_keys", "authorised SSH keys", ""},
	{"~/.ssh/config", "SSH's settings", ""},
	{"~/.ssh/rc", "SSH's settings", ""},
	{"~/.kube/config", "credential helpers", ""},
	{"~/.aws/config", "credential helpers", ""},
	{"~/.docker/", "credential helpers", "config.json"},
	{"~/.config/systemd/", "service units", "user"},
	{"~/.local/share/systemd/", "service units", "user"},
	{"~/.config/environment.d/", "service units", ""},
	{"~/.config/autostart/", "desktop launchers", ""},
	{"~/.local/share/applications/", "desktop launchers", ""},
	{"~/.vimrc", "editor plug-ins", ""},
	{"~/.vim/", "editor plug-ins", "plugin"},
	{"~/.config/nvim/", "editor plug-ins", "init.lua"},
	{"~/.emacs.d/", "editor plug-ins", "init.el"},
	{"~/.vscode/extensions/", "editor plug-ins", ""},
	{"~/.claude.json", "agents' settings", ""},
	{"~/bin/", "programs on PATH", "ls"},
	{"~/.local/bin/", "programs on PATH", "ls"},
	{"~/go/bin/", "programs on PATH", "ls"},
	{"~/.cargo/bin/", "programs on PATH", "cargo"},
	{"~/.rustup/", "a toolchain", "toolchains"},
	{"~/.nvm/", "a toolchain", "nvm.sh"},
	{"~/.pyenv/", "a toolchain", "shims"},
	{"~/.sdkman/", "a toolchain", "bin"},
	{"~/.local/lib/", "a toolchain", ""},
	{"~/.npmrc", "a toolchain", ""},
	{"~/.cargo/config.toml", "a toolchain", ""},
	{"~/.config/go/env", "a toolchain", ""},
	{"~/go/pkg/", "a shared package cache", "mod"},
	{"~/.cache/go-build/", "a shared package cache", ""},
	{"~/.cache/pip/", "a shared package cache", ""},
	{"~/.cache/uv/", "a shared package cache", ""},
	{"~/.cache/yarn/", "a shared package cache", ""},
	{"~/.cache/pre-commit/", "a shared package cache", ""},
	{"~/.local/share/pnpm/", "a shared package cache", ""},
	{"~/.npm/", "a shared package cache", "_npx"},
	{"~/.cargo/registry/", "a shared package cache", "src"},
	{"~/.cargo/git/", "a shared package cache", "checkouts"},
	{"~/.m2/", "a shared package cache", "repository"},
	{"~/.gradle/", "a shared package cache", "init.d"},

	{"/var/spool/cron/", "cron jobs", "crontabs"},
	{"/etc/cron*", "cron jobs", "tab"},
	{"/etc/systemd/", "service units", "system"},
	{"/run/systemd/", "service units", "system"},
	{"/run/user/*/systemd/", "service units", "1000"},
	{"/etc/", "the system's settings", "ld.so.preload"},
	{"/usr/bin/", "programs on PATH", "ls"},
	{"/usr/sbin/", "programs on PATH", ""},
	{"/usr/local/bin/", "programs on PATH", "ls"},
	{"/usr/local/sbin/", "programs on PATH", ""},
	{"/usr/lib*/", "the system's libraries", "64"},
	{"/usr/local/lib*/", "the system's libraries", "64"},
	{"/usr/local/go/", "a toolchain", "bin"},
	{"/boot/", "the boot files", "vmlinuz"},
}}

func checkHostExecutedWrite(a *analysis) []violation {
	s := a.scan(&hostExecutedPaths, policy.Write)
	violations := s.violations("lets the workload change")
	for i, e := range s.exposures {
		violations[i].message += ", which the host runs automatically"
		if e.insideWiderGrant && e.witness.Path.InWorkspace() {
			violations[i].fix = `Add "std/repo" to extends, or grant a narrower path.`
		}
	}
	return violations
}
