package test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func lastRecord(b *lab.Box) audit.Record {
	b.T.Helper()
	records := auditRecords(b)
	if len(records) == 0 || records[len(records)-1].End == nil {
		b.T.Fatalf("there is no closing record: %+v", records)
	}
	return records[len(records)-1]
}

// brokenPipe returns a pipe that has no reader.
func brokenPipe(t *testing.T) *os.File {
	r, w, err := os.Pipe()
	lab.Check(t, err)
	r.Close()
	t.Cleanup(func() { w.Close() })
	return w
}

func mcpRunCall(script string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run", "arguments": {"command": ["sh", "-c", %q]}}}`+"\n", script)
}

func TestARunIsRecordedThoughNobodyReadsItsMessages(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		brief := b.Policy(`quota { timeout = "50ms" }`)
		for _, c := range []struct {
			args []string
			exit int
		}{
			{[]string{"run", brief, "--", "sleep", "9"}, 124},
			{[]string{"run", b.Policy(guardedBy(`protect = ["./kept"]`)), "--", "sh", "-c", "exec mkdir kept 2>/dev/null"}, 1},
			{[]string{"learn", "--", "sh", "-c", "exec mkdir .env 2>/dev/null"}, 1},
			// The workload keeps the default action for SIGPIPE.
			{[]string{"run", b.Policy(""), "--", "sh", "-c", "kill -PIPE $$"}, 141},
		} {
			cmd := b.Command(lab.Sbxc(t), c.args...)
			cmd.Stderr = brokenPipe(t)
			if _ = cmd.Run(); cmd.ProcessState.ExitCode() != c.exit || lastRecord(b).End.Exit != c.exit {
				t.Errorf("%q: %v, %+v", c.args, cmd.ProcessState, lastRecord(b).End)
			}
		}
		if b.Host(fmt.Sprintf("%s run %s -- sleep 9 2>&- || true", lab.Sbxc(t), brief)); lastRecord(b).End.Exit != 124 {
			t.Errorf("without standard error: %+v", lastRecord(b).End)
		}
		b.Sbxc("audit", "verify").Exits(0)
	})
}

func TestASignalBeforeTheLaunchIsRecorded(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkfifo roots.pem")
		for _, args := range [][]string{{"run", "--report", "report.json", b.Policy("")}, {"learn"}} {
			run := startLive(b, b.Command(lab.Sbxc(t), append(args, "--ca", "roots.pem", "--", "true")...))
			writer := -1
			lab.Await(t, "sbxc waits for the file", func() bool {
				writer, _ = unix.Open(b.Path("roots.pem"), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
				return writer >= 0
			})
			lab.Check(t, run.cmd.Process.Signal(syscall.SIGTERM))
			run.ends(125, "interrupted by SIGTERM")
			unix.Close(writer)
		}
		if records := auditRecords(b, "--event", "failed"); len(records) != 2 || !strings.Contains(b.Read("report.json"), records[0].Run) {
			t.Errorf("%+v, %s", records, b.Read("report.json"))
		}

		// Here the signal arrives while the first record waits for the log's lock.
		log, err := os.Open(b.Path(auditLog))
		lab.Check(t, err)
		defer log.Close()
		lab.Check(t, unix.Flock(int(log.Fd()), unix.LOCK_EX))
		run := startLive(b, b.Sandboxed("", nil, "sleep", "50"))
		lab.Await(t, "sbxc opens the log", func() bool {
			return strings.Contains(b.Host(fmt.Sprintf("ls -l /proc/%d/fd || true", run.cmd.Process.Pid)), "audit.jsonl")
		})
		lab.Check(t, run.cmd.Process.Signal(syscall.SIGTERM))
		lab.Check(t, unix.Flock(int(log.Fd()), unix.LOCK_UN))
		if _ = run.cmd.Wait(); len(auditRecords(b)) != 4 || lastRecord(b).End.Exit != run.cmd.ProcessState.ExitCode() {
			t.Errorf("%v: %+v", run.cmd.ProcessState, auditRecords(b))
		}
	})
}

func TestMCPRecordsItsRunsHoweverItEnds(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, end := range []string{"quit", "unread"} {
			server := b.Command(lab.Sbxc(t), "mcp", b.Policy(editing))
			in, err := server.StdinPipe()
			lab.Check(t, err)
			server.Stdout, server.Stderr = brokenPipe(t), brokenPipe(t)
			lab.Check(t, server.Start())
			fmt.Fprint(in, mcpRunCall("touch "+end+"; sleep 50"))
			if lab.Await(t, "the call runs", func() bool { return b.Exists(end) }); end == "quit" {
				lab.Check(t, server.Process.Signal(syscall.SIGQUIT))
			} else {
				fmt.Fprintln(in, `{"jsonrpc": "2.0", "id": 2, "method": "ping"}`)
			}
			if _ = server.Wait(); lastRecord(b).End.Cause != "cancelled" {
				t.Errorf("%s: %+v", end, lastRecord(b).End)
			}
		}
	})
}

func TestRecordsSayWhereAndHowARunWasMade(t *testing.T) {
	hostname, err := os.Hostname()
	lab.Check(t, err)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		file, fields := b.Policy(editing), strings.Fields(b.Sbxc("--version").Stdout)
		check := func(job, id, boundary string, mode audit.Mode) {
			t.Helper()
			records := auditRecords(b, "--label", "job="+job, "--label", "team=a=b, c")
			if len(records) == 0 {
				t.Errorf("%s has no record", job)
			}
			for _, r := range records {
				if r.Hostname != hostname || r.Release != fields[len(fields)-1] || r.Boundary != boundary || r.Mode != mode || id != "" && r.Run != id {
					t.Errorf("%s, id %s: %+v", job, id, r)
				}
			}
		}
		sbxc := func(job string, args ...string) []string {
			return append([]string{args[0], "--label", "job=" + job, "--label", "team=a=b, c"}, args[1:]...)
		}
		run := func(job string, exit int, args ...string) (id string) {
			b.Sbxc(sbxc(job, append(append([]string{"run", "--report", b.Path("~/report")}, args...), "--", "true")...)...).Exits(exit)
			var report struct{ Run string }
			if lab.Check(t, json.Unmarshal([]byte(b.Read("~/report")), &report)); report.Run == "" {
				t.Errorf("the report of %s has no id", job)
			}
			return report.Run
		}
		check("plain", run("plain", 0, file), "", "")
		check("dry", run("dry", 0, file, "--dry-run", "--boundary", file), file, audit.DryRun)
		check("review", run("review", 0, file, "--review"), "", audit.Review)
		check("refused", run("refused", 125, file, "--boundary", "absent.sbx"), "absent.sbx", "")
		run("unrecorded", 0, file, "--audit", os.DevNull)
		b.Sbxc(sbxc("learn", "learn", "--", "true")...).Exits(0)
		check("learn", "", "", audit.Learn)

		a := connectAgent(t, b.Command(lab.Sbxc(t), sbxc("mcp", "mcp", file, "--boundary", file)...))
		first, second := a.runID("true"), a.runID("absent")
		check("mcp", "", file, "")
		if first == second || len(auditRecords(b, "--run", first)) != 2 || lastRecord(b).Run != second {
			t.Errorf("the calls have the ids %q and %q", first, second)
		}

		b.Sbxc("audit", "show", "--label", "job=dry").Shows("mode dry-run, job=dry, team=a=b, c").Hides("job=plain")
		for label, want := range map[string]string{"job": "KEY=VALUE", `a"=b`: "letters", "team=x": "given twice", "a=\xff": "UTF-8", "a=" + strings.Repeat("x", 257): "256 bytes"} {
			b.Sbxc(sbxc("bad", "run", "--label", label, file, "--", "true")...).Exits(125).Says(want)
		}
	})
}
