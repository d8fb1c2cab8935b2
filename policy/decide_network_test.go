package policy_test

import (
	"net/netip"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestHostDecisions(t *testing.T) {
	checkAnswers(t, policy.AssumedLayout(), map[string]answers{
		"egress API.Example.com.,bücher.example": {
			"connect api.example.com:443": "allow", "connect BÜCHER.example.:443": "allow", "connect api.example.com:80": "deny", "connect x.api.example.com:443": "deny",
		},
		"egress *.example.com ports=8000-8100": {
			"connect a.example.com:8000": "allow", "connect a.b.example.com:8100": "allow", "connect a.example.com:8101": "deny",
			"connect example.com:8000": "deny", "connect badexample.com:8000": "deny",
		},
		"egress *": {
			"connect example.org:443": "allow", "connect 203.0.113.1:443": "allow", "connect [2001:db8::1]:443": "allow",
			"connect localhost:443": "deny", "connect 127.0.0.2:443": "deny", "connect 0.0.0.0:443": "deny", "connect 10.0.0.1:443": "deny",
			"connect [fd00::1]:443": "deny", "connect [::ffff:10.0.0.1]:443": "deny", "connect [64:ff9b::a00:1]:443": "deny",
			"connect [2002:a00:1::]:443": "deny", "connect [::ffff:0:a00:1]:443": "deny",
		},
		"egress * private": {
			"connect 10.0.0.1:443": "allow", "connect localhost:443": "deny", "connect 169.254.169.254:443": "deny",
			"connect 100.100.100.200:443": "deny", "connect [fd00:ec2::254]:443": "deny", "connect [64:ff9b::a9fe:a9fe]:443": "deny",
		},
		"egress 10.1.0.0/16,8.0.0.0/6": {"connect 10.1.2.3:443": "allow", "connect 10.2.0.1:443": "deny", "connect 9.0.0.1:443": "allow"},
		"egress 169.254.0.0/16":        {"connect 169.254.169.254:443": "deny"},
		"egress 169.254.169.254":       {"connect 169.254.169.254:443": "allow"},
		"egress localhost":             {"connect 127.0.0.1:443": "allow", "connect [::1]:443": "allow"},
		"egress * | block *.example.com | block 203.0.113.0/24": {
			"connect a.example.com:443": "deny", "connect example.com:443": "allow", "connect 203.0.113.9:443": "deny", "connect [2002:cb00:7109::]:443": "deny",
		},
		"egress localhost | block 127.0.0.0/8":           {"connect localhost:443": "deny"},
		"egress a.example approve | block a.example":     {"connect a.example:443": "deny"},
		"egress a.example tcp approve | egress * tcp":    {"connect a.example:443": "ask", "connect b.example:443": "allow"},
		"egress a.example postgres":                      {"connect a.example:443": "allow", "GET https://a.example/": "deny"},
		"egress a.example secret=KEY | egress b.example": {"secret KEY a.example": "allow", "secret KEY b.example": "deny", "secret OTHER a.example": "deny"},

		"pass LC_* | pass *_KEY | set LC_ALL=C | egress a.example secret=API_KEY": {
			"env LC_TIME": "allow", "env MY_KEY": "allow", "env TERM": "allow", "env LC_ALL": "deny", "env API_KEY": "deny", "env LC": "deny",
		},
		"listen 3000": {"listen 3000": "allow", "listen 3001": "deny", "connect localhost:3000": "deny"},
	})
}

func TestRequestDecisions(t *testing.T) {
	const at = "GET https://a.example"
	checkAnswers(t, policy.AssumedLayout(), map[string]answers{
		"egress a.example":                     {at + "/a": "allow", "POST https://a.example/": "deny"},
		"egress a.example | can network_write": {"POST https://a.example/": "allow", at + "/a/../b": "allow"},
		"egress a.example methods=GET paths=/a | egress a.example methods=POST paths=/b": {
			at + "/a?b": "allow", "POST https://a.example/b": "allow", at + "/b": "deny", "POST https://a.example/a": "deny",
		},
		"egress a.example paths=/v1/**": {
			at + "/v1": "allow", at + "/v1/": "allow", at + "/%761/a/b": "allow", at + "/v1/a%2Fb": "allow", at + "/v1/a;b=c": "allow", at + "/v1/..a": "allow",
			at + "/v10": "deny", at + "/V1/a": "deny", at + "/v1/../admin": "deny", at + "/v1/%2e%2E/admin": "deny", at + "/v1//x": "deny",
			at + "/v1/..%2Fadmin": "deny", at + "/v1/..%5Cadmin": "deny", at + "/v1/..;/admin": "deny", at + "/v1/%252e%252e/admin": "deny",
			at + "/v1/..%20/admin": "deny", at + "/v1/%c0%ae%c0%ae/admin": "deny", at + "/v1/a%00": "deny", at + "/v1%2Fa": "deny",
		},
		"egress a.example paths=/v1/*.json": {
			at + "/v1/a.json": "allow", at + "/v1/a/b.json": "deny", at + "/v1/a%2Fb.json": "deny", at + "/v1/admin;.json": "deny",
		},
		"egress a.example paths=/@scope%2Fname": {at + "/@scope%2fname": "allow", at + "/@scope/name": "allow"},
		"egress a.example | egress a.example paths=/deploy/* approve": {
			"connect a.example:443": "allow", at + "/other": "allow", at + "/deploy/a": "ask",
			at + "/deploy%2Fa": "ask", at + "/x/../deploy/a": "ask", at + "//deploy/a": "ask", at + "/deploy;x/a": "ask",
		},
		"egress a.example paths=/a approve": {"connect a.example:443": "ask", at + "/b": "deny", at + "//a": "deny"},
	})
}

func TestResolvedAddresses(t *testing.T) {
	for _, c := range []struct {
		policy, address string
		method          policy.Method
		want            policy.Effect
	}{
		{"egress a.example", "203.0.113.1", "GET", policy.Allow},
		{"egress a.example", "10.0.0.1", "GET", policy.Deny},
		{"egress a.example", "::ffff:192.168.0.1", "GET", policy.Deny},
		{"egress a.example", "64:ff9b::a00:1", "GET", policy.Deny},
		{"egress a.example", "127.0.0.1", "GET", policy.Deny},
		{"egress a.example | egress 10.0.0.0/8", "10.0.0.1", "GET", policy.Deny},
		{"egress a.example | block 203.0.113.0/24", "::ffff:203.0.113.1", "GET", policy.Deny},
		{"egress a.example private", "10.0.0.1", "GET", policy.Allow},
		{"egress a.example private", "127.0.0.2", "GET", policy.Allow},
		{"egress a.example private", "169.254.169.254", "GET", policy.Deny},
		{"egress a.example private", "0.0.0.0", "GET", policy.Deny},
		{"egress a.example private | block localhost", "127.0.0.2", "GET", policy.Deny},
		{"egress a.example private | block ::/0", "::1", "GET", policy.Deny},
		{"egress a.example private | block 127.0.0.0/8", "64:ff9b::7f00:1", "GET", policy.Deny},
		{"egress a.example private methods=GET | egress a.example methods=POST", "10.0.0.1", "POST", policy.Deny},
		{"egress a.example private methods=GET | egress a.example methods=POST approve", "10.0.0.1", "POST", policy.Deny},
		{"egress a.example private methods=GET | egress a.example approve", "10.0.0.1", "GET", policy.Ask},
	} {
		route := sketch(t, c.policy).Decider(policy.AssumedLayout()).Route("a.example", 443)
		if got, _ := route.Resolved(netip.MustParseAddr(c.address)).Request(c.method, "/"); got.Effect != c.want {
			t.Errorf("%s: %s at %s is %s (%s), want %s", c.policy, c.method, c.address, got.Effect, got.Reason, c.want)
		}
	}
}
