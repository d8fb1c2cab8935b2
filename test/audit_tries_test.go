package test

import (
	"slices"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

// The sandbox of a policy without egress has only a loopback, so no packet of these tests leaves it.

func TestATryAtTheNetworkIsRecordedWithoutEgress(t *testing.T) {
	test := func(t *testing.T, b *lab.Box, flags []string) {
		outcome, report := reported(b, spawning, flags, "sh", "-c", "curl -s https://denied.example/; curl -s http://203.0.113.1/; true")
		outcome.Exits(0).Says("sbxc: denied: lookup of denied.example (the policy has no egress rule)\n").Hides("a try")
		if d := report.Denials; len(d) != 2 || d[0].Lookup != "denied.example" || d[0].Fix == "" || d[1] != (runner.Denial{Reason: d[0].Reason, Count: 1}) {
			t.Errorf("denials: %+v", d)
		}
		b.Sbxc("audit", "show", "--event", "denied", "--format", "json").Shows(`"lookup":"denied.example"`).Shows("a try at the network")

		// The sandbox's own loopback is no part of the network.
		outcome, report = reported(b, spawning, flags, "bash", "-c", "curl -s localhost:9; echo > /dev/udp/127.0.0.1/8125; getent hosts sandbox; true")
		if outcome.Exits(0).Quiet(); len(report.Denials) > 0 {
			t.Errorf("denials: %+v", report.Denials)
		}
	}
	t.Run("native", func(t *testing.T) { lab.EachUser(t, func(t *testing.T, b *lab.Box) { test(t, b, nil) }) })
	eachRuntime(t, func(t *testing.T, c container) { test(t, c.Box, c.flags()) })
}

func TestATryAtTheNetworkIsRecordedOnEveryPath(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Run("", "curl", "-s", "http://203.0.113.1/").Fails().Says("sbxc: denied: a try at the network (the policy has no egress rule)\n")
		if _, report := reported(b, "", []string{"--trace"}, "curl", "-s", "http://203.0.113.1/"); !slices.ContainsFunc(report.Denials, func(d runner.Denial) bool {
			return d.Access.Port == 80
		}) || slices.ContainsFunc(report.Denials, func(d runner.Denial) bool { return d.Access.Verb == "" }) {
			t.Errorf("traced denials: %+v", report.Denials)
		}
		outcome, report := reported(b, spawning+`quota { file_size = "1kB" }`, nil, "sh", "-c", "curl -s http://203.0.113.1/; exec head -c 2000 /dev/zero > /tmp/big")
		if outcome.Exits(137); len(report.Denials) != 1 {
			t.Errorf("denials of a stopped run: %+v", report.Denials)
		}
		connectAgent(t, b.Command(lab.Sbxc(t), "mcp", b.Policy(spawning))).
			expect("run", `{"command": ["sh", "-c", "curl -s denied.example; true"]}`, false, `"lookup":"denied.example"`, "denied: lookup of denied.example")
	})
}

func TestEventsPastTheListingLimitAreCounted(t *testing.T) {
	const script = `import os, socket
for i in range(250):
    try: os.mkdir(f"{i}.key")
    except OSError: pass
for i in range(250):
    try: socket.gethostbyname(f"n{i}.example")
    except OSError: pass`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, guardedBy(`protect = ["./*.key"]`), nil, "python3", "-c", script)
		// The flood of paths does not hide the names that follow it.
		outcome.Exits(0).Says("lookup of n199.example").Says("100 more denials and warnings are not listed")
		recorded := 0
		for _, r := range auditRecords(b, "--event", "denied") {
			recorded += max(r.Count, 1)
		}
		if len(report.Denials) != 400 || report.Unlisted != (runner.Unlisted{Denials: 100}) || recorded != 500 {
			t.Errorf("%d listed, %+v unlisted, %d recorded", len(report.Denials), report.Unlisted, recorded)
		}
		connectAgent(t, b.Command(lab.Sbxc(t), "mcp", b.Policy(guardedBy(`protect = ["./*.key"]`)))).
			expect("run", `{"command": ["sh", "-c", "mkdir $(seq -f %g.key 203)"]}`, true, `"unlisted":{"denials":3,`)
	})
}
