package policy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// loadBody loads the body of a policy, in which "; " and the spaces inside braces stand for line breaks.
func loadBody(t *testing.T, body, entry string) (*policy.Policy, error) {
	t.Helper()
	if !strings.Contains(body, "capabilities") {
		body += `; capabilities = ["full_file", "full_network", "environment_access", "database_read", "cache_access", "queue_publish"]`
	}
	text := strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}", "ENTRY", hclquote.Quote(entry)).Replace(`policy "p" { ` + body + ` }`)
	path := filepath.Join(t.TempDir(), "p.sbx")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := lang.Load(path, lang.Options{})
	if err != nil {
		return nil, err
	}
	return file.Policies[0], nil
}

var (
	suggestedEntry     = regexp.MustCompile(`(?:[:;,] write|did you mean|add) ("(?:[^"\\]|\\.)*")`)
	suggestedAttribute = regexp.MustCompile(`(?:protocol|ports|paths) = (?:\[[^]]*\]|"\w+")`)
)

const (
	inDeny    = `paths { read = ["./", "~/"]; deny = [ENTRY] }`
	inRead    = `paths { read = [ENTRY] }`
	inGit     = `paths { write = ["./", "~/src"]; git = [ENTRY] }`
	inHosts   = `egress "e" { hosts = [ENTRY]; MORE }`
	inBlocked = `egress "e" { hosts = ["*"] }; network { deny = [ENTRY] }`
	inURLs    = `egress "e" { hosts = ["a.example"]; paths = [ENTRY] }`
)

// Each case puts the entry that the error suggests in place of the wrong one. Its claims are accesses that must
// then be allowed, or after a ! denied.
func TestTheAdviceOfAnErrorWorks(t *testing.T) {
	for _, c := range []struct{ body, entry, claims string }{
		{inDeny, "*.pem", "!read ./a.pem, !read ./a/b/c.pem, read ./a.txt"},
		{inDeny, "**.pem", "!read ./a.pem, !read ./a/b/c.pem, read ./a.txt"},
		{inDeny, "./certs/**.key", "!read ./certs/a.key, !read ./certs/a/b.key, read ./a.key"},
		{inDeny, "certs/**.key", "!read ./certs/a/b.key, read ./a.key"},
		{inDeny, "./build**", "!read ./build-1/a, read ./src"},
		{inDeny, "certs/*.key", "!read ./certs/a.key, read ./a.key"},
		{inDeny, ".env", "!read ./.env, read ./a"},
		{inDeny, " ./private", "!read ./private/a"},
		{inDeny, "./private\u00a0", "!read ./private/a"},
		{inDeny, `./a\*.key`, "!read ./a/b.key, read ./a/b"},
		{inDeny, `./My\ Keys`, "!read ./My Keys/a"},
		{inDeny, `%USERPROFILE%\.ssh`, "!read ~/.ssh/a, read ~/a"},
		{inRead, "src", "read ./src/a, !read ./b"},
		{inRead, `.\src`, "read ./src/a, !read ./b"},
		{inRead, "src/**", "read ./src/a/b, !read ./b"},
		{inRead, "./src/*", "read ./src/a, !read ./b"},
		{inRead, "~/data/**/*", "read ~/data/a/b, !read ~/b"},
		{inRead, "${HOME}/data", "read ~/data/a, !read ~/b"},
		{inRead, "$PWD/data", "read ./data/a, !read ./b"},
		{inRead, "file:///srv/data", "read /srv/data/a, !read /srv/b"},
		{inGit, "~/src/*", "!write ~/src/a/.git/hooks/pre-commit, write ~/src/a/b"},
		{inGit, "~/src/a/.git", "!write ~/src/a/.git/hooks/pre-commit, write ~/src/a/b"},
		{inGit, "**/.git", "!write ./a/.git/hooks/pre-commit"},
		{`paths { execute = ["./"] }; programs = [ENTRY]`, "bin/tool", "exec ./bin/tool, !exec ./bin/other"},
		{`network { sockets = [ENTRY] }`, "app.sock", "connect unix:./app.sock"},
		{`paths { read = ["./src"] }; test "t" { allow = [ENTRY] }`, "spawn sh", "read ./src"},

		{inHosts, "https://a.example", "GET https://a.example/x, !GET http://a.example/"},
		{inHosts, "HTTP://a.example/", "GET http://a.example/x"},
		{inHosts, "a.example:8443", "connect a.example:8443, !connect a.example:443"},
		{inHosts, "a.example:8000-8100", "connect a.example:8050, !connect a.example:8101"},
		{inHosts, "https://me@a.example/v1?key=1", "GET https://a.example/v1, GET https://a.example/v1/x, !GET https://a.example/v2"},
		{inHosts, "https://*.a.example:8443/v1/*", "GET https://b.a.example:8443/v1/x, !GET https://b.a.example:8443/v1/x/y"},
		{inHosts, "postgres://db.example/shop", "connect db.example:5432, !GET https://db.example:5432/"},
		{inHosts, "redis://cache.example:6380/0", "connect cache.example:6380"},
		{inHosts, "nats://queue.example", "publish a queue.example:4222"},
		{inHosts, "ssh://git@a.example/repo.git", "connect a.example:22, !connect a.example:443"},
		{inHosts, ".a.example", "connect b.a.example:443"},
		{inHosts, " a.example", "connect a.example:443"},
		{inHosts, "*:8443", "connect a.example:8443, !connect a.example:443"},
		{inHosts, "[2001:db8::1]:80", "connect [2001:db8::1]:80"},
		{inHosts, "127.0.0.2:3000", "connect localhost:3000"},
		{inHosts, "127.0.0.2", "connect localhost:443"},
		{inHosts, "127.0.0.1/8", "connect localhost:443"},
		{inHosts, "10.1.2.3/24", "connect 10.1.2.9:443, !connect 10.1.3.1:443"},
		{inBlocked, "https://a.example:8443/x", "!connect a.example:443, connect b.example:443"},
		{`egress "e" { hosts = ["a.example"]; ports = [ENTRY] }`, "90-80", "connect a.example:85, !connect a.example:91"},

		{inURLs, "v1/*", "GET https://a.example/v1/x, !GET https://a.example/v2"},
		{inURLs, "v1?key=1", "GET https://a.example/v1"},
		{inURLs, "https://a.example/v1?key=1#top", "GET https://a.example/v1"},
		{inURLs, "a.example/v1", "GET https://a.example/v1"},
		{inURLs, "v1.2/x", "GET https://a.example/v1.2/x"},
		{inURLs, ".well-known/jwks", "GET https://a.example/.well-known/jwks"},
		{inURLs, "*", "GET https://a.example/x/y"},
		{inURLs, "/files/**.json", "GET https://a.example/files/a/b.json, !GET https://a.example/files/a"},

		{`env { pass = [ENTRY] }`, "$CI", "env CI"},
		{`env { pass = [ENTRY] }`, "${CI}", "env CI"},
		{`syscalls { allow = [ENTRY] }`, "ptrac", "syscall ptrace"},
		{`syscalls { allow = [ENTRY] }`, "@debg", "syscall ptrace"},
		{`syscalls { deny = [ENTRY] }`, "sys_chmod", "!syscall chmod"},
		{`quota { timeout = ENTRY }`, "0s", "!spawn"},
		{`capabilities = [ENTRY]; paths { write = ["./out"] }`, "file_read", "write ./out/a"},
		{`capabilities = [ENTRY]; egress "e" { hosts = ["a.example"] }`, "file_read", "GET https://a.example/, !POST https://a.example/"},
		{`capabilities = [ENTRY]; egress "e" { hosts = ["a.example"]; protocol = "postgres" }`, "file_read", "connect a.example:5432"},
	} {
		_, err := loadBody(t, strings.Replace(c.body, "MORE", "", 1), c.entry)
		if err == nil || !suggestedEntry.MatchString(err.Error()) {
			t.Errorf("%q in %s gets no advice: %v", c.entry, c.body, err)
			continue
		}
		entry, _ := strconv.Unquote(suggestedEntry.FindStringSubmatch(err.Error())[1])
		attributes := strings.Join(suggestedAttribute.FindAllString(err.Error(), -1), "; ")
		p, second := loadBody(t, strings.Replace(c.body, "MORE", attributes, 1), entry)
		if second != nil {
			t.Errorf("%v\nleads to %v", err, second)
			continue
		}
		for claim := range strings.SplitSeq(c.claims, ", ") {
			access, denied := strings.CutPrefix(claim, "!")
			if d := p.Decider(policy.AssumedLayout()).Decide(parsed(t, policy.ParseAccess, access)[0]); d.ReachesHost() == denied {
				t.Errorf("%v\nleads to a policy that fails %q: %s", err, claim, d.Reason)
			}
		}
	}
}

// Any entry that these errors could suggest is much wider than what was written, means something else, or does not load.
func TestAnErrorSuggestsNothingWhenInDoubt(t *testing.T) {
	for body, entries := range map[string][]string{
		inRead: {
			"~/*.txt", "~/*", "~/**", "~/.config/*/cache", "$HOME/*", "/*", "/home/*/docs", "/home/me/*", "./*.md", "*.md", "./src/**/*.go", "**/docs",
			"a/../../b", "../b", `C:\data`, `\\server\share`, "s3://bucket/a", " ",
		},
		inDeny:                          {"*.{pem,key}", "id_?sa", "!public.pem", "./a**?"},
		inURLs:                          {"/file?.txt", "?key=1", "/go/https://a.example/b", "a/../b"},
		inHosts:                         {"*.10.0.0.1:80", "a.example,b.example"},
		`network { sockets = [ENTRY] }`: {"*.sock"},
		`env { pass = [ENTRY] }`:        {"$"},
		`syscalls { deny = [ENTRY] }`:   {"execv"},
	} {
		for _, entry := range entries {
			if _, err := loadBody(t, strings.Replace(body, "MORE", "", 1), entry); err == nil || suggestedEntry.MatchString(err.Error()) {
				t.Errorf("%q in %s: %v", entry, body, err)
			}
		}
	}
}
