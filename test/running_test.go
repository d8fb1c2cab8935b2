package test

import (
	"os"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestEmptyPolicyRunsAProgramAndSaysNothing(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run("", "/bin/echo", "hello").Prints("hello\n").Quiet()
	})
}

func TestArgumentsArriveByteForByte(t *testing.T) {
	args := []string{"two words", `"quoted" 'too'`, "!bang", "$HOME", "line\nbreak", "", "--flag", "\xff\xfe", "--"}
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run("", append([]string{"printf", `%s\0`}, args...)...).Prints(strings.Join(args, "\x00") + "\x00")
	})
}

func TestExitStatuses(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Shell("", "exit 3").Exits(3).Quiet()
		b.Shell("", "kill -SEGV $$").Exits(139).Quiet()
		b.Run("", "no-such-program").Exits(127).Says("sbxc: no-such-program: command not found")
		b.Write("./tool", "#!/bin/sh\necho ran\n")
		b.Run(editing, "./tool").Exits(126).Says("sbxc: denied: exec ./tool (no paths.execute entry covers it)")
		b.Run(anyFiles+`paths { execute = ["./"] }`, "./tool").Prints("ran\n")
		b.Sbxc("run", "missing.sbx", "--", "true").Exits(125).Says("missing.sbx")
		b.Sbxc("run", b.Policy(""), "true").Exits(125).Says("then -- and the command")
	})
}

func TestOtherDescriptorsDoNotLeakIn(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		key, err := os.Open(b.Write("~/key", "secret"))
		lab.Check(t, err)
		defer key.Close()
		list := []string{"python3", "-c", "import os; print([fd for fd in range(8) if os.path.exists(f'/proc/self/fd/{fd}')])"}
		outside, inside := b.Command("/usr/bin/env", list...), b.Sandboxed("", nil, list...)
		outside.ExtraFiles, inside.ExtraFiles = []*os.File{key, nil, key}, []*os.File{key, nil, key}
		b.Finish(outside).Prints("[0, 1, 2, 3, 5]\n")
		b.Finish(inside).Prints("[0, 1, 2]\n")
	})
}
