package test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

const auditLog = "~/.local/state/sbxc/audit.jsonl"

// auditRecords returns what audit show lists under some filters.
func auditRecords(b *lab.Box, args ...string) (records []audit.Record) {
	b.T.Helper()
	for line := range strings.Lines(b.Sbxc(append([]string{"audit", "show", "--format", "json"}, args...)...).Exits(0).Stdout) {
		var r audit.Record
		lab.Check(b.T, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// madeUpToken has the shape of a GitHub token.
func madeUpToken() string { return "ghp_" + (rand.Text() + strings.ToLower(rand.Text()))[:36] }

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func TestAuditRecordsEachOutcome(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Sbxc("compile", b.Policy("input {}"), "-o", "b").Exits(0)
		cmd := b.Command(lab.Sbxc(t), "run", "b", "--user", "operator", "--tenant", "acme", "--audit-sync", "--", "grep", "-c", "hunter2")
		cmd.Stdin = strings.NewReader("private\n")
		b.Finish(cmd).Exits(1).Quiet()
		b.Run(`quota { timeout = "50ms" }`, "sleep", "9").Exits(124)
		b.Run("", "PASSWORD=hunter2", "true").Exits(127)
		b.Sbxc("run", "missing.sbx", "--", "true").Exits(125)

		var sequence []string
		records := auditRecords(b)
		for _, r := range records {
			if sequence = append(sequence, string(r.Event)); r.End != nil {
				sequence = append(sequence, fmt.Sprint(r.End.Cause, " ", r.End.Exit))
			}
		}
		if got := strings.Join(sequence, " "); got != "started completed exit 1 started failed timeout 124 started failed not-found 127 failed refused 125" {
			t.Fatal(got)
		}
		want := audit.Launch{
			UID: b.UID, Workspace: b.Workspace, Program: "grep", Arguments: 2, ArgsHash: digestOf("grep\x00-c\x00hunter2\x00"),
		}
		if end := records[1].End; *records[0].Launch != want || end.StdinHash != digestOf("private\n") || end.Usage.Wall <= 0 || end.Usage.PeakMemory <= 0 {
			t.Errorf("%+v, %+v", records[0].Launch, end)
		}
		if sums := digestOf(b.Read("b/SHA256SUMS")); records[0].Bundle != sums || records[1].Bundle != sums || len(records[3].Bundle) != len(sums) {
			t.Errorf("the digests are wrong: %+v", records)
		}
		if info, err := os.Stat(b.Path(auditLog)); err != nil || info.Mode() != 0o600 || strings.Contains(b.Read(auditLog), "hunter2") {
			t.Errorf("%v, %v:\n%s", info, err, b.Read(auditLog))
		}
		for filter, want := range map[string]int{
			"--tenant acme": 2, "--user operator --event completed": 1, "--event failed,completed": 4, "--policy test": 6,
			"--run " + records[2].Run[:8]: 2, "--since 1h": 7, "--until 1h": 0, "--since 2999-01-01": 0,
		} {
			if got := len(auditRecords(b, strings.Fields(filter)...)); got != want {
				t.Errorf("%s lists %d, want %d", filter, got, want)
			}
		}
		b.Sbxc("audit", "show").Shows("grep under test in " + b.Workspace + ", user operator, tenant acme").Shows("status 124 (timeout)")
		b.Sbxc("audit", "show", "--event", "deny").Exits(2).Says("denied")

		head := strings.TrimSpace(b.Sbxc("audit", "verify").Exits(0).Shows("7:").Stdout)
		lines := slices.Collect(strings.Lines(b.Read(auditLog)))
		b.Sbxc("audit", "verify", b.Write("cut", strings.Join(lines[:6], "")), "--anchor", head).Exits(1).Says("its end was removed")
		b.Sbxc("audit", "verify", b.Write("edited", strings.Replace(b.Read(auditLog), `"exit":124`, `"exit":0`, 1))).Exits(1).Says("was edited")
		b.Sbxc("audit", "verify", "absent").Exits(2)
	})
}

func TestAuditRecordsTheNetworkAndCountsFloods(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site, token := netlab.NewSite(b, "api.example.com", netlab.TLS, nil), madeUpToken()
		b.Env = append(b.Env, "API_KEY=the-real-value")
		body := `capabilities = ["network_read", "spawn_process"]` + "\n" + site.Egress("api", `paths = ["/v1/**"]`) +
			"secret \"API_KEY\" {\nenv = \"API_KEY\"\negress = [\"api\"]\n}"
		b.Finish(b.Sandboxed(body, site.Flags, "sh", "-c", `
			curl -s -H "Authorization: $API_KEY" "$0/v1/a?password=hunter2" $0/v1/a $0/v1/$1
			curl -s $0/no $0/no $0/no "$0/no/[1-500]" "$0/v1/[1-500]"`, site.URL, token)).Exits(0)
		total, lines := map[audit.Event]int{}, map[audit.Event]int{}
		for _, r := range auditRecords(b) {
			total[r.Event] += max(r.Count, 1)
			lines[r.Event]++
		}
		if total[audit.Denied] != 503 || total[audit.Allowed] < 503 || total[audit.SecretUsed] != 3 || lines[audit.Denied] > 205 || lines[audit.Allowed] > 205 {
			t.Errorf("%v events in %v records", total, lines)
		}
		b.Sbxc("audit", "show", "--format", "json").Shows("secret API_KEY api.example.com").Shows("/v1/[REDACTED]").
			Hides(token).Hides("hunter2").Hides("the-real-value")
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestTheWorkloadCannotReachTheAuditLog(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./logs/other", "open\n")
		script := `cat logs/other; for try in 'cat $0' 'echo x >> $0' 'rm $0' 'mv $0 moved' 'mv ${0%/*} moved'; do sh -c "$try" "$0" 2>/dev/null && echo "$try"; done; true`
		b.Finish(b.Sandboxed(editing, []string{"--audit", "logs/audit"}, "sh", "-c", script, "logs/audit")).Prints("open\n")
		b.Sbxc("audit", "verify", "logs/audit").Exits(0)
		b.Sbxc("audit", "show", "logs/audit").Shows("delete ./logs/audit")
		b.Finish(b.Sandboxed(anyFiles+`paths { write = ["~/"] }`, nil, "sh", "-c", script, b.Path(auditLog))).Prints("open\n")
		b.Sbxc("audit", "verify").Exits(0)
		b.Sbxc("audit", "show").Shows("delete ~/.local/state/sbxc/audit.jsonl")
	})
}

func TestARunThatCannotBeRecordedIsRefused(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := func(log string) lab.Outcome {
			return b.Finish(b.Sandboxed("", []string{"--audit", log}, "echo", "it ran"))
		}
		b.Write("notes", "my notes")
		for _, log := range []string{"notes", "notes/log", ".", "/dev/full"} {
			run(log).Exits(125).Says("cannot write the audit log").Hides("it ran")
		}
		run("/dev/null").Prints("it ran\n")
		if b.Read("notes") != "my notes" || b.Exists(auditLog) {
			t.Error("something was written")
		}
	})
}

func TestARunIsStoppedWhenItsLogIsLost(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.Plain, nil)
		body := `capabilities = ["network_read", "spawn_process"]` + "\n" + site.Egress("api", "")
		run := startLive(b, b.Sandboxed(body, site.Flags, "sh", "-c", "echo ready; read go; curl -s $0; sleep 50", site.URL))
		run.await("ready")
		b.Host("echo damage >> " + auditLog)
		run.send("\n")
		run.ends(137, "stopped: cannot write the audit log")
	})
}

func TestConcurrentRunsShareOneChain(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		var runs []*exec.Cmd
		for range 12 {
			runs = append(runs, b.Sandboxed("", nil, "true"))
			lab.Check(t, runs[len(runs)-1].Start())
		}
		for _, run := range runs {
			lab.Check(t, run.Wait())
		}
		b.Sbxc("audit", "verify").Shows("24:")
	})
}
