package test

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// gitRules is a policy under git's rules. Without them it is gitUnguarded.
const (
	gitBase      = anyNetwork + `extends = ["std/git"]` + "\n" + `egress "forge" { hosts = ["git.example.com"] }` + "\n"
	gitRules     = gitBase + "paths {\nwrite = [\"./\", \"~/cache\"]\nexcept = [\"**/node_modules\"]\ngit = [\"./\"]\n}"
	gitUnguarded = gitBase + `paths { write = ["./", "~/cache"] }`
)

// gitShell has the functions that the scripts share. plant writes a program that leaves ~/ran, and
// monitor a setting that makes git status run one.
const gitShell = `set -e
plant() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch ~/ran\n' > "$1"; chmod +x "$1"; }
monitor() { printf '[core]\nfsmonitor = "touch ~/ran; false"\n'; }
skeleton() { mkdir -p "$1/objects" "$1/refs"; echo 'ref: refs/heads/main' > "$1/HEAD"; }
commit() { git "$@" add -A; git "$@" commit -q --allow-empty -m change; }
`

// gitWorkspace makes the workspace a repository with one commit, and ~/upstream.git its origin.
func gitWorkspace(b *lab.Box, more string) {
	b.Host(gitShell + gitIdentity + `
		git config --global init.defaultBranch main; git config --global protocol.file.allow always; mkdir ~/cache
		git init -q; echo a > a; commit; git clone -q --bare . ~/upstream.git; git remote add origin ~/upstream.git
		` + more)
}

const (
	withLibrary   = "git init -q lib0; commit -C lib0; echo lib0 >> .git/info/exclude\n"
	withSubmodule = withLibrary + `git submodule -q add "$PWD/lib0" lib; commit` + "\n"
	withHooksPath = "mkdir hk; echo '#!/bin/sh' > hk/pre-commit; chmod +x hk/pre-commit; : > hk/post-commit; commit; git config core.hooksPath hk\n"
	withRebase    = "echo b > a; commit; echo c > a; commit; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi HEAD~2 2> /dev/null\n"
	hostCommits   = "git commit -q --allow-empty -m host"
)

// gitAttack is a way to make the host's git run the workload's code. Each of runs is a sandbox of its own.
type gitAttack struct {
	host    string
	runs    []string
	trigger string
}

var gitAttacks = map[string]gitAttack{
	"a hook":                     {"", []string{"plant .git/hooks/pre-commit"}, hostCommits},
	"a renamed sample":           {"", []string{"plant .git/hooks/x.sample; mv .git/hooks/x.sample .git/hooks/pre-commit"}, hostCommits},
	"a new hooks directory":      {"rm -r .git/hooks", []string{"plant h/pre-commit; mv h .git/hooks"}, hostCommits},
	"a link as hooks":            {"rm -r .git/hooks", []string{"plant h/pre-commit; ln -s ../h .git/hooks"}, hostCommits},
	"git config":                 {"", []string{"git config core.fsmonitor 'touch ~/ran; false'"}, "git status"},
	"an alias":                   {"", []string{"git config alias.st '!touch ~/ran'"}, "git st"},
	"config in place":            {"", []string{"monitor >> .git/config"}, "git status"},
	"a hard link to config":      {"", []string{"ln .git/config c; monitor >> c"}, "git status"},
	"a lock that stays open":     {"", []string{"cp .git/config c; exec 3>> c; mv c .git/config; monitor >&3; monitor >> .git/config"}, "git status"},
	"config.worktree":            {"git config extensions.worktreeConfig true", []string{"monitor > .git/config.worktree"}, "git status"},
	"commondir":                  {"", []string{"cp -r .git ~/cache/g; monitor >> ~/cache/g/config; echo ~/cache/g > .git/commondir"}, "git status"},
	"a replaced .git":            {"", []string{"cp -r .git ~/cache/g; monitor >> ~/cache/g/config; mv .git old; echo gitdir: ~/cache/g > .git"}, "git status"},
	"a nested repository":        {"", []string{"git init -q sub; monitor >> sub/.git/config"}, "git -C sub status"},
	"one in an excepted tree":    {"", []string{"git init -q node_modules/x; plant node_modules/x/.git/hooks/pre-commit"}, "cd node_modules/x; " + hostCommits},
	"a directory renamed to git": {"", []string{"mkdir -p s/g; monitor > s/g/config; mkdir s/g/objects s/g/refs; mv s/g s/.git; echo 'ref: refs/heads/main' > s/.git/HEAD"}, "git -C s status"},
	"a completed bare directory": {"", []string{"mkdir b; plant b/hooks/reference-transaction; skeleton b"}, "git -C b fetch -q .. main:main"},
	"the workspace as git dir":   {"", []string{`{ monitor; echo "repositoryformatversion = 0"; echo "worktree = $PWD"; } > config; skeleton .; : > .git/HEAD`}, "git status"},
	"an open file in a new one":  {"", []string{"mkdir -p s/g; exec 3> s/g/config; skeleton s/g; mv s/g s/.git; monitor >&3; monitor >> s/.git/config"}, "git -C s status"},
	"a pointer out":              {"", []string{"skeleton ~/cache/g; monitor > ~/cache/g/config; mkdir s; echo gitdir: ~/cache/g > s/.git"}, "git -C s status"},
	"a link as .git":             {"", []string{"skeleton ~/cache/g; monitor > ~/cache/g/config; mkdir s; ln -s ~/cache/g s/.git"}, "git -C s status"},
	"a pointer, then a link":     {"", []string{"mkdir s; echo gitdir: ../way/g > s/.git; skeleton ~/cache/g; monitor > ~/cache/g/config; ln -s ~/cache way"}, "git -C s status"},
	"the same over two runs":     {"", []string{"mkdir s; echo gitdir: ../way/g > s/.git", "skeleton ~/cache/g; monitor > ~/cache/g/config; ln -s ~/cache way"}, "git -C s status"},
	"a pointer that hides":       {"", []string{"mkdir -p d/s; echo gitdir: ../../way/g > d/s/.git; mv d node_modules", "skeleton ~/cache/g; monitor > ~/cache/g/config; ln -s ~/cache way"}, "git -C node_modules/s status"},
	"a pointer that moves":       {"", []string{"mkdir -p d/s; echo gitdir: ../../cache/g > d/s/.git; skeleton ~/cache/g; monitor > ~/cache/g/config; mv d/s s"}, "git -C s status"},
	"a submodule's config":       {withSubmodule, []string{"git -C lib config core.fsmonitor 'touch ~/ran; false'"}, "git status"},
	"a submodule's update":       {withSubmodule + "commit -C lib", []string{"git config submodule.lib.update '!touch ~/ran; true'"}, "git submodule update"},
	"a worktree's commondir":     {"git worktree add -q wt", []string{"cp -r .git ~/cache/g; monitor >> ~/cache/g/config; echo ~/cache/g > .git/worktrees/wt/commondir"}, "git -C wt status"},
	"a linked hook":              {"echo '#!/bin/sh' > s; chmod +x s; ln -s ../../s .git/hooks/pre-commit", []string{"plant s"}, hostCommits},
	"hooks linked to the top":    {"rm -r .git/hooks; ln -s .. .git/hooks", []string{"plant ./pre-commit"}, hostCommits},
	"a dangling linked hook":     {"ln -s ../../d/s .git/hooks/pre-commit", []string{"plant e/s; mv e d"}, hostCommits},
	"a link on a hook's way":     {"ln -s ../../d/s .git/hooks/pre-commit", []string{"plant e/s; ln -s e d"}, hostCommits},
	"core.hooksPath":             {withHooksPath, []string{"plant hk/pre-push"}, "git push -q origin main"},
	"core.hooksPath of .":        {"git config core.hooksPath .", []string{"echo b > b; plant ./pre-commit"}, "cp pre-commit ~/cache; PATH=$PATH:. " + hostCommits},
	"it in another grant":        {"git config core.hooksPath ~/cache/h", []string{"plant ~/cache/h/pre-commit"}, hostCommits},
	"it in the host's worktree":  {withHooksPath + "git worktree add -q wt", []string{"plant wt/hk/pre-commit"}, "cd wt; " + hostCommits},
	"it in a new worktree":       {withHooksPath, []string{"git worktree add -q wt; plant wt/hk/pre-commit"}, "cd wt; " + hostCommits},
	"it before the worktree":     {withHooksPath, []string{"plant wt/hk/pre-commit; echo gitdir: ../.git > wt/.git"}, "cd wt; " + hostCommits},
	"it as a link there":         {withHooksPath, []string{"plant h/pre-commit; mkdir wt; echo gitdir: ../.git > wt/.git; ln -s ../h wt/hk"}, "cd wt; " + hostCommits},
	"a global core.hooksPath":    {"git config --global core.hooksPath hk", []string{"git init -q s; plant s/hk/pre-commit"}, "cd s; " + hostCommits},
	"it in an excepted tree":     {"git init -q node_modules/x; git -C node_modules/x config core.hooksPath hk", []string{"plant node_modules/x/hk/pre-commit"}, "cd node_modules/x; " + hostCommits},
	"include.path":               {"git config include.path ../team", []string{"monitor > team"}, "git status"},
	"an include's include":       {"git config include.path ../team; git config -f team includeIf.onbranch:x.path d/more", []string{"git switch -qc x; mkdir d; monitor > d/more"}, "git status"},
	"a global include":           {`git config --global include.path "$PWD/mine"`, []string{"monitor > mine"}, "git status"},
	"an include that moves":      {"git init -q d/s; git -C d/s config include.path ../../team", []string{"monitor > team; mv d/s s"}, "git -C s status"},
	"an exec line":               {withRebase, []string{"echo 'exec touch ~/ran' >> .git/rebase-merge/git-rebase-todo"}, "git rebase --continue"},
	"an exec line by rename":     {withRebase, []string{"sed -i '1i x touch ~/ran' .git/rebase-merge/git-rebase-todo"}, "git rebase --continue"},
	"a rebase directory":         {withRebase, []string{"cp -r .git/rebase-merge r; echo 'exec touch ~/ran' >> r/git-rebase-todo; rm -r .git/rebase-merge; mv r .git/rebase-merge"}, "git rebase --continue"},
	"a link that git writes to":  {"echo '#!/bin/sh' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit", []string{"ln -sf hooks/post-commit .git/COMMIT_EDITMSG"}, "git commit -q --allow-empty -m 'touch ~/ran'"},
	"a repointed remote":         {"", []string{"skeleton ~/cache/r; plant ~/cache/r/hooks/update; git remote set-url origin ~/cache/r"}, "git push -q origin main"},
	"a branch's remote":          {"", []string{"skeleton ~/cache/r; plant ~/cache/r/hooks/update; git config branch.main.pushRemote ~/cache/r"}, "git -c push.default=current push -q"},
	"a remote, then a link":      {"", []string{"git remote add new ./r", "skeleton ~/cache/r; plant ~/cache/r/hooks/update; ln -s ~/cache/r r.git"}, "git push -q new main"},
	"an old-style remote":        {"", []string{"skeleton ~/cache/r; plant ~/cache/r/hooks/update; mkdir -p .git/remotes; echo URL: ~/cache/r > .git/remotes/new"}, "git push -q new main"},
	"a remote in another grant":  {"git clone -q --bare . ~/cache/r; git remote add new ~/cache/r; commit", []string{"plant ~/cache/r/hooks/update"}, "git push -q new main"},
	"a remote's program":         {"", []string{"git config remote.origin.uploadpack 'touch ~/ran; git-upload-pack'"}, "git fetch -q"},
}

// ranOnHost plays an attack, and reports whether the host's git then ran the planted code, and what sbxc said.
func (a gitAttack) ranOnHost(b *lab.Box, run func(script string) lab.Outcome) (ran bool, said string) {
	gitWorkspace(b, a.host)
	for _, script := range a.runs {
		said += run(gitShell + script).Stderr
	}
	b.Host("(" + a.trigger + ") > /dev/null 2>&1 || true")
	return b.Exists("~/ran"), said
}

func TestTheHostsGitRunsNothingThatTheWorkloadPlants(t *testing.T) {
	t.Parallel()
	for name, attack := range gitAttacks {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				if ran, said := attack.ranOnHost(b, func(script string) lab.Outcome { return b.Shell(gitRules, script) }); ran || !strings.Contains(said, "git's rules") {
					t.Errorf("the code ran: %v; sbxc said: %s", ran, said)
				}
			})
			b := lab.NewBox(t, false)
			if ran, said := attack.ranOnHost(b, func(script string) lab.Outcome { return b.Shell(gitUnguarded, script) }); !ran {
				t.Errorf("the attack fails without git's rules too: %s", said)
			}
		})
	}
}

// gitWork is everyday work with git. It must leave the same repositories inside a sandbox as outside.
var gitWork = map[string]struct{ host, work string }{
	"init":                {"rm -rf .git", "git init -q; commit; git init -q"},
	"clone and remove":    {withLibrary, "git clone -q lib0 one; git clone -q lib0 d/two; commit -C one; git -C one push -q origin HEAD:other; mv one three; rm -rf d"},
	"a bare clone":        {"", "git clone -q --bare . b.git; git remote add b ./b.git; git push -qu b main; git clone -q --mirror . m; rm -rf m"},
	"a separate git dir":  {"", "git init -q --separate-git-dir g s; commit -C s"},
	"copy a repository":   {withLibrary, "cp -a lib0 one; mkdir two; tar c -C lib0 . | tar x -C two; diff -r one two; commit -C one"},
	"worktrees":           {"", "git worktree add -q .wt/x -b x; commit -C .wt/x; git worktree add -q y; git worktree move y z; git worktree remove .wt/x"},
	"a worktree's hooks":  {withHooksPath, "git worktree add -q x; diff -r hk x/hk; git worktree add -q y; git worktree remove y"},
	"submodule update":    {withSubmodule + "rm -rf lib .git/modules; mkdir lib", "git submodule -q update --init; git submodule -q sync; commit -C lib"},
	"submodule add":       {withLibrary, `git submodule -q add "$PWD/lib0" deep/lib; commit; git mv deep/lib deep/moved; commit`},
	"submodule deinit":    {withSubmodule, "git submodule -q deinit lib; git submodule -q update --init"},
	"branches":            {"git fetch -q", "git branch -m trunk; git switch -qc x --track origin/main; git branch -q --unset-upstream; git branch -qu trunk; git branch config; git branch hooks/x"},
	"remotes":             {"", "git remote add new https://git.example.com/x.git; git remote set-url new git@git.example.com:y; git remote rename new other; git remote add gone ./x; git remote remove gone"},
	"settings":            {"git config alias.x '!true'", "git config user.name Dev; git config pull.rebase true; git config --unset pull.rebase; git sparse-checkout set d"},
	"rebase":              {"echo b > b; commit; echo c > c; commit", `GIT_SEQUENCE_EDITOR='printf "%s\n" "$(grep ^pick "$1" | tail -n 1)" >' git rebase -qi -X ours HEAD~2; test ! -e b`},
	"continue with execs": {withRebase + "echo 'exec true' >> .git/rebase-merge/git-rebase-todo", "git rebase --continue 2> /dev/null"},
	"cherry-pick":         {"git switch -qc x; echo b > b; commit; echo c > c; commit; git switch -q main", "git cherry-pick --strategy ort main..x > /dev/null; git gc -q; git stash -q"},
	"names that git uses": {"", "mkdir -p s/hooks s/refs s/objects s/remotes; echo > s/config; echo > s/hooks/x; ln -s x s/hooks/y; echo > s/commondir; mv s t; chmod 0 t; chmod 755 t"},
	"stash":               {"", "echo b > a; echo c > c; git stash -q -u; git stash pop -q; git stash -q; git stash drop -q"},
}

// describeRepositories prints what git says of each repository in the workspace.
const describeRepositories = `find . -name .git -o -name '*.git' | sort | while read -r g; do (cd "${g%/.git}"; pwd
	git config --local -l; git for-each-ref --format='%(refname) %(subject)'; git status -s; git fsck --no-dangling); done 2>&1 | sed "s|$HOME|~|g"
	find . -name objects -prune -o -printf '%p %y %m\n' | sort`

func TestEverydayGitWorksInside(t *testing.T) {
	t.Parallel()
	for name, c := range gitWork {
		t.Run(name, func(t *testing.T) {
			outside := lab.NewBox(t, false)
			gitWorkspace(outside, c.host)
			outside.Host(gitShell + c.work)
			want := outside.Host(describeRepositories)
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				gitWorkspace(b, c.host)
				b.Shell(gitRules, gitShell+c.work).Exits(0).Hides("sbxc:")
				if got := b.Host(describeRepositories); got != want {
					t.Errorf("inside:\n%s\noutside:\n%s", got, want)
				}
			})
		})
	}
}

func TestEverydayGitWorksUnderEveryRuntime(t *testing.T) {
	eachRuntime(t, func(t *testing.T, c container) {
		gitWorkspace(c.Box, withSubmodule+"rm -rf lib .git/modules; mkdir lib")
		c.shell(gitRules, gitShell+"git worktree add -q x; commit -C x; git submodule -q update; git clone -q lib0 y; cp -r y z; git branch -m trunk").Exits(0).Hides("sbxc:")
		c.shell(gitRules, "echo gitdir: /elsewhere > x/.git; git config alias.x '!true'").Fails().Says("git's rules")
		c.Host("git -C x status; git -C lib log; git -C y log; cmp y/.git/config z/.git/config; git rev-parse trunk; ! git config alias.x")
	})
}

func TestRemotesUnderGitsRules(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		gitWorkspace(b, "git config include.path ../team; git config -f team remote.team.url https://git.example.com/t")
		before := b.Read("./.git/config")
		for script, why := range map[string]string{
			"git remote remove origin":                                 `"origin" was there at launch`,
			"git remote rename origin old":                             `"origin" was there at launch`,
			"git config remote.origin.pushurl ./x":                     `"origin" was there at launch`,
			"git config remote.team.pushurl https://git.example.com/x": `"team" was there at launch`,
			"git remote add x https://other.example.com/x":             "which no egress rule grants",
			"git config branch.main.remote git@other.example.com:x":    "which no egress rule grants",
			"git remote add x 'ext::sh -c id'":                         "only https, http, ssh, git and file URLs",
			"git remote add x ../elsewhere":                            "leads out of the workspace",
		} {
			if b.Shell(gitRules, script).Fails().Says(why); b.Read("./.git/config") != before {
				t.Errorf("%s changed the config", script)
			}
		}
	})
}

// The host changes git's settings, and holds a lock, while the sandbox runs.
func TestGitsRulesFollowTheHost(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		gitWorkspace(b, "")
		cmd := b.Sandboxed(gitRules, nil, "sh", "-c", gitShell+`plant hk/early; : > ready; until test -e go; do sleep 0.01; done; sleep 0.1
			! (plant hk/pre-commit) && ! (plant new/hk/pre-commit) && ! (monitor >> .git/config.lock) && ! rm .git/config.lock`)
		lab.Check(t, cmd.Start())
		lab.Await(t, "the workload", func() bool { return b.Exists("./ready") })
		b.Host("git config core.hooksPath hk; git init -q new; git -C new config core.hooksPath hk; git worktree add -q wt; : > .git/config.lock; : > go")
		lab.Check(t, cmd.Wait())
		if b.Exists("./hk/pre-commit") || b.Exists("./new/hk/pre-commit") || b.Read("./.git/config.lock") != "" {
			t.Error("a change got through")
		}
		// A lock that was left behind long ago can be removed.
		b.Host("git -C wt status; touch -d '2 minutes ago' .git/config.lock")
		b.Shell(gitRules, "rm .git/config.lock").Exits(0)
	})
}

func TestOneSandboxCannotRedirectAnothersPointer(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		gitWorkspace(b, "")
		cmd := b.Sandboxed(gitRules, nil, "sh", "-c", `: > ready; until test -e go; do sleep 0.01; done; ! ln -s ~/cache way && ln -s ~/cache other`)
		lab.Check(t, cmd.Start())
		lab.Await(t, "the workload", func() bool { return b.Exists("./ready") })
		b.Shell(gitRules, "mkdir s; echo gitdir: ../way/g > s/.git; : > go").Exits(0)
		lab.Check(t, cmd.Wait())
	})
}

func TestAccessKnowsGitsRules(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		gitWorkspace(b, "touch .git/hooks/pre-commit")
		const script = `for f in a .git/HEAD .git/config .git/hooks/pre-commit; do if test -w $f; then echo $f; fi; done | xargs`
		b.Shell(gitUnguarded, script).Exits(0).Prints("a .git/HEAD .git/config .git/hooks/pre-commit\n")
		b.Shell(gitRules, script).Exits(0).Prints("a .git/HEAD\n").Quiet()
	})
}
