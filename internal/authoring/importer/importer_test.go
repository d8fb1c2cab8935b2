package importer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// importCase has a source, what its policy must allow and deny, and what the policy's text must contain. Each list is separated by commas.
type importCase struct{ name, file, text, allow, deny, says string }

func run(t testing.TB, file, text string) (*Result, error) {
	path := filepath.Join(t.TempDir(), file)
	lab.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lab.Check(t, os.WriteFile(path, []byte(text), 0o644))
	return Import(Request{Path: path})
}

func each(list string, visit func(string)) {
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			visit(entry)
		}
	}
}

func load(t testing.TB, text []byte) *policy.Policy {
	file, err := lang.Load("/nonexistent/p.sbx", lang.Options{Source: sbxfile.Overlay{"/nonexistent/p.sbx": text}})
	lab.Check(t, err)
	return file.Policies[0]
}

var cases = []importCase{
	{"sandbox-runtime", "srt.json", `{
		// A comment, and a trailing comma.
		"network": {"allowedDomains": ["api.example.com", "*.example.org", "git.example.com:22", "localhost"], "deniedDomains": ["bad.example.org", "*:25"]},
		"filesystem": {"allowWrite": [".", "/tmp", "/srv/out/**", "build/*.o", "../other"], "denyWrite": [".env", "conf/[ab].json", "../other/x"],
			"denyRead": ["~/.ssh", "**.pem", "key?"],},
		"future": true}`,
		`write ./a, delete ./a, write /srv/out/a, read ./.env, exec ./tool, POST https://api.example.com/, GET https://a.b.example.org/, connect git.example.com:22, spawn`,
		`write ./.env, write ./conf/a.json, read ./x/y/a.pem, read ./a.pem, read ./key1, read ~/.ssh/id, write ./.git/hooks/a, write ./x/.git/config, write ./.bashrc,
		write ./.claude/agents/a, write ~/other/a, GET https://example.org/, GET https://bad.example.org/, connect git.example.com:443, connect localhost:443, env PATH2`,
		`build/*.o, every port but 443, future`},
	{"a home directory that is shown again in part", "srt.json", `{"filesystem": {"denyRead": ["/"], "allowRead": [".", "/usr", "/lib", "~/docs"], "allowWrite": []}}`,
		`read ./a, read ~/docs/a, read /usr/bin/env`, `read ~/a, write ./a, read /etc/os-release`, ``},
	{"a denial that a policy cannot open again", "srt.json", `{"filesystem": {"denyRead": ["data"], "allowRead": ["data/public"]}}`,
		`read ./a`, `read ./data/a, read ./data/public/a`, `overrides every grant`},
	{"a proxy of its own", "srt.json", `{"network": {"allowedDomains": ["a.example.com"], "httpProxyPort": 8080}}`, `read ./a`, `GET https://a.example.com/`, `httpProxyPort`},
	{"Claude Code with its sandbox", ".claude/settings.json", `{
		"env": {"MODE": "${x}", "API_TOKEN": "hunter2"},
		"permissions": {
			"allow": ["Bash(npm test:*)", "Edit(//srv/out/**)", "Read(~/docs/**)", "Edit(/src/**/*.ts)", "WebFetch(domain:docs.example.com)", "Write(//srv/no)"],
			"ask": ["Edit(/migrations/**)", "Read(/notes)"],
			"deny": ["Read(*.key)", "Read(./secrets/**)", "Edit(/Makefile)", "Bash(curl:*)", "Bash(git push:*)", "WebFetch(domain:bad.example.com)"]},
		"sandbox": {"enabled": true, "excludedCommands": ["docker"], "network": {"allowedDomains": ["*.example.com"]},
			"credentials": {"files": [{"path": "./token.txt", "mode": "deny"}]}}}`,
		`write ./a, write /srv/out/a, read ~/docs/a, GET https://docs.example.com/, POST https://a.example.com/, read ./Makefile, exec wget`,
		`read ./a/b.key, read ./secrets/a, read ./a/secrets/b, write ./Makefile, write ./migrations/1, read ./notes, exec curl, GET https://bad.example.com/,
		write ~/docs/a, write /srv/no, write ./.claude/settings.json, write ./HEAD, read ./token.txt`,
		`Bash(git push:*), excludedCommands docker, API_TOKEN: it may be a credential, "$${x}"`},
	{"Claude Code that asks before an edit", "settings.json", `{"permissions": {"allow": ["Edit(docs/**)", "WebFetch(domain:a.example.com)"]}}`,
		`read ./a, write ./docs/a, GET https://a.example.com/`, `write ./a, POST https://a.example.com/`, `asks first`},
	{"Claude Code without its tools", "settings.json", `{"permissions": {"deny": ["Edit", "Bash"]}, "sandbox": {"enabled": true, "filesystem": {"allowWrite": ["/srv"]}}}`,
		`read ./a`, `write ./a, write /srv/a, exec sh`, ``},
	{"a seccomp allowlist", "profile.json", `{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [
		{"names": ["execve", "mmap", "exit", "exit_group", "rt_sigreturn", "openat", "read", "ptrace"], "action": "SCMP_ACT_ALLOW"},
		{"name": "arch_prctl", "action": "SCMP_ACT_ALLOW", "includes": {"arches": ["amd64"]}},
		{"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 2114060288, "op": "SCMP_CMP_MASKED_EQ"}]},
		{"names": ["socket"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 40, "op": "SCMP_CMP_NE"}]},
		{"names": ["socketpair", "personality"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 8, "op": "SCMP_CMP_EQ"}]},
		{"names": ["mbind"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_SYS_NICE"]}},
		{"names": ["kill"], "action": "SCMP_ACT_ALLOW", "includes": {"minKernel": "6.1"}}]}`,
		`syscall openat, syscall read, syscall socket, syscall clone, spawn`,
		`syscall open, syscall readv, syscall fork, syscall socketpair, syscall personality, syscall mbind, syscall kill, syscall ptrace, syscall shmget, read ./a`,
		`"=open", "@ipc", @debug, personality with some arguments`},
	{"a seccomp denylist", "profile.json", `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
		{"names": ["chmod"], "action": "SCMP_ACT_ERRNO"},
		{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 0, "value": 40, "op": "SCMP_CMP_EQ"}]},
		{"names": ["prctl"], "action": "SCMP_ACT_KILL", "args": [{"index": 0, "value": 4, "op": "SCMP_CMP_EQ"}]}]}`,
		`syscall fchmod, syscall socket`, `syscall chmod, syscall prctl, syscall bpf`, ``},
	{"a Compose service", "compose.yaml", `
x-limits: &limits
  mem_limit: 512m # A comment.
services:
  web:
    <<: *limits
    image: example.com/web
    user: app
    cpus: "0.5"
    deploy: {resources: {limits: {pids: 50}}}
    ulimits: {nofile: {soft: 100, hard: 200}}
    ports: ["3000:3000", "8080:80", "53:53/udp", 9000]
    environment: [MODE=dev, CI, DB_PASSWORD=x, "URL=postgres://u:p@db/x", "HOST=${HOST:-a}"]
    volumes:
      - .:/app
      - /app/node_modules
      - ./conf:/app/conf:ro
      - /dev/null:/app/.env
      - data:/var/lib/data
      - ${EXTRA:-./x}:/extra
      - {type: bind, source: ~/docs, target: /docs, read_only: true}
`, `write ./a, read ./conf/a, read ~/docs/a, listen 3000, env CI, write /var/lib/data/a`,
		`write ./conf/a, read ./.env, write ~/docs/a, listen 80, listen 8080, listen 53, listen 9000, syscall personality, GET https://example.com/, env HOST`,
		`"./node_modules", "512MiB", = 0.5, = 50, = 200, user app, DB_PASSWORD, URL: it may be, ${EXTRA:-./x}, policy "web"`},
	{"a systemd unit", "app.service", `[Unit]
ReadWritePaths=/srv/wrong-section
[Service]
ExecStart=-/opt/app/run --flag
User=app
ReadWritePaths=/srv/old
ReadWritePaths=
ReadWritePaths=-/srv/data "/srv/with space" \
# A comment inside a continued line.
  /home/app /srv/%i
# A comment that ends in a backslash \
ReadOnlyPaths=/srv/data/fixed
InaccessiblePaths=/srv/data/%i/keys
ProtectHome=yes
StateDirectory=app
Environment="A=b c" TOKEN=x
IPAddressDeny=any
IPAddressAllow=203.0.113.0/24 multicast
MemoryMax=1G
CPUQuota=150%
RuntimeMaxSec=1h 30min
LimitNOFILE=100:200
MemoryDenyWriteExecute=yes
SystemCallFilter=@system-service
SystemCallFilter=~@resources chown
`, `write /srv/data/a, write /srv/with space/a, read /srv/data/fixed/a, exec /opt/app/run, write /var/lib/app/a, connect 203.0.113.5:22, syscall openat, syscall fchown`,
		`write /srv/old/a, write /srv/wrong-section/a, read /home/app/a, write /srv/data/fixed/a, read /srv/data/x/keys, connect example.com:443,
		syscall setpriority, syscall chown, syscall mseal`,
		`"1GiB", = 1.5, "90m", = 200, MemoryDenyWriteExecute, User=app, A = "b c", multicast`},
	{"words that systemd ignores", "a.service", "[Service]\nUser=app\nWorkingDirectory=~\nReadWritePaths=/srv/a:1 # not etc ~/x /srv/../opt %h/y\nStateDirectory=../../etc\n",
		`write /srv/a:1/x`, `write /srv/a/x, write /etc/x, write ~/x, write ~/y, read ~/a, write /opt/x`, `systemd ignores it too`},
	{"restrictions beneath a bind", "a.service", "[Service]\nBindPaths=/srv/app:/data /srv/other:/data/sub\nInaccessiblePaths=/data/keys\nReadOnlyPaths=/data/conf\n",
		`write /srv/app/a, write /srv/other/a, read /srv/app/conf/a`, `read /srv/app/keys/k, write /srv/app/conf/a, read /srv/app/sub/a`, ``},
	{"a rule that denies the home directory", "s.json", `{"permissions": {"deny": ["Read(~/**)"], "allow": ["Read(~/docs/**)"]}, "sandbox": {"filesystem": {"allowRead": ["."]}}}`,
		``, `read ~/docs/a`, ``},
	{"approval of every edit", "s.json", `{"env": {"GH_PAT": "ghp_hunter289abcdefghijABCDEFGHIJ012345xyz"},
		"permissions": {"defaultMode": "acceptEdits", "ask": ["Edit"], "additionalDirectories": ["~/other"], "allow": ["WebFetch(domain:*)"]}}`,
		`read ~/other/a`, `write ./a, write ~/other/a, GET https://example.com/`, `GH_PAT`},
	{"a unit that hides the system", "a.service", "[Service]\nExecStart=/usr/bin/app\nTemporaryFileSystem=/etc /srv:ro\nReadWritePaths=/srv/a\nBindPaths=/srv/b\n" +
		"NoExecPaths=/\nExecPaths=/usr/bin/app /usr/lib\nSystemCallFilter=~@aio\nRestrictAddressFamilies=none\nIPAddressAllow=localhost\n",
		`write /srv/b/a, exec /usr/bin/app, syscall openat`, `read /etc/os-release, write /srv/a/a, exec sh, syscall io_setup, syscall socket, connect localhost:80`, ``},
}

func TestAPolicyGrantsWhatItsSourceDoesAndNoMore(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			result, err := run(t, c.file, c.text)
			lab.Check(t, err)
			decider := load(t, result.Text).Decider(policy.AssumedLayout())
			check := func(want bool) func(string) {
				return func(text string) {
					access, err := policy.ParseAccess(text)
					lab.Check(t, err)
					if got := decider.Decide(access); (got.Effect == policy.Allow) != want {
						t.Errorf("%s gets %s: %s", text, got.Effect, got.Reason)
					}
				}
			}
			each(c.allow, check(true))
			each(c.deny, check(false))
			each(c.says, func(part string) {
				if !strings.Contains(string(result.Text), part) {
					t.Errorf("the policy lacks %q", part)
				}
			})
			saved, err := run(t, c.file, "\ufeff"+strings.ReplaceAll(c.text, "\n", "\r\n"))
			if err != nil || string(saved.Text) != string(result.Text) || strings.Contains(string(result.Text), "hunter2") {
				t.Errorf("as Windows saves it, the result differs, or it has a credential: %v", err)
			}
			if t.Failed() {
				t.Logf("%s", result.Text)
			}
		})
	}
}

func TestWhatCannotBeKnownIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"a.json", `{"network": `, "JSON cannot be read"},
		{"a.json", `{"name": "package"}`, "--from"},
		{"a.json", `{"filesystem": {"denyRead": [{"path": "a"}]}}`, "filesystem.denyRead must be"},
		{"a.json", `{"filesystem": []}`, "filesystem must be an object"},
		{"a.json", `{"defaultAction": "SCMP_ACT_ERRNO"}`, "no program can start"},
		{"a.json", strings.Repeat("[", 1<<20), "limited to"},
		{"a.json", "{\"filesystem\": {\"denyRead\": [\"caf\xe9\"]}}", "not UTF-8"},
		{"c.yaml", "services: {a: {}, b: {}}", "--service a"},
		{"c.yaml", "services: {a: {}}\n---\nservices: {a: {mem_limit: 1m}}", "several YAML documents"},
		{"c.yaml", "services: {a: {extends: b}}", "docker compose config"},
		{"c.yaml", "services: {a: {mem_limit: '${M}'}}", "docker compose config"},
		{"c.yaml", "services: {a: {mem_limit: much}}", "not a valid limit"},
		{"c.yaml", "services: {a: {security_opt: ['seccomp:./missing.json']}}", "missing.json"},
		{"a.service", "[Unit]\n", "[Service]"},
		{"a.service", "[Service]\nSystemCallFilter=~@future\n", "@future"},
	} {
		if _, err := run(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.60s gets %v, want %q", c[1], err, c[2])
		}
	}
}

func TestFilesBesideTheSourceCount(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for name, text := range map[string]string{
		"a-b.service": "[Service]\nReadWritePaths=/srv\n", "a-.service.d/1.conf": "[Service]\nReadOnlyPaths=/srv/fixed\n",
		"c.yaml": "services: {a: {security_opt: ['seccomp=p.json']}}", "p.json": `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"name": "flock", "action": "SCMP_ACT_ERRNO"}]}`,
		".claude/settings.json": `{"sandbox": {"enabled": true, "filesystem": {"allowWrite": ["../out"]}}}`,
	} {
		lab.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o755))
		lab.Check(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o644))
	}
	for name, want := range map[string]string{"a-b.service": `protect = ["/srv/fixed"]`, "c.yaml": `deny = ["flock"]`, ".claude/settings.json": `"~/out"`} {
		result, err := Import(Request{Path: filepath.Join(home, name)})
		if lab.Check(t, err); !strings.Contains(string(result.Text), want) {
			t.Errorf("%s lacks %s:\n%s", name, want, result.Text)
		}
	}
}

func FuzzImport(f *testing.F) {
	for _, c := range cases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := run(t, "source", text); err == nil {
			load(t, result.Text)
		}
	})
}
