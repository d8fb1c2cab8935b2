package gitpath

import "testing"

func TestClassify(t *testing.T) {
	for _, c := range []struct {
		path                      string
		kind                      Kind
		deniesWrite, deniesDelete bool
	}{
		{"", Other, false, false},
		{"config", Other, false, false},
		{"hooks/pre-commit", Other, false, false},
		{"x.git/config", Other, false, false},
		{".git", DotGit, true, true},
		{"/.git/config", Config, true, true},
		{".git/config.lock", Other, false, false},
		{".git/config/x", Other, false, false},
		{".git/config.worktree", WorktreeConfig, true, true},
		{".git/commondir", CommonDir, true, true},
		{".git/hooks", Hooks, true, true},
		{".git/hooks/pre-commit", Hook, true, true},
		{".git/hooks/pre-commit.sample", Sample, false, false},
		{".git/hooks/a.sample/b.sample", Hook, true, true},
		{".git/hooks/lib/b.sample", Hook, true, true},
		{".git/hooks/.git", Hook, true, true},
		{".git/.git/config", Config, true, false},
		{".git/remotes", Other, false, false},
		{".git/remotes/up", Remote, true, false},
		{".git/modules/a/branches/b/c", Remote, true, false},
		{".git/modules/branches/HEAD", GitDir, false, false},
		{".git/refs/remotes/up/main", Other, false, false},
		{".git/modules/a/logs/refs/remotes/up", Other, false, false},
		{".git/index", Other, false, false},
		{".git/refs/heads/config", Other, false, false},
		{".git/worktrees/config", GitDir, false, false},
		{".git/worktrees/a/commondir", CommonDir, true, false},
		{".git/worktrees/refs/config.worktree", WorktreeConfig, true, false},
		{".git/worktrees/a/b/config", Other, false, false},
		{".git/worktrees/a/modules/m/hooks/x", Hook, true, false},
		{".git/modules/config", GitDir, false, false},
		{".git/modules/a/b/config", Config, true, false},
		{".git/modules/a/hooks/x.sample", Sample, false, false},
		{".git/modules/a/hooks/hooks/x.sample", Hook, true, false},
		{".git/modules/a/refs/heads/config", Other, false, false},
		{".git/modules/a/logs/refs/heads/hooks/x", Other, false, false},
		{".git/modules/a/worktrees/logs/commondir", CommonDir, true, false},
		{"lib/.git", DotGit, false, false},
		{"a/b/.git/config", Config, true, false},
		{"a/b/.git/hooks", Hooks, true, false},
	} {
		if p := Classify(c.path); p.Kind != c.kind || p.DeniesWrite() != c.deniesWrite || p.DeniesDelete() != c.deniesDelete {
			t.Errorf("%q: kind %d, denies write %t and delete %t; want %+v", c.path, p.Kind, p.DeniesWrite(), p.DeniesDelete(), c)
		}
	}
}
