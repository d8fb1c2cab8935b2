package policy_test

import (
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestFileDecisions(t *testing.T) {
	checkAnswers(t, policy.AssumedLayout(), map[string]answers{
		"": {
			"exec /bin/echo": "allow", "exec echo": "allow", "read /etc/java-17/conf": "allow", "write /dev/null": "allow",
			"read /etc/passwd": "private", "write /tmp/a": "private", "exec /tmp/a": "private", "write ~/.cache/a": "private",
			"read /etc/shadow": "deny", "read /etc": "deny", "read ~/": "deny", "read ./": "deny", "write /usr/bin/a": "deny", "read /dev/sda": "deny",
		},
		"nosystem":                 {"exec echo": "deny", "read /usr/lib/a": "deny", "write /tmp/a": "deny"},
		"read ./a":                 {"read ./a/b": "allow", "read ./ab": "deny", "read ./": "deny", "write ./a": "deny", "exec ./a/b": "deny", "read ~/project/a": "allow"},
		"write ./":                 {"read ./a": "allow", "write ./a": "allow", "delete ./a": "deny"},
		"write ./ | read ./a":      {"write ./a/b": "allow"},
		"read ./ | write ./a":      {"write ./a/b": "allow", "write ./b": "deny"},
		"write ./ | execute ./bin": {"exec ./bin/a": "allow", "write ./bin/a": "allow", "exec ./a": "deny"},
		"read ~/":                  {"read ./a": "allow", "read ~/.ssh/id": "allow", "read ~/.cache/a": "private", "read ~/.local/state/sbxc/a": "guarded"},

		"read ./ | deny ./a":                  {"read ./a/b": "guarded", "write ./a": "deny", "read ./b": "allow"},
		"read ./a/b | deny ./a":               {"read ./a/b": "deny"},
		"read ./ | deny ./d/**/*.key":         {"read ./d/a.key": "guarded", "read ./d/x/y/.key/z": "guarded", "read ./d/a.keys": "allow", "read ./a.key": "allow"},
		"read ./ | deny ./*/secret":           {"read ./a/secret": "guarded", "read ./secret": "allow", "read ./a/b/secret": "allow"},
		"read ./ | deny **/.env":              {"read ./.env": "guarded", "read ./a/b/.env": "guarded", "write /tmp/.env": "private", "read /usr/lib/.env": "allow"},
		"read ./a/b | deny **/a/b/c":          {"read ./a/b/c": "guarded", "read ./a/b/d": "allow"},
		"read ./ | deny **/project":           {"read ./a": "allow"},
		"write ./ | protect ./a | deny ./a/b": {"read ./a/c": "allow", "write ./a/c": "brokered", "read ./a/b": "guarded", "write ./a/b": "brokered"},
		"deny /bin/curl":                      {"exec curl": "guarded", "read /usr/bin/curl": "guarded", "exec wget": "allow"},

		"can file_delete | write ./ | protect ./.git/hooks":                {"delete ./.git": "brokered", "delete ./.git/index": "allow", "write ./.git": "allow"},
		"can file_delete | write ./ | write ./.git | protect ./.git/hooks": {"delete ./.git": "brokered"},

		"write ./ | blank **/.env | except **/vendor": {"read ./a/.env": "guarded", "write ./.env": "brokered", "write ./vendor/a/.env": "allow"},
		"write ./ | approve ./a | protect ./a/b | scratch ./a/c": {
			"write ./a/x": "ask", "read ./a/x": "allow", "delete ./a/x": "deny", "write ./a/b": "brokered", "write ./a/c/x": "private", "write ./b": "allow",
		},
		"can file_delete | write ./ | git ./ | except ./ | scratch ./tmp": {
			"write ./.git/config": "brokered", "write ./.git/hooks/pre-commit": "brokered", "delete ./.git": "brokered", "read ./.git/config": "allow",
			"write ./a/.git/config": "brokered", "delete ./a/.git/config": "allow", "write ./.git/index": "allow", "write ./tmp/.git/config": "private",
		},
		"can file_delete | write ./ | git ./a/b | git ./a/b/c": {"delete ./a": "brokered", "delete ./a/b/c/.git": "brokered", "write ./.git/config": "allow"},

		"write ./ | scratch ./tmp":              {"write ./tmp/a": "private", "delete ./tmp/a": "private", "write ./a": "allow"},
		"write ./ | scratch ./a | read ./a/b":   {"read ./a/b": "allow", "write ./a/b": "deny"},
		"read / | scratch /home":                {"read ~/.ssh/id": "deny", "read ./a": "deny", "read /srv/a": "allow"},
		"state ~/ | read ./ | read ~/.npmrc":    {"write ~/.ssh/id": "private", "read ./a": "allow", "write ./a": "deny", "read ~/.npmrc": "allow"},
		"read /tmp":                             {"read /tmp/a": "allow", "write /tmp/a": "deny"},
		"read ./ | socket /var/run/a.sock":      {"connect unix:/run/a.sock": "allow", "connect unix:/run/b.sock": "deny", "connect unix:./c.sock": "guarded"},
		"socket /run/a.sock | deny /run/*.sock": {"connect unix:/run/a.sock": "deny"},

		"programs git": {
			"exec git": "allow", "exec /bin/git": "allow", "exec curl": "deny", "read /usr/bin/curl": "deny", "read /usr/bin": "allow",
			"exec /usr/lib/git-core/git-remote-http": "deny", "exec /lib64/ld-linux-x86-64.so.2": "allow", "exec /tmp/git": "deny", "exec ./git": "deny",
		},
		"programs":                         {"exec sh": "deny", "exec /lib64/ld-linux-x86-64.so.2": "deny"},
		"programs git | read /usr":         {"read /usr/bin/curl": "allow", "exec /usr/bin/curl": "deny"},
		"programs ./bin/tool | execute ./": {"exec ./bin/tool": "allow", "exec tool": "allow", "exec ./tool": "deny", "exec /usr/bin/tool": "deny"},
	})
}

func TestDecisionsDoNotDependOnTheWorkspacePath(t *testing.T) {
	for _, workspace := range []string{"/tmp/w", "/usr/src/app", "/usr/share/app", "/home/user/.cache/w", "/srv/é x/*", "/home/user/a/b"} {
		layout := policy.AssumedLayout()
		layout.Workspace = workspace
		t.Run(workspace, func(t *testing.T) {
			checkAnswers(t, layout, map[string]answers{
				"":                       {"read ./a": "deny", "write ./a": "deny", "exec ./a": "deny", "write /var/tmp/a": "private"},
				"read ./a":               {"read ./a/b": "allow", "write ./a/b": "deny", "exec ./a/b": "deny", "read ./b": "deny"},
				"write ./ | deny ./.env": {"write ./a": "allow", "delete ./a": "deny", "exec ./a": "deny", "read ./.env": "guarded"},
				"read / | deny **/.env":  {"read ./a": "allow", "read ./.env": "guarded", "read ./a/.env": "guarded"},
			})
		})
	}
}

func TestScratchAroundTheWorkspaceLosesDelete(t *testing.T) {
	layout := policy.Layout{Home: "/root", Workspace: "/tmp/w"}
	checkAnswers(t, layout, map[string]answers{
		"write ./":                   {"delete /tmp/a": "deny", "delete /var/tmp/a": "private"},
		"write ./ | can file_delete": {"delete /tmp/a": "private", "delete ./a": "allow"},
	})
}

func TestLayoutPaths(t *testing.T) {
	layout := policy.AssumedLayout()
	for path, want := range map[policy.Path]policy.Path{
		"/home/user/project/a": "./a", "~/project": "./", "~/projects": "~/projects", "/home/user": "~/", "/home/users": "/home/users",
		"/": "/", "/bin": "/usr/bin", "/var/run/a.sock": "/run/a.sock", "/binary": "/binary",
	} {
		if got := layout.Abbreviate(layout.Resolve(path)); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}
