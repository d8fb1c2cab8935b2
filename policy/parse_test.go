package policy_test

import (
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
)

func TestParsePath(t *testing.T) {
	checkParser(t, policy.ParsePath, map[string]string{
		".": "./", "~": "~/", "/": "/", "./a//b/./c/": "./a/b/c/", "./a/../b": "./b", "./a/..": "./", "//etc": "/etc",
		"**/.env": "**/.env", "./é x/*.key": "./é x/*.key",
		"": "!cannot be empty", "./..": "!leaves", "~/a/../..": "!leaves", "/..": "!leaves", "./*/..": "!leaves", "**/": "!names nothing",
		"src": `!write "./src"`, `.\src`: `!write "./src"`, "$HOME/x": `!write "~/x"`, "${PWD}": `!write "./"`,
		"../x": "!must start with", "~root/x": "!must start with", `C:\x`: "!must start with",
		"./a\x00": "!plain UTF-8", "./\xff": "!plain UTF-8", "/" + strings.Repeat("a", 4096): "!limited to",
	})
}

func TestParseHostPattern(t *testing.T) {
	checkParser(t, policy.ParseHostPattern, map[string]string{
		"API.Example.com.": "api.example.com", "Bücher.example": "xn--bcher-kva.example", "*.BÜCHER.example.": "*.xn--bcher-kva.example",
		"ａ。example": "a.example", "_srv.example.com": "_srv.example.com", "host1": "host1",
		"LOCALHOST.": "localhost", "127.0.0.1": "localhost", "::1": "localhost", "[::1]": "localhost", "::ffff:127.0.0.1": "localhost",
		"::ffff:10.0.0.1": "10.0.0.1", "2001:DB8:0::1": "2001:db8::1", "10.0.0.1/32": "10.0.0.1", "::ffff:10.0.0.0/104": "10.0.0.0/8",
		"*": "*", "0.0.0.0/0": "*",
		"2130706433": "!four numbers", "127.1": "!four numbers", "0x7f.1": "!four numbers", "010.0.0.1": "!four numbers", "１２７.０.０.１": "!four numbers",
		"": "!not a host", "a..b": "!not a host", "a b": "!not a host", "fe80::1%eth0": "!zone", "b\xfccher.example": "!not UTF-8",
		"10.0.0.1/8": `!write "10.0.0.0/8"`, "10.0.0.0/33": "!out of range",
		"a*.example.com": "!whole first label", "*.*.com": "!whole first label", ".example.com": `!write "*.example.com"`,
		"example.com:8443": `!"example.com", and in an egress rule ports = [8443]`, "https://example.com/v1": `!paths = ["/v1/**"]`,
		strings.Repeat("a", 64) + ".com": "!not a host",
	})
}

func TestParseURLPattern(t *testing.T) {
	checkParser(t, policy.ParseURLPattern, map[string]string{
		"/": "/", "/v1/**": "/v1/**", "/@scope%2Fname": "/@scope%2Fname",
		"v1": `!write "/v1"`, "/v1?a=1": `!write "/v1"`, "/v1#top": `!write "/v1"`, "https://example.com/v1": `!write "/v1"`,
		"/a/../b": "!any request", "/a//b": "!any request", "/%zz": "!any request", "/%2A": "!any request",
	})
}

func TestParseAccess(t *testing.T) {
	checkParser(t, policy.ParseAccess, map[string]string{
		"  READ   ./a/../b c": "read ./b c", "delete ~": "delete ~/", "exec curl": "exec curl", "exec ./a b": "exec ./a b", "spawn": "spawn",
		"connect DB.example.com.:5432": "connect db.example.com:5432", "connect [::1]:80": "connect localhost:80",
		"connect [2001:db8::1]:80": "connect [2001:db8::1]:80", "connect unix:/run/a.sock": "connect unix:/run/a.sock", "connect unix:80": "connect unix:80",
		"get https://Example.com:443": "GET https://example.com/", "POST http://example.com:443/a%2Fb?q#f": "POST http://example.com:443/a%2Fb",
		"GET https://[2001:db8::1]/v1/*": "GET https://[2001:db8::1]/v1/*", "GET https://example.com//": "GET https://example.com//",
		"listen 3000": "listen 3000", "syscall ptrace": "syscall ptrace", "env LC_*": "env LC_*", "secret KEY Example.com": "secret KEY example.com",
		"": "!write one of", "open ./a": "!write one of", "GET example.com": "!write one of", "read": `!write "read PATH"`, "spawn sh": `!write "spawn"`,
		"read **/.env": "!one path", "connect example.com": "!HOST:PORT", "connect https://example.com": "!HOST:PORT", "listen 0": "!1 to 65535",
		"GET https://a@example.com/": "!user name", "GET https://example.com:99999/": "!1 to 65535", "secret KEY": "!NAME HOST",
	})
}

func TestEveryAccessRoundTrips(t *testing.T) {
	for _, a := range randpolicy.Default().Accesses(1) {
		if again, err := policy.ParseAccess(a.String()); err != nil || again != a {
			t.Errorf("%q reads back as %#v, %v", a, again, err)
		}
	}
}

func FuzzParseAccess(f *testing.F) {
	for _, seed := range []string{"read ./a", "GET https://a.example/%2e", "connect [::1]:1", "secret A b", "exec a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := policy.ParseAccess(text)
		if err != nil {
			return
		}
		if again, err := policy.ParseAccess(a.String()); err != nil || again != a {
			t.Errorf("%q prints as %q, which reads as %#v, %v", text, a, again, err)
		}
	})
}
