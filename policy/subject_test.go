package policy_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestPublishDecisions(t *testing.T) {
	const to = " a.example:443"
	checkAnswers(t, policy.AssumedLayout(), map[string]answers{
		"egress a.example nats subjects=jobs.*,logs.>,one": {
			"publish jobs.a" + to: "allow", "publish logs.a" + to: "allow", "publish logs.a.b" + to: "allow", "publish one" + to: "allow",
			"publish jobs" + to: "deny", "publish jobs.a.b" + to: "deny", "publish logs" + to: "deny", "publish one.a" + to: "deny", "publish One" + to: "deny",
			"publish jobs.a a.example:4222": "deny", "publish jobs.a b.example:443": "deny",
		},
		"egress a.example nats": {
			"publish a" + to: "allow", "publish a*.b>" + to: "allow", "publish $KV.a" + to: "allow", "publish $O.a" + to: "allow", "publish a\u00a0b" + to: "allow",
			"publish a.*" + to: "deny", "publish >" + to: "deny", "publish a..b" + to: "deny", "publish a." + to: "deny", "publish a\x7f" + to: "deny",
			"publish a\nb" + to: "deny", "publish $JS.API.x" + to: "deny", "publish $" + to: "deny", "publish _GR_.a" + to: "deny", "publish _R_" + to: "deny",
		},
		"egress a.example nats subjects=a | egress *.example nats subjects=b": {"publish a" + to: "allow", "publish b" + to: "allow", "publish a b.example:443": "deny"},
		// Approval is for the connection, whichever rule grants the subject.
		"egress a.example nats subjects=a | egress a.example nats subjects=b approve": {"publish a" + to: "ask", "publish b" + to: "ask", "publish c" + to: "deny"},

		"egress a.example nats | block a.example": {"publish a" + to: "deny"},
		"egress a.example tcp":                    {"publish $SYS.a" + to: "allow"},
		"egress a.example redis":                  {"publish a" + to: "deny"},
		"egress a.example":                        {"publish a" + to: "deny"},
		"egress a.example | can network_write":    {"publish a" + to: "allow"},
	})
}

func TestPublishAtAPrivateAddress(t *testing.T) {
	p := sketch(t, "egress a.example nats subjects=a private | egress a.example nats subjects=b | egress a.example nats subjects=c approve")
	route := p.Decider(policy.AssumedLayout()).Route("a.example", 443).Resolved(netip.MustParseAddr("10.0.0.1"))
	for subject, want := range map[string]policy.Effect{"a": policy.Ask, "b": policy.Deny, "c": policy.Deny, "": policy.Deny} {
		if got := route.Publish(subject); got.Effect != want {
			t.Errorf("%q: %s (%s), want %s", subject, got.Effect, got.Reason, want)
		}
	}
}

func TestParsePublish(t *testing.T) {
	checkParser(t, policy.ParseAccess, map[string]string{
		"Publish  jobs.a  A.example:4222": "publish jobs.a a.example:4222",
		"publish a [2001:db8::1]:4222":    "publish a [2001:db8::1]:4222",
		"publish jobs.a":                  `!write "publish SUBJECT HOST:PORT"`,
		"publish jobs.a a.example":        `!write "publish SUBJECT HOST:PORT"`,
	})
}

func TestPublishIsCheapAndItsReasonShort(t *testing.T) {
	route := sketch(t, "egress a.example nats subjects=logs.>,jobs.*").Decider(policy.AssumedLayout()).Route("a.example", 443)
	if n := testing.AllocsPerRun(10, func() { route.Publish("jobs.a") }); n != 0 {
		t.Errorf("an allowed message costs %v allocations", n)
	}
	if reason := route.Publish(strings.Repeat("x", 4000)).Reason; len(reason) > 200 {
		t.Errorf("the reason has %d bytes", len(reason))
	}
}

func BenchmarkPublish(b *testing.B) {
	decider := sketch(b, "egress a.example nats subjects=logs.>,jobs.*").Decider(policy.AssumedLayout())
	b.Run("Decide", func(b *testing.B) {
		for b.Loop() {
			decider.Decide(policy.Access{Verb: policy.Publish, Name: "jobs.a", Host: "a.example", Port: 443})
		}
	})
	b.Run("Route", func(b *testing.B) {
		route := decider.Route("a.example", 443)
		for b.Loop() {
			route.Publish("jobs.a")
		}
	})
}
