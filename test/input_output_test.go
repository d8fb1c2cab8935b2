package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const redacting = spawning + `output { redact = ["stdout", "stderr"] }` + "\n"

func runWithInput(b *lab.Box, body, input string, command ...string) lab.Outcome {
	b.T.Helper()
	cmd := b.Sandboxed(body, nil, command...)
	cmd.Stdin = strings.NewReader(input)
	return b.Finish(cmd)
}

func TestInputIsCheckedBeforeTheLaunch(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		file := b.Policy("input {\nmax_size = \"40B\"\nschema = \"./args.json\"\nreject = [\"\\\\.\\\\./\"]\n}")
		b.Write(filepath.Join(filepath.Dir(file), "args.json"), `{"required": ["path"], "properties": {"path": {"type": "string"}}}`)
		b.Sbxc("compile", file, "-o", "b").Exits(0)
		run := func(input string, args ...string) lab.Outcome {
			cmd := b.Command(lab.Sbxc(t), append([]string{"run", "b", "--", "sh", "-c", "echo launched; exec cat"}, args...)...)
			cmd.Stdin = strings.NewReader(input)
			return b.Finish(cmd)
		}
		fits := fmt.Sprintf("%-40s", `{"path": "a"}`)
		run(fits).Prints("launched\n" + fits).Quiet()
		for input, reason := range map[string]string{
			fits + " ":                   `longer than input.max_size = "40B" (test.sbx:3)`,
			`{"path": 31337}`:            "/path has type number, and must have type string",
			`{}`:                         `lacks the property "path"`,
			`{"path": 1, "path": "a"}`:   "a duplicate name",
			`path=a`:                     "not JSON",
			`{"path": "../31337"}`:       "standard input matches `\\.\\./`",
			`{"path": "\u002e.\/31337"}`: "a JSON string in standard input matches",
		} {
			run(input).Exits(125).Says("the input is refused").Says(reason).Hides("launched").Hides("31337")
		}
		run(fits, "../x").Exits(125).Says("argument 3 matches").Hides("launched")
		if last := auditRecords(b, "--event", "failed"); len(last) != 8 || last[0].End.Cause != "refused" {
			t.Errorf("the log contains %+v", last)
		}
	})
}

func TestInputThatNeverEndsIsRefused(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const body = "input { reject = [\"x\"] }\nquota { timeout = \"100ms\" }"
		startLive(b, b.Sandboxed(body, nil, "cat")).ends(125, "standard input did not end within quota.timeout")
		startLiveOnTerminal(b, b.Sandboxed(body, nil, "cat")).ends(125, "that is a terminal; pipe the input in")
	})
}

func TestInputIsStreamedIfOnlyItsSizeIsLimited(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const body = spawning + `input { max_size = "10B" }`
		runWithInput(b, body, "0123456789", "wc", "-c").Prints("10\n").Quiet()
		run := startLive(b, b.Sandboxed(body, nil, "sh", "-c", "cat; echo saw the end"))
		run.send("12345")
		run.await("12345")
		run.send("67890X")
		if run.ends(137, "stopped: standard input is longer than input.max_size"); strings.Contains(run.text(), "X") || strings.Contains(run.text(), "saw the end") {
			t.Error(run.text())
		}
		// The run ends when its command does, even though the input stays open.
		startLive(b, b.Sandboxed(body, nil, "echo", "done")).ends(0, "done")

		cmd := b.Sandboxed(body, nil, "cat")
		file, err := os.Open(b.Write("long", "0123456789X"))
		lab.Check(t, err)
		defer file.Close()
		cmd.Stdin = file
		b.Finish(cmd).Exits(125).Hides("0123")
	})
}

func TestOutputIsRedacted(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		token := madeUpToken()
		both := []string{"sh", "-c", `echo "out $0"; echo "err $0" >&2`, token}
		b.Run(spawning, both...).Prints("out " + token + "\n")
		b.Run(redacting, both...).Prints("out [REDACTED]\n").Says("err [REDACTED]\n")
		b.Run(redacting, "sh", "-c", "echo $0 >/dev/stdout", token).Prints("[REDACTED]\n")
		b.Run(`output { redact = ["stderr"] }`, both...).Prints("out " + token + "\n").Says("err [REDACTED]\n")
		b.Run(redacting, "sh", "-c", `printf %s $0; sleep 0.1; printf %s $1; sleep 0.1; printf %s $2`, token[:2], token[2:20], token[20:]).Prints("[REDACTED]")

		lab.Check(t, exec.Command(lab.Program(t, "ssh-keygen"), "-q", "-t", "rsa", "-b", "1024", "-N", "", "-f", b.Path("key")).Run())
		runWithInput(b, redacting, b.Read("key"), "sh", "-c", `while read -r line; do echo "$line"; sleep 0.02; done`).Prints("[REDACTED]\n")
		b.Shell(redacting, "seq 100000 | gzip -n").Prints(b.Host("seq 100000 | gzip -n"))

		run := startLive(b, b.Sandboxed(redacting, nil, "sh", "-c", `printf "Name? "; read n; for i in 1 2 3; do echo $n$i; echo e$i >&2; done`))
		run.await("Name? ")
		run.send("o\n")
		run.ends(0, "o1\ne1\no2\ne2\no3\ne3\n")

		b.Host(fmt.Sprintf("%s run %s -- yes | head -n 1", lab.Sbxc(t), b.Policy(redacting)))
		if all := auditRecords(b); all[len(all)-1].End == nil || all[len(all)-1].End.Exit != 141 {
			t.Errorf("after a closed pipe the log has %+v", all[len(all)-1])
		}
	})
}

func TestRedactionWorksOnATerminal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		token := madeUpToken()
		run := startLiveOnTerminal(b, b.Sandboxed(redacting+fmt.Sprintf("env { set = { T = %q, PS1 = \"ready>\" } }", token), nil, "bash", "--norc"))
		run.await("ready>")
		// Each key must be echoed at once, even after a keyword that a redaction rule looks
		// for.
		typed := ""
		for _, key := range ": --token=ab" {
			run.send(string(key))
			typed += string(key)
			run.await(typed)
		}
		run.send("\n" + `echo 1 $T; echo 2 $T >/dev/tty; echo 3 $T >&0; printf "4 ${T:0:9}"; sleep 0.1; echo ${T:9}; test -t 1 && stty size` + "\n")
		run.await("1 [REDACTED]\r\n2 [REDACTED]\r\n3 [REDACTED]\r\n4 [REDACTED]\r\n24 80\r\n")
		lab.Check(t, pty.Setsize(run.in, &pty.Winsize{Rows: 30, Cols: 100}))
		run.send(`until [ "$(stty size)" = "30 100" ]; do sleep 0.02; done; sh -c 'echo re""sized; exec sleep 50'` + "\n")
		run.await("resized")
		run.send("\x03")
		run.await("^C")
		run.send("exit $?\n")
		if run.ends(130, ""); strings.Contains(run.text(), token[:9]) {
			t.Error(run.text())
		}

		// Standard input is the caller's terminal, which the workload was not given.
		script := fmt.Sprintf(`%s run %s -- sh -c 'read n; echo $T >&0; echo $T >/dev/stdin; echo got $n $T' | cat`, lab.Sbxc(t), b.Policy(redacting+fmt.Sprintf("env { set = { T = %q } }", token)))
		run = startLiveOnTerminal(b, b.Command("/bin/sh", "-c", script))
		run.send("it\n")
		if run.ends(0, "got it [REDACTED]"); strings.Contains(run.text(), token) {
			t.Error(run.text())
		}
	})
}

func TestOutputQuota(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const body, stopped = spawning + `quota { output = "1KB" }` + "\n", `sbxc: stopped: output reached quota.output = "1KB" (test.sbx:3)`
		b.Shell(body, "printf %600s; printf %400s >&2").Exits(0)
		b.Shell(body, "printf %600s; printf %401s >&2").Exits(137).Says(stopped)
		if out := b.Shell(body, "printf %5000s; sleep 50").Exits(137).Says(stopped).Stdout; len(out) != 1000 {
			t.Errorf("%d bytes were passed on", len(out))
		}
		b.Run(body+`output { redact = ["stdout"] }`, "printf", "%970s %s", "", madeUpToken()).Exits(137).Hides("ghp_")
		run := startLiveOnTerminal(b, b.Sandboxed(body, nil, "sh", "-c", "printf %5000s | tr ' ' '#' >/dev/tty; sleep 50"))
		if run.ends(137, stopped); strings.Count(run.text(), "#") != 1000 {
			t.Error(run.text())
		}
	})
}
