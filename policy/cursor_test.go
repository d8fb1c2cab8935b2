package policy_test

import (
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func cursorAt(t *testing.T, text string, layout policy.Layout, path policy.Path) policy.Cursor {
	t.Helper()
	return sketch(t, text).Decider(layout).Tree().At(layout.Expand(path))
}

func TestGuardAtAPath(t *testing.T) {
	layout := policy.AssumedLayout()
	layout.Links["/home/user/project/planted"] = "/home/user/project"
	layout.Links["/home/user/project/.husky"] = "/home/user/project/node_modules/hooks"
	layout.Links["/home/user/project/conf"] = "/home/user/project/real"
	for _, c := range []struct {
		policy string
		path   policy.Path
		want   policy.PathKind
	}{
		{"deny **/.env | blank ./.env", "./.env", policy.PathBlank},
		{"blank **/.env | deny ./.env", "./.env", policy.PathBlank},
		{"deny ./a | blank **/.env", "./a/.env", policy.PathDeny},
		{"protect ./a | blank **/.env", "./a/.env", policy.PathBlank},
		{"deny **/.env | except **/node_modules", "./a/node_modules/b/.env", ""},
		{"deny **/.env | except **/node_modules", "./a/b/.env", policy.PathDeny},
		{"blank **/.env.* | except ./.env.example", "./.env.example", ""},
		{"blank **/.env.* | except ./.env.example", "./a/.env.example", policy.PathBlank},
		{"read ./.env.example | blank **/.env.* | except ./.env.example", "./.env.example", ""},
		{"protect ./.vscode | except **/.vscode", "./.vscode/a", ""},
		{"protect ./.vscode | except **/node_modules", "./.vscode/node_modules/a", policy.PathProtect},
		{"deny ./a/* | except ./a/b", "./a/b/c", ""},
		{"read ~/ | except ~/", "~/.local/state/sbxc", policy.PathDeny},
		{"read ~/ | deny **/.env | except **/project", "./.env", policy.PathDeny},
		{"read ~/ | deny ~/**/.env | except ~/", "./.env", policy.PathDeny},
		{"deny **/.env | except ./planted", "./.env", policy.PathDeny},
		{"protect ./.husky | except **/node_modules", "./node_modules/hooks/a", policy.PathProtect},
		{"protect ./.husky/* | except **/node_modules", "./node_modules/hooks/a", policy.PathProtect},
		{"protect ./.husky | except ./.husky", "./node_modules/hooks/a", ""},
		{"deny ./conf/*.key | except ./conf/public.key", "./real/public.key", ""},
		{"deny ./conf/*.key | except ./conf/public.key", "./real/other.key", policy.PathDeny},
		{"approve ./a | git ./", "./a/.git/config", ""},
	} {
		var got policy.PathKind
		if guard := cursorAt(t, "write ./ | "+c.policy, layout, c.path).Guard(); guard != nil {
			got = guard.Kind
		}
		if got != c.want {
			t.Errorf("%s: %s has guard %q, want %q", c.policy, c.path, got, c.want)
		}
	}
}

func TestOnlyAGuardThatCanMatchForcesAListing(t *testing.T) {
	for _, c := range []struct {
		policy string
		path   policy.Path
		listed bool
	}{
		{"deny **/.env | except **/node_modules", "./a", true},
		{"deny **/.env | except **/node_modules", "./a/node_modules", false},
		{"deny ./**/*.key | except ./vendor", "./vendor", false},
		{"approve **/migrations | approve ./*.sql | git ./ | except **/a", "./", false},
	} {
		if names, listed := cursorAt(t, "write ./ | "+c.policy, policy.AssumedLayout(), c.path).Beneath(); listed != c.listed || len(names) > 0 {
			t.Errorf("%s: beneath %s: names %q, listed %t", c.policy, c.path, names, listed)
		}
	}
	p := sketch(t, "write ./ | deny **/.env | except **/node_modules")
	p.Paths[1].Scope = 1
	at := p.Decider(policy.AssumedLayout()).Tree().At("/home/user/project/node_modules")
	if _, listed := at.Beneath(); !listed || !at.Excepted() || at.Child(".env").Guard() == nil {
		t.Error("an except entry lifts a guard of another scope")
	}
}

func TestApprovalCoversWhatIsBeneathAnEntry(t *testing.T) {
	for path, want := range map[policy.Path]bool{"./db": false, "./db/migrations": true, "./db/migrations/a/b": true, "./x/a.tf": true, "./x/a": false} {
		if at := cursorAt(t, "write ./ | approve ./db/migrations | approve **/*.tf | except ./", policy.AssumedLayout(), path); (at.Approval() != nil) != want {
			t.Errorf("%s: approval %v", path, at.Approval())
		}
	}
}

func TestADirectoryMovesFreelyOnlyIfNothingInItCanBeGuarded(t *testing.T) {
	for _, c := range []struct {
		policy   string
		from, to string
		free     bool
	}{
		{"deny **/.env | except **/node_modules", "a", "b", false},
		{"deny ./keys/*", "a", "b", true},
		{"deny **/.env | except **/node_modules", "a", "node_modules", false},
		{"deny **/.env | except **/node_modules", "node_modules/a", "a", false},
		{"protect **/.envrc | except **/node_modules", "node_modules/a", "node_modules/b", true},
		{"protect **/.envrc | except **/node_modules", "a", "b", false},
		{"deny **/.env | except ./b/.env", "a", "b", false},
		{"deny **/.env | except **/b/.env", "a", "b", false},
		{"approve ./a/b", "a", "c", false},
		{"approve ./a/b", "d", "c", true},
		{"approve **/b", "d", "c", false},
	} {
		tree := sketch(t, "write ./ | "+c.policy).Decider(policy.AssumedLayout()).Tree()
		if free := tree.At("/home/user/project/" + c.from).MovesFreelyTo(tree.At("/home/user/project/" + c.to)); free != c.free {
			t.Errorf("%s: %s moves freely to %s: %t", c.policy, c.from, c.to, free)
		}
	}
}
