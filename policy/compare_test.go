package policy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func changeLines(changes []policy.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, c.Witness+" :: "+c.Text)
	}
	return lines
}

func checkGains(t *testing.T, c policy.Comparison, want ...string) {
	t.Helper()
	if got := changeLines(c.Gained); !slices.Equal(got, want) || c.Undecided != nil {
		t.Errorf("undecided %q, gained\n\t%s\nwant\n\t%s", c.Undecided, strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// Each row is the old policy, the new one, and the gains as WITNESS :: TEXT.
func checkRows(t *testing.T, rows [][]string) {
	for _, row := range rows {
		t.Run(row[0]+" => "+row[1], func(t *testing.T) {
			older, newer := sketch(t, row[0]), sketch(t, row[1])
			checkGains(t, policy.Compare(older, newer, policy.AssumedLayout()), row[2:]...)
			if lost := changeLines(policy.Compare(newer, older, policy.AssumedLayout()).Lost); !t.Failed() && !slices.Equal(lost, row[2:]) {
				t.Errorf("the reverse loses %q", lost)
			}
		})
	}
}

func TestFileGains(t *testing.T) {
	const relocatedSuffix = ", if the workspace or the home folder lies elsewhere"
	checkRows(t, [][]string{
		{"read ./", "read ./a | read ./b"},
		{"", "write ./out | can file_delete | deny **/.env | protect ./out/a", "write ./out :: read, write and delete ./out"},
		{"read ./a | read ./b", "write ./", "write ./ :: read and write ./"},
		{"", "read ./a | execute ./b", "exec ./b :: read and execute ./b", "read ./a :: read ./a"},
		{"write ./a | write ./b", "write ./a | write ./b | can file_delete", "delete ./a :: delete and rename where it can write"},
		{"read ~/.config | deny ~/.ssh", "read ~/", "read ~/ :: read ~/", `read ~/.ssh :: read what paths.deny "~/.ssh" covers`},
		{"read ./a | read ./b | deny **/.env", "read ./a | read ./b", `read ./a/.env :: read what paths.deny "**/.env" covers`},
		{"write ./ | deny ./a", "write ./ | protect ./a", `read ./a :: read what paths.deny "./a" covers`},
		{"read ./ | deny **/*.key", "read ./ | deny ./*.key | deny ./*/*.key", `read ./*/*/*.key :: read what paths.deny "**/*.key" covers`},
		{"read ./ | deny **/*.key", "read ./ | deny ./*.key | deny ./*/**/*key"},
		{"deny /etc/*-17", "", `read /etc/java-*-17 :: read what paths.deny "/etc/*-17" covers`},
		{"read ./ | deny **/a", "read ./ | deny ./a", `read ./*/a :: read what paths.deny "**/a" covers`},
		{"deny ./a", ""},
		{"can file_delete | write ./ | protect ./a/b", "can file_delete | write ./ | protect ./*/b", `delete ./a :: move the folders that lead to paths.protect "./a/b"`},
		{"write ./ | scratch ./a", "write ./ | deny ./a", "guarded write ./a :: race a guard to read and write ./a through ./"},
		{"read ./ | scratch ./a", "read ./ | deny ./a", "guarded read ./a :: race a guard to read ./a through ./"},
		{"read ~/ | scratch ~/.ssh | scratch ~/.aws", "read ~/", "read ~/.aws :: read ~/.aws through ~/", "read ~/.ssh :: read ~/.ssh through ~/"},
		{"", "read /tmp", "read /tmp :: read /tmp"},
		{"", "state ~/.cache", "keep ~/.cache :: read, write, delete and execute ~/.cache as state that is kept between runs"},
		{"", "scratch /data", "write /data :: read, write, delete and execute /data as private scratch"},
		{"nosystem", "", "write /dev/full :: use the system's programs, libraries and scratch"},
		{"socket /var/run/a.sock", "socket /run/a.sock | socket /run/b.sock", "connect unix:/run/b.sock :: connect to the host's socket /run/b.sock"},

		{"read ~/", "read ~/ | read ./", "read ./ :: read ./" + relocatedSuffix},
		{"read /home/user/a", "read ~/a", "read ~/a :: read ~/a" + relocatedSuffix},
		{"read ~/ | deny ~/.ssh", "read ~/ | deny /home/user/.ssh", `read ~/.ssh :: read what paths.deny "~/.ssh" covers` + relocatedSuffix},
		{"read /", "read / | read ./"},

		{"programs git", "programs git curl", "exec curl :: run curl"},
		{"programs", "programs git", "exec git :: run git"},
		{"programs git", "", "exec sh :: run any program"},
		{"programs /usr/bin/git", "programs git", "exec /usr/bin/*/git :: run git"},
		{"programs git | read ./", "programs git | execute ./ | deny ./git", "exec ./*/git :: execute ./"},
		{"programs git", "programs git | read /usr/bin", "read /usr/bin/* :: read /usr/bin"},
		{"programs a.sh | deny /usr/bin/*.sh", "programs a.sh", `exec /usr/bin/*.sh/a.sh :: read and execute what paths.deny "/usr/bin/*.sh" covers`},
	})
}

func TestNetworkGains(t *testing.T) {
	const write = " | can network_write"
	checkRows(t, [][]string{
		{"egress *.example.com ports=80-90", "egress a.example.com ports=80-85,86-90"},
		{"egress 203.0.113.0/25,203.0.113.128/25", "egress 203.0.113.0/24"},
		{"", "egress a.example,b.example methods=GET paths=/a,/b",
			"connect a.example:443 :: send GET to a.example:443 at /a and /b", "connect b.example:443 :: send GET to b.example:443 at /a and /b"},
		{"egress any.example.com", "egress *.example.com", "connect any-2.example.com:443 :: send GET, HEAD and OPTIONS to *.example.com:443"},
		{"egress 203.0.113.0/25 tcp", "egress 203.0.113.0/24 tcp", "connect 203.0.113.128:443 :: send anything to 203.0.113.0/24:443"},
		{"egress * tcp", "egress * tcp | egress 10.0.0.0/8 tcp", "connect 10.0.0.0:443 :: send anything to 10.0.0.0/8:443"},
		{"egress a.example tcp ports=80-85", "egress a.example tcp ports=80-90", "connect a.example:86 :: send anything to a.example:80-90"},
		{"egress * | block *.example.com", "egress *", `connect any.example.com:443 :: reach what network.deny "*.example.com" blocks`},
		{"egress a.example | block 203.0.113.0/24", "egress a.example", `connect a.example:443 at 203.0.113.0 :: reach what network.deny "203.0.113.0/24" blocks`},
		{"egress a.example | block 10.0.0.0/8", "egress a.example"},
		{"egress a.example tcp", "egress a.example tcp private", "connect a.example:443 at 10.0.0.0 :: send anything to a.example:443 when the name leads to a private address"},
		{"egress a.example", "egress a.example tcp", "connect a.example:443 as tcp :: send anything to a.example:443"},
		{"egress a.example tcp", "egress a.example postgres"},

		{"egress a.example", "egress a.example" + write, "POST https://a.example/** :: send any request to a.example:443"},
		{"egress a.example methods=GET", "egress a.example methods=GET" + write, "connect a.example:443 as a WebSocket :: open a WebSocket where it can send requests"},
		{"egress a.example methods=GET paths=/a/*", "egress a.example methods=GET paths=/a/**", "GET https://a.example/a :: send GET to a.example:443 at /a/**"},
		{"egress a.example paths=/*,/*/*/**", "egress a.example paths=/**"},
		{"egress a.example methods=GET paths=/a | egress a.example methods=HEAD paths=/b", "egress a.example methods=GET,HEAD paths=/a,/b",
			"GET https://a.example/b :: send GET and HEAD to a.example:443 at /a and /b"},
		{"egress a.example tcp approve", "egress a.example tcp", "connect a.example:443 :: send anything to a.example:443 without approval"},
		{"", "egress a.example tcp approve", "connect a.example:443 :: send anything to a.example:443, once approved"},
		{"egress a.example methods=GET paths=/a* | egress a.example paths=/*b approve", "egress a.example methods=GET paths=/a*",
			"GET https://a.example/a*b :: send GET to a.example:443 at /a* without approval"},
		{"egress a.example secret=KEY" + write, "egress a.example" + write, "connect a.example:443 uninspected :: reach a.example:443 through a tunnel that is not inspected"},

		{"egress a.example postgres", "egress a.example postgres | can database_write", "connect a.example:443 to write :: write to the databases that it can reach"},
		{"egress a.example nats subjects=a.*", "egress a.example nats subjects=a.b,a.>", "connect a.example:443 to publish a.> :: publish to a.> at a.example:443"},
		{"egress a.example nats subjects=a.*,a.*.>", "egress a.example nats subjects=a.>"},

		{"egress a.example secret=KEY | egress b.example methods=GET", "egress a.example secret=KEY | egress b.example methods=GET secret=KEY",
			"secret KEY b.example :: send GET to b.example:443 with the secret KEY"},
		{"egress a.example methods=GET secret=KEY | egress a.example", "egress a.example methods=GET,HEAD secret=KEY | egress a.example",
			"HEAD https://a.example/** with KEY :: send HEAD to a.example:443 with the secret KEY"},
	})
}

func TestProcessGains(t *testing.T) {
	checkRows(t, [][]string{
		{"", "can file_write | can network_write"},
		{"", "can spawn_process", "spawn :: start child processes"},
		{"listen 1", "listen 1 | listen 2", "listen 2 :: listen on port 2 of the host's loopback"},
		{"", "syscall bpf", "syscall bpf :: make the system call bpf"},
		{"nosyscall chmod", "", "syscall chmod :: make the system calls chmod, fchmod, fchmodat and fchmodat2"},
		{"pass A*", "pass AB* | pass *B", "env *B :: read the caller's variables that match *B"},
		{"pass * | set A=1", "pass *", "env A :: read the caller's variable A"},
		{"set A=1", "set A=2", "env.set A :: start with A set to a new value (digest d4735e3a265e16ee)"},
	})
}

func limited() *policy.Policy {
	return &policy.Policy{
		Isolation: policy.GVisor,
		Quotas:    map[policy.QuotaName]policy.Limit{policy.QuotaMemory: {Value: 1 << 20, Text: "1MiB"}},
		Secrets:   []policy.Secret{{Name: "KEY", Env: "KEY"}},
		Pools:     []policy.Pool{{Name: "a", Sandboxes: 2, Memory: 100}},
		Input:     &policy.Input{MaxSize: &policy.Limit{Value: 10, Text: "10B"}, Schema: `{"a":1,"b":2}`, Reject: []string{"x"}},
		Output:    &policy.Output{Redact: []policy.Stream{policy.Stdout}},
	}
}

func TestGainsOutsideTheNotation(t *testing.T) {
	for _, c := range []struct {
		edit              func(*policy.Policy)
		gained, exceeding string
	}{
		{func(p *policy.Policy) { p.Isolation = policy.MicroVM }, "", ""},
		{func(p *policy.Policy) { p.Isolation = policy.Wasm }, "isolation wasm", "="},
		{func(p *policy.Policy) { p.Quotas = nil }, "quota.memory 512MiB", "="},
		{func(p *policy.Policy) { p.Quotas[policy.QuotaCPU] = policy.Limit{Unlimited: true, Text: "unlimited"} }, "quota.cpu unlimited", ""},
		{func(p *policy.Policy) { p.Pools[0].Sandboxes = 3 }, "pool a 3 sandboxes", "="},
		{func(p *policy.Policy) { p.Pools[0].Name = "b" }, "pool a unlimited bytes, pool a unlimited sandboxes", "="},
		{func(p *policy.Policy) { p.Input = nil }, "input matching x, input.max_size unlimited, input.schema none", "="},
		{func(p *policy.Policy) { p.Input.Schema = `{ "b": 2, "a": 1 }` }, "", ""},
		{func(p *policy.Policy) { p.Input.Schema = `{}` }, "input.schema ca3d163bab055381", "="},
		{func(p *policy.Policy) { p.Output.Redact[0] = policy.Stderr }, "output stdout unmasked", "="},
		{func(p *policy.Policy) { p.Env.Set = []policy.EnvValue{{Name: "A"}} }, "env.set A", ""},
		{func(p *policy.Policy) { p.Secrets[0].Env = "OTHER" }, "secret KEY from env OTHER", "="},
		{func(p *policy.Policy) { p.Secrets[0].Name = "NEW" }, "secret NEW from env KEY", ""},
		{func(p *policy.Policy) { p.Secrets[0] = policy.Secret{Name: "NEW", File: "~/.key"} }, "secret NEW from file ~/.key", "="},
		{func(p *policy.Policy) { p.Secrets[0] = policy.Secret{Name: "KEY", Command: []string{"a b"}} }, `secret KEY from command ["a b"]`, "="},
	} {
		witnesses := func(c policy.Comparison) string {
			var all []string
			for _, change := range c.Gained {
				all = append(all, change.Witness)
			}
			return strings.Join(all, ", ")
		}
		edited := limited()
		c.edit(edited)
		if got := witnesses(policy.Compare(limited(), edited, policy.AssumedLayout())); got != c.gained {
			t.Errorf("gained %q, want %q", got, c.gained)
		}
		want := strings.Replace(c.exceeding, "=", c.gained, 1)
		if got := witnesses(policy.Exceeds(edited, limited(), policy.AssumedLayout())); got != want {
			t.Errorf("%s: exceeds the boundary by %q, want %q", c.gained, got, want)
		}
	}
}

func TestBoundaryLimitsOnlyTheSecretsThatItNames(t *testing.T) {
	p := sketch(t, "egress b.example methods=GET secret=KEY")
	checkGains(t, policy.Exceeds(p, sketch(t, "egress *"), policy.AssumedLayout()))
	checkGains(t, policy.Exceeds(p, sketch(t, "egress * | egress a.example secret=KEY"), policy.AssumedLayout()),
		"secret KEY b.example :: send GET to b.example:443 with the secret KEY")
}

func TestExhaustedSearchCountsAsWider(t *testing.T) {
	// Each ** of the new pattern can take any of 41 lengths.
	older := sketch(t, "egress a.example paths=/**/z,"+strings.Repeat("/x", 40))
	newer := sketch(t, "egress a.example paths="+strings.Repeat("/**/a", 12)+"/z")
	c := policy.Compare(older, newer, policy.AssumedLayout())
	if len(c.Gained) > 0 || len(c.Undecided) != 1 || !c.Widens() || !slices.Contains([]policy.Verdict{policy.Wider, policy.Mixed}, c.Verdict()) {
		t.Errorf("%s: %+v", c.Verdict(), c)
	}
}

func TestGainsThroughExceptApproveGitAndUndo(t *testing.T) {
	const release = "protect ./.git/hooks | protect ./.git/config | protect ./.git/commondir"
	checkRows(t, [][]string{
		{"read ./ | deny **/.env", "read ./ | blank **/.env"},
		{"read ./ | blank **/.env | except **/a", "read ./ | deny **/.env | except **/a/b"},
		{"read ./ | deny **/a | deny **/b", "read ./ | deny **/a | deny **/b | except **/c", `read ./c/a :: read what is guarded in paths.except "**/c"`},
		{
			"read ./ | deny **/a", "read ./ | deny **/a | except ./b | except ./c",
			`read ./b/a :: read what is guarded in paths.except "./b"`, `read ./c/a :: read what is guarded in paths.except "./c"`,
		},
		{"read ./ | deny **/.env.*", "read ./ | deny **/.env.* | except **/*.md", `read ./.env.*.md :: read what is guarded in paths.except "**/*.md"`},
		{"read ./ | deny **/a | except ./b", "read ./ | except ./b", `read ./a :: read what paths.deny "**/a" covers`},

		{"write ./ | approve ./a", "write ./", `write ./a :: write what paths.approve "./a" covers without approval`},
		{"write ./ | approve **/*.tf", "write ./ | approve ./*.tf", `write ./*/*.tf :: write what paths.approve "**/*.tf" covers without approval`},
		{"write ./ | protect ./a", "write ./ | approve ./a", `write ./a :: write what paths.protect "./a" covers with approval`},
		{"write ./ | approve ./a", "write ./ | protect ./a"},

		{"write ./ | git ./", "write ./", "write ./.git/config :: change what the host's git runs in ./"},
		{"write ./ | git ./", "write ./ | protect **/.git", "git ./ :: change what the host's git runs in ./"},
		{"write ./ | git ./", "write ./a", "write ./a/.git/config :: change what the host's git runs in ./"},
		{"write ./ | git ./", "read ./"},
		{"write ./ | git ./ | protect ./*", "write ./ | git ./ | protect ./* | except ./**/.git", `write ./.git/* :: write what is guarded in paths.except "./**/.git"`},
		{"write ./ | git ./a", "write ./ | git ./", `write ./a/.git :: write what paths.git "./a" covers`},
		{"write ./ | protect ./.git/hooks/*.sample | " + release, "write ./ | git ./"},
		{"write ./ | protect ./.git/modules/*/config", "write ./ | git ./", `write ./.git/modules/logs/config :: write what paths.protect "./.git/modules/*/config" covers`},

		{"undo 24h 1024", "", "undo none :: make changes that cannot be undone"},
		{"undo 48h 2048", "undo 90m 1000", "undo.keep 90m :: run with undo.keep at 90m instead of 2d", "undo.size 1KB :: run with undo.size at 1KB instead of 2KiB"},
		{"undo 1h 1", "undo 2h 2"},
	})
}
