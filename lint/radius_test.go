package lint_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

func mentions(statements []lint.Statement, text string) bool {
	return slices.ContainsFunc(statements, func(s lint.Statement) bool { return strings.Contains(s.Text, text) })
}

// refutes reports whether an access that reaches the host makes a "cannot" false.
func refutes(text string, a policy.Access, tree *policy.Tree) bool {
	network := a.Verb == policy.Connect || a.Verb == policy.Request
	abs := policy.AssumedLayout().Resolve(a.Path)
	switch {
	case text == "read any file of the host":
		return a.Verb == policy.Read
	case text == "change any file of the host":
		// The system base allows writes to a few devices, such as /dev/null.
		ownGrant := func(g *policy.Grant) bool { return !g.System && g.Rights.Has(policy.MayWrite) }
		return (a.Verb == policy.Write || a.Verb == policy.Delete) && slices.ContainsFunc(tree.At(abs).Region().Grants, ownGrant)
	case strings.HasPrefix(text, "delete or rename"):
		return a.Verb == policy.Delete
	case strings.HasPrefix(text, "use the network"):
		return network || a.Verb == policy.Listen || a.Verb == policy.ConnectUnix
	case text == "connect to any host or port":
		return network
	case strings.HasPrefix(text, "reach private networks"):
		addr, isAddress := a.Host.Addr()
		return network && (a.Host == policy.Localhost || isAddress && policy.Classify(addr) != policy.PublicAddress)
	case strings.Contains(text, "credential stores"):
		return a.Verb == policy.Read && (strings.HasPrefix(abs, "/home/user/.ssh/") || strings.HasPrefix(abs, "/root/.ssh/"))
	case text == "start child processes":
		return a.Verb == policy.Spawn
	case text == "start any program directly":
		return a.Verb == policy.Exec
	}
	return false
}

func TestRadiusAgreesWithDecide(t *testing.T) {
	universe := randpolicy.Default()
	universe.Roots, universe.Names = []string{"./", "~/", "/", "/root/"}, []string{".ssh", "id_ed25519", "a"}
	accesses, cannots := universe.Accesses(3), 0
	for seed := range 200 {
		p := universe.Policy().Example(seed)
		decider := p.Decider(policy.AssumedLayout())
		result := checkOne(lint.Subject{Policy: p, File: "p.sbx"})
		expect := func(statements []lint.Statement, want func(policy.Decision) bool) {
			for _, s := range statements {
				if s.Witness.Verb != "" && !want(decider.Decide(s.Witness)) {
					t.Errorf("seed %d: %q has the witness %q, which gets %+v", seed, s.Text, s.Witness, decider.Decide(s.Witness))
				}
			}
		}
		expect(slices.Concat(result.Can, result.Chains), func(d policy.Decision) bool { return d.Effect != policy.Deny })
		expect(result.Guarded, func(d policy.Decision) bool { return d.Guarded })
		expect(result.Cannot, func(d policy.Decision) bool { return d.Effect == policy.Deny && !d.Guarded })
		for _, f := range result.Findings {
			checkWitness(t, p, f)
		}
		cannots += len(result.Cannot)
		for _, a := range accesses {
			d := decider.Decide(a)
			for _, s := range result.Cannot {
				if d.ReachesHost() && refutes(s.Text, a, decider.Tree()) {
					t.Fatalf("seed %d: it cannot %s, yet %s: %s", seed, s.Text, a, d.Reason)
				}
			}
		}
	}
	if cannots < 500 {
		t.Errorf("only %d denials were tried", cannots)
	}
}

func TestCheckAcceptsAnyPolicyWithAnyBase(t *testing.T) {
	policies := randpolicy.Default().Policy()
	pairs := rapid.SliceOfN(policies, 3, 3)
	for seed := range 100 {
		p := pairs.Example(seed)
		results := lint.Check([]lint.Subject{
			{Policy: p[0], File: "a.sbx", Base: &lint.Base{Policy: p[1]}, Boundary: p[2]},
			{Policy: p[1], File: "b.sbx", Base: &lint.Base{Policy: p[1]}, Boundary: p[1]},
		}, options)
		if gained := len(findingsOf(results[0], "access-widened")) > 0; gained != results[0].Change.Widens() {
			t.Errorf("seed %d: the findings disagree with %+v", seed, results[0].Change)
		}
		if found := slices.Concat(findingsOf(results[1], "access-widened"), findingsOf(results[1], "boundary-exceeded")); len(found) > 0 {
			t.Errorf("seed %d: a policy exceeds itself: %+v", seed, found)
		}
	}
}

func TestRadiusStatesItsCaveats(t *testing.T) {
	for text, want := range map[string]string{
		"": "read the system base",
		`capabilities = ["file_write"]; ` + paths(`write = ["./out/"]`): "emptying a file",
		egress(`"a.example.com"`, `methods = ["GET"]`):                  "a GET can carry data out in its URL",
		anAPI: "open a tunnel to api.example.com",
		egress(`"db.example.com"`, `protocol = "postgres"`):      "the database role",
		egress(`"a.example.com"`, `approve = true`):              "if a person approves",
		anAPI + `secret "T" { env = "AWS_KEY"; egress = ["e"] }`: "T (from AWS_KEY) at api.example.com",
		egress(`"a.example.com"`, `private = true`):              "also at a private address",
		`programs = ["python3"]`:                                 "any code that it passes to an interpreter",
	} {
		if _, result := check(t, text); !mentions(result.Can, want) {
			t.Errorf("%s\nwant %q in %+v", text, want, result.Can)
		}
	}
	if _, result := check(t, paths(`read = ["/data"]`)); !strings.Contains(strings.Join(result.Notes, " "), "is a symbolic link") {
		t.Errorf("no note about links in %q", result.Notes)
	}
	if _, result := check(t, paths(`read = ["./docs"]`)+anAPI); !mentions(result.Chains, "read ./docs, and send that to api.example.com") {
		t.Errorf("no chain in %+v", result.Chains)
	}
}

func TestDenialIsOmittedWhenItCanBeBypassed(t *testing.T) {
	const sealed = `capabilities = ["file_read", "file_write", "network_write"]; `
	for text, denial := range map[string]string{
		socket("/run/docker.sock"):           "",
		paths(`write = ["/proc/sys"]`):       "",
		paths(`read = ["/dev/sda"]`):         "",
		`syscalls { allow = ["@io_uring"] }`: "start child processes",
		paths(`read = ["/proc"]`):            "variables",
		paths(`read = ["~/.ssh/id_work"]`):   "credential stores",
		`network { listen = [3000] }`:        "use the network",
	} {
		_, before := check(t, sealed)
		if _, after := check(t, sealed+text); !mentions(before.Cannot, denial) || mentions(after.Cannot, denial) {
			t.Errorf("%s\nwant no denial of %q, got %+v", text, denial, after.Cannot)
		}
	}
	drifted := subject(t, "")
	drifted.Drifted = []string{"cgroup.json"}
	if result := checkOne(drifted); len(result.Cannot) > 0 || !strings.Contains(result.Notes[0], "cgroup.json") {
		t.Errorf("a bundle that drifted gets %+v", result.Radius)
	}
}

func TestHugePolicyIsListedWholeAndFoldsToShortLines(t *testing.T) {
	var text strings.Builder
	for i := range 300 {
		fmt.Fprintf(&text, `egress "e%d" { hosts = ["h%[1]d.example.com"] }; secret "S%[1]d" { env = "S%[1]d"; egress = ["e%[1]d"] }; `, i)
	}
	list := func(format string) string {
		var items []string
		for i := range 300 {
			items = append(items, fmt.Sprintf(`"`+format+`"`, i))
		}
		return "[" + strings.Join(items, ",") + "]"
	}
	long := strings.Repeat("long", 200)
	_, result := check(t, text.String()+paths("read = "+list("./"+long+"%d")+"; write = "+list("./w%d")+"; deny = "+list("./w%d/k")))
	fold := result.Folder()
	for _, s := range slices.Concat(result.Can, result.Guarded, result.Cannot, result.Chains) {
		if short := fold(s.Text); len(short) > 300 || isCut.MatchString(s.Text) {
			t.Errorf("%.300s is folded to %.400s", s.Text, short)
		}
	}
	for _, last := range []string{long + "299", "./w299/k", "send any request to h299.example.com", "S299 at h299.example.com"} {
		if !mentions(slices.Concat(result.Can, result.Guarded), last) {
			t.Errorf("no statement has %s", last)
		}
	}
}

var isCut = regexp.MustCompile(`\d+ more|…`)

func TestFoldingCountsWhatItLeavesOut(t *testing.T) {
	_, result := check(t, paths(`read = ["./a", "./b", "./c", "./d", "./e"]; write = ["./w", "./x"]`)+anAPI)
	fold := result.Folder()
	for whole, want := range map[string]string{
		"read ./a, ./b, ./c, ./d and ./e":     "read ./a, ./b, ./c and 2 more",
		"read, change and delete ./w and ./x": "read, change and delete ./w and ./x",
	} {
		if !mentions(result.Can, whole) || fold(whole) != want {
			t.Errorf("%q is folded to %q, in %+v", whole, fold(whole), result.Can)
		}
	}
}

func TestAtWorstNamesTheWorstFirst(t *testing.T) {
	docs := paths(`read = ["./docs"]`)
	for text, want := range map[string]string{
		paths(`read = ["~/.ssh"]`) + anAPI:                                   "read SSH keys, and send them to api.example.com",
		paths(`read = ["~/.ssh"]`):                                           "read SSH keys, and print them",
		docs + anAPI + `env { pass = ["CI", "GITHUB_TOKEN"] }`:               "read the credentials in GITHUB_TOKEN, and send them to api.example.com",
		docs + anAPI + `env { pass = ["*"] }`:                                "read every credential in the caller's environment, and send",
		docs + anAPI + `env { set = { DB_PASSWORD = "a1B2a1B2a1B2" } }`:      "the policy sets in DB_PASSWORD, and send them",
		docs + anAPI + `secret "T" { env = "GITHUB_TOKEN"; egress = ["e"] }`: "send the real value of T to api.example.com",
		docs + anAPI + `syscalls { allow = ["@io_uring"] }`:                  "attack the kernel",
		docs + anAPI + `secret "T" { env = "OWN_KEY"; egress = ["e"] }`:      "read ./docs, and send that",
		paths(`read = ["/var/lib/mysql"]`) + anAPI:                           "read a database's files, and send that",
		docs + egress(`"169.254.169.254"`, ""):                               "cloud credentials",
		paths(`write = ["./.git/hooks"]`) + anAPI:                            "plant code",
		paths(`read = ["~/.ssh"]`) + socket("/run/docker.sock"):              "take over the host",
	} {
		if _, result := check(t, text); len(result.Chains) == 0 || !strings.Contains(result.Chains[0].Text, want) {
			t.Errorf("%s\nwant %q first in %+v", text, want, result.Chains)
		}
	}
}

func TestChangingAGuardedPathIsAlwaysDenied(t *testing.T) {
	_, result := check(t, paths(`write = ["./"]; protect = ["./a"]; deny = ["**/.key"]`))
	if !mentions(result.Cannot, "create or change ./a and **/.key") {
		t.Errorf("cannot: %+v", result.Cannot)
	}
	if !mentions(result.Guarded, "read **/.key") || mentions(result.Guarded, "change") || mentions(result.Guarded, "./a") {
		t.Errorf("guarded: %+v", result.Guarded)
	}
	if _, result := check(t, paths(`write = ["./"]`)); mentions(result.Cannot, "create or change") {
		t.Errorf("without a guard, cannot: %+v", result.Cannot)
	}
}

func TestRadiusSaysThatGitStillHoldsADeniedFile(t *testing.T) {
	for entries, want := range map[string]bool{
		`read = ["./"]; blank = ["**/.env"]`:          true,
		`read = ["./"]; deny = ["./key"]`:             true,
		`read = ["./"]; deny = ["./key", "./.git"]`:   false,
		`read = ["./src"]; deny = ["./src/key"]`:      false,
		`read = ["./", "~/a"]; deny = ["~/a/secret"]`: false,
	} {
		if _, result := check(t, paths(entries)); strings.Contains(strings.Join(result.Notes, " "), "read that version from .git") != want {
			t.Errorf("with %s the notes are %q", entries, result.Notes)
		}
	}
}

func TestRadiusOfBlankExceptApproveGitAndDisk(t *testing.T) {
	_, result := check(t, paths(`write = ["./"]; blank = ["**/.env"]; protect = ["./a", "./b"]; except = ["**/vendor", "./a"]; approve = ["./db"]; git = ["./"]`)+
		`quota { disk = "5GiB" }`)
	for want, statements := range map[string][]lint.Statement{
		"read **/.env, except in **/vendor and ./a":                     result.Guarded,
		"read .env files, except in **/vendor and ./a":                  result.Guarded,
		"create or change ./b and **/.env, except in **/vendor and ./a": result.Cannot,
		"settings of a git repository in the workspace":                 result.Cannot,
		"change ./db only if a person approves":                         result.Can,
		"add 5GiB to the disk":                                          result.Can,
	} {
		if !mentions(statements, want) {
			t.Errorf("want %q in %+v", want, statements)
		}
	}
}

func TestNotesOnWriteGrants(t *testing.T) {
	const links, nested = "Hard links can lead out of ", "git repository below the top"
	for _, c := range []struct {
		entries, note string
		want          bool
	}{
		{`write = ["./"]`, links + "the workspace:", true},
		{`write = ["./a", "./b"]; protect = ["./a/x"]`, links + "./b:", true},
		{`write = ["./"]; scratch = ["./a"]; protect = ["./a/x"]`, links + "the workspace:", true},
		{`write = ["./", "./a"]; protect = ["./b"]`, links, false},
		{`write = ["./a", "./b"]; deny = ["**/.env"]`, links, false},
		{`read = ["./"]`, links, false},
		{`write = ["./a", "./b"]; blank = ["**/.env"]; except = ["./b"]`, links + "./b:", true},
		{`write = ["./"]; protect = ["./a"]; except = ["./a"]`, links, true},
		{`write = ["./a", "./b"]; approve = ["./a/x"]`, links + "./b:", true},
		{`write = ["./a", "~/b"]; git = ["./"]`, links, false},
		{`write = ["./"] }; undo { keep = "1d"`, links, false},
		{`write = ["./"]; git = ["./"]`, nested, false},
		{`write = ["./"]; git = ["./"]`, "hook that already exists may still run", true},
		{`read = ["./"]; git = ["./"]`, "hook that already exists", false},
		{`write = ["./"]; protect = ["./.git/config"]`, nested, true},
		{`write = ["./"]; protect = ["**/.git"]`, nested, true},
		{`read = ["./"]; protect = ["./.git/config"]`, nested, false},
	} {
		_, result := check(t, paths(c.entries))
		if got := strings.Contains(strings.Join(result.Notes, "\n"), c.note); got != c.want {
			t.Errorf("%s: want %q to be noted: %v, got %q", c.entries, c.note, c.want, result.Notes)
		}
	}
}

func TestTheRadiusMentionsWebSocketsWhereAGetCanOpenOne(t *testing.T) {
	for capability, want := range map[string]bool{"network_read": false, "full_network": true} {
		_, result := check(t, egress(`"api.example.com"`, `methods = ["GET"]`)+`capabilities = ["`+capability+`"]`)
		if slices.ContainsFunc(result.Can, func(s lint.Statement) bool { return strings.Contains(s.Text, "WebSocket") }) != want {
			t.Errorf("with %s the workload can %+v", capability, result.Can)
		}
	}
}
