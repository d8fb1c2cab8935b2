package test

import (
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func withTrace(b *lab.Box, body, script string) lab.Outcome {
	b.T.Helper()
	return b.Finish(b.Sandboxed(body, []string{"--trace"}, "sh", "-ec", script))
}

func TestATraceProposesAPrivateDirectoryThatWorks(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Mkdir("~/.config")
		for _, c := range []struct{ script, list, entry string }{
			{"mkdir -p ~/.config/tool/a", "state", "~/.config/tool"},
			{"mkdir -p ~/.local/share/tool", "state", "~/.local/share/tool"},
			{`python3 -c "import os; os.makedirs('$HOME/.config/tool/a/b')"`, "state", "~/.config/tool"},
			{"echo >~/.toolrc", "state", "~/"},
			{"mkdir -p /run/tool", "scratch", "/run/tool"},
		} {
			withTrace(b, spawning, c.script).Fails().Says(`add "` + c.entry + `" to paths.` + c.list).Hides(`"~/.config/"`).Hides(`"~/.config"`)
			b.Shell(spawning+"paths { "+c.list+` = ["`+c.entry+`"] }`, c.script).Exits(0)
		}
		withTrace(b, spawning, "mkdir ~/.config").Fails().Says("many programs share ~/.config").Hides(`"~/.config`)

		// State would hide the files that the policy shows.
		b.Write("~/data/input", "")
		withTrace(b, anyFiles+`paths { read = ["~/data"] }`, "mkdir ~/data/out").Fails().Says(`add "~/data/out/" to paths.write`).Hides("paths.state")
	})
}

func TestATraceNamesTheTargetOfALink(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/lib/tool", "#!/bin/sh\necho ran\n")
		b.Link("~/bin/tool", "../lib/tool")
		b.Env = append(b.Env, "PATH="+b.Path("~/bin")+":/usr/bin:/bin")
		for _, body := range []string{anyFiles, anyFiles + `paths { execute = ["~/bin"] }`} {
			withTrace(b, body, "tool").Exits(127).Says("~/bin/tool leads there through a link").Says(`add "~/lib/tool" to paths.execute`)
		}
		const hidden = anyFiles + `paths { state = ["~/lib"] }`
		withTrace(b, hidden, "tool").Exits(127).Says("~/lib/tool exists on the host, but scratch or state hides it")
		b.Run(hidden, "tool").Exits(126).Says("state hides ~/lib/tool")
		withTrace(b, anyFiles+`paths { execute = ["~/lib/tool"] }`, "tool").Prints("ran\n").Quiet()
		b.Shell(anyFiles+"paths {\nexecute = [\"~/lib\"]\ndeny = [\"~/bin/tool\"]\n}", "tool").Fails()
	})
}

func TestATraceExplainsLeakSanitizer(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("echo 'int main(void) { return 0; }' | gcc -fsanitize=leak -xc - -o leaks")
		const runs = anyFiles + `paths { execute = ["./"] }` + "\n"
		const withPtrace = runs + `syscalls { allow = ["ptrace"] }`
		withTrace(b, runs, "./leaks").Fails().Says(`add "ptrace" to syscalls.allow`)
		withTrace(b, withPtrace, "./leaks").Fails().Says("without tracing")
		b.Shell(withPtrace, "./leaks").Exits(0)
	})
}

func TestATraceNamesWhatNoGrantChanges(t *testing.T) {
	lab.Program(t, "bwrap")
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const nest = "bwrap --unshare-user --ro-bind / / true"
		for _, c := range []struct{ body, script, cause string }{
			{"", nest, "nested sandbox"},
			{`syscalls { allow = ["@namespaces", "@mount"] }`, nest, "nested sandbox"},
			{"", "touch /tmp/f; chown 5 /tmp/f", "another user or group"},
			{"", "echo 5 >/proc/self/oom_score_adj", "in /proc"},
			{"quota { open_files = 20 }", `python3 -c "[open('/dev/null') for _ in range(40)]"`, "quota.open_files"},
		} {
			withTrace(b, spawning+c.body, c.script).Fails().Says(c.cause)
		}
		withTrace(b, spawning, nest+" || true").Exits(0).Hides("nested sandbox")
	})
}
