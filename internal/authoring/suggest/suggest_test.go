package suggest

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// source is a policy's text as an author would edit it: lists by name, and blocks.
type source struct {
	lists  map[string][]string
	blocks string
	// after follows the policy in its file.
	after string
}

const secretsList = `the egress of secret "KEY"`

func (s source) load(t *testing.T) *policy.Decider {
	t.Helper()
	bodies := map[string]string{}
	for name, entries := range s.lists {
		block, attribute, nested := strings.Cut(name, ".")
		if name == secretsList {
			block, attribute = `secret "KEY"`, "file = \"~/.key\"\negress"
		} else if !nested {
			block, attribute = "", name
		}
		bodies[block] += fmt.Sprintf("%s = %s\n", attribute, List(entries))
	}
	text := "policy \"p\" {\n" + bodies[""] + s.blocks + "\n"
	for _, block := range slices.Sorted(maps.Keys(bodies)) {
		if block != "" {
			text += block + " {\n" + bodies[block] + "}\n"
		}
	}
	path := filepath.Join(t.TempDir(), "a.sbx")
	if err := os.WriteFile(path, []byte(text+"}\n"+s.after), 0o644); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return file.Policies[0].Decider(policy.AssumedLayout())
}

func (s source) apply(steps ...Step) source {
	lists := map[string][]string{}
	maps.Copy(lists, s.lists)
	for _, step := range steps {
		switch {
		case step.Egress != nil:
			s.blocks += fmt.Sprintf("\negress %s {\n%s\n}", hclquote.Quote(step.Egress.Name), strings.Join(Attributes(step.Egress), "\n"))
		case step.RemoveAt.File != "":
			lists[step.List] = without(lists[step.List], func(entry string) bool { return entry == step.Entry })
		default:
			lists[step.List] = with(lists[step.List], step.Entry)
		}
	}
	return source{lists, s.blocks, s.after}
}

var sources = map[string]source{
	"empty":  {},
	"static": {blocks: "system = false"},
	"excepted": {lists: map[string][]string{
		"capabilities": {"full_file"}, "paths.write": {"./"}, "paths.git": {"./"},
		"paths.blank": {"**/*.pem", "./a.txt"}, "paths.protect": {"./*/lock"}, "paths.except": {"./src"},
	}},
	"guarded": {
		lists: map[string][]string{
			"extends": {"std/secrets", "std/repo"}, "capabilities": {"file_read", "file_write", "network_read"}, "programs": {"git"},
			"paths.read": {"./"}, "paths.write": {"./out/"}, "paths.deny": {"./keys", "./keys/*.pem"}, "paths.protect": {"./out/lock"},
			"network.deny": {"*.example.org"}, "syscalls.deny": {"chmod"}, secretsList: {},
		},
		blocks: "egress \"api\" { hosts = [\"api.example.com\"] }\negress \"db.example.com\" { hosts = [\"db.example.com\"] }",
	},
}

func parse(t *testing.T, text string) policy.Access {
	t.Helper()
	access, err := policy.ParseAccess(text)
	if err != nil {
		t.Fatal(err)
	}
	return access
}

func TestTheEditAllowsTheAccess(t *testing.T) {
	for name, s := range sources {
		decider := s.load(t)
		for _, text := range []string{
			"read ./a.txt", "read ~/.ssh/config", "read ./keys/a.pem", "read /srv/a*b/${c}", "read /usr/bin/curl", "write ./src/a.go", "write ./out/lock",
			"write ./.git/hooks/pre-commit", "delete ./out/a", "delete ~/notes/a", "exec curl", "exec /usr/bin/curl", "exec ./build/tool", "spawn",
			"connect db.example.com:5432", "connect a.example.org:443", "connect 10.0.0.1:80", "connect localhost:3000", "connect [2001:db8::1]:22",
			"connect unix:/run/app.sock", "GET http://example.com:8080/a", "POST https://api.example.com/v1", "PUT https://new.example.com/a",
			"listen 3000", "syscall ptrace", "syscall fchmodat", "syscall fork", "env CI",
			"publish jobs.new queue.example.com:4222", "publish jobs.new a.example.org:4333",
		} {
			t.Run(name+"/"+text, func(t *testing.T) { checkEdit(t, s, decider, parse(t, text)) })
		}
		if diff := cmp.Diff(s.load(t).Policy().Grants(), decider.Policy().Grants(), cmp.Comparer(func(_, _ policy.Origin) bool { return true })); diff != "" {
			t.Errorf("suggesting changed the policy: %s", diff)
		}
	}
	for _, text := range []string{"secret KEY api.example.com", "secret KEY new.example.com"} {
		checkEdit(t, sources["guarded"], sources["guarded"].load(t), parse(t, text))
	}
}

func checkEdit(t *testing.T, s source, decider *policy.Decider, access policy.Access) {
	edit, err := For(decider, access)
	if err != nil {
		t.Fatal(err)
	}
	if got := s.apply(edit.Steps...).load(t).Decide(access); got.Effect != policy.Allow {
		t.Fatalf("after %q, %s gets %+v", edit, access, got)
	}
	for i, step := range edit.Steps {
		// Without a capability, or the rule that a secret names, the text does not load.
		if step.List == "capabilities" || step.Egress != nil && access.Verb == policy.SendSecret {
			continue
		}
		if got := s.apply(slices.Delete(slices.Clone(edit.Steps), i, i+1)...).load(t).Decide(access); got.Effect == policy.Allow {
			t.Errorf("%q works without %q", edit, step)
		}
	}
}

func TestExceptIsOfferedWhereItIsNarrowerAndWorks(t *testing.T) {
	s := source{lists: map[string][]string{
		"extends": {"std/secrets", "std/repo"}, "capabilities": {"full_file"}, "paths.write": {"./"}, "paths.blank": {"**/.env"}, "paths.deny": {"./keys"},
	}}
	for text, want := range map[string]string{
		"read ./a/.env":              `add "./a/.env" to paths.except`,
		"write ./.vscode/tasks.json": `add "./.vscode" to paths.except`,
		"read ./keys/a":              `remove "./keys" from paths.deny`,
		"read ./a*/.env":             `remove "**/.env" from paths.blank`,
	} {
		if edit, err := For(s.load(t), parse(t, text)); err != nil || !strings.HasPrefix(edit.String(), want) {
			t.Errorf("%s gets %q, %v; want %q", text, edit, err, want)
		}
	}
	child := source{lists: map[string][]string{"extends": {"parent"}, "capabilities": {"file_read"}, "paths.read": {"./"}}}
	child.after = `policy "parent" { extends = ["std/secrets"] }`
	if edit, err := For(child.load(t), parse(t, "read ./.env")); err != nil || !strings.HasPrefix(edit.String(), `remove "std/secrets"`) {
		t.Errorf("a parent's denial gets %q, %v", edit, err)
	}
}

func TestADeniedSubjectIsAddedToTheNATSRule(t *testing.T) {
	decider := source{lists: map[string][]string{"capabilities": {"queue_publish"}}, blocks: `
		egress "both" {
		  hosts    = ["a.example.com", "b.example.com"]
		  protocol = "nats"
		  subjects = ["logs.>"]
		}
		egress "a" {
		  hosts    = ["a.example.com"]
		  protocol = "nats"
		  subjects = ["jobs.old"]
		}`}.load(t)
	for _, test := range []struct {
		host, want string
		caveats    int
	}{
		{"a.example.com", `add "jobs.new" to the subjects of egress "a"`, 0},
		{"b.example.com", `add "jobs.new" to the subjects of egress "both"`, 1},
		{"c.example.com", `add egress "c.example.com" with hosts = ["c.example.com"], protocol = "nats", subjects = ["jobs.new"]`, 0},
	} {
		access := parse(t, "publish jobs.new "+test.host+":4222")
		edit, err := For(decider, access)
		if err != nil || edit.String() != test.want || len(edit.Caveats) != test.caveats {
			t.Fatalf("%s: got %q with %q, %v; want %q", access, edit, edit.Caveats, err, test.want)
		}
		edited := edit.Result.Decider(policy.AssumedLayout())
		if edited.Decide(access).Effect != policy.Allow || edited.Decide(parse(t, "publish jobs.other "+test.host+":4222")).Effect != policy.Deny {
			t.Errorf("%q does not allow exactly that subject", edit)
		}
		if decider.Decide(access).Effect != policy.Deny {
			t.Errorf("%q changed the original policy", edit)
		}
	}
	for _, subject := range []string{"jobs.*", "jobs.>", "$SYS.REQ.SERVER.PING"} {
		for _, server := range []string{"a.example.com:4222", "c.example.com:4222"} {
			if edit, err := For(decider, parse(t, "publish "+subject+" "+server)); err == nil {
				t.Errorf("%s on %s gets %q, but no rule can allow it", subject, server, edit)
			}
		}
	}
}

func TestNoEditIsOfferedThatCannotWork(t *testing.T) {
	s := sources["guarded"].apply(Step{Egress: &policy.Egress{
		Name: "cache", Protocol: policy.Redis, Hosts: []policy.HostRule{{Pattern: "localhost"}}, Ports: []policy.PortRange{{First: 6379, Last: 6379}},
	}}, Step{List: "capabilities", Entry: "cache_access"})
	for text, want := range map[string]string{
		"read ~/.local/state/sbxc/audit": "sbxc's own data",
		"read ~/.key":                    `the file of secret "KEY"`,
		"env KEY":                        `secret "KEY"`,
		"secret OTHER api.example.com":   "no secret",
		"syscall clone3":                 "ENOSYS",
		"GET http://localhost:6379/":     "only redis",
		"publish a localhost:6379":       "only redis",
		"listen 6379":                    "only one way",
		"connect 224.0.0.1:80":           "no egress rule",
	} {
		if edit, err := For(s.load(t).Policy().Decider(policy.AssumedLayout()), parse(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gets %q and %v, want an error with %q", text, edit, err, want)
		}
	}
}
