package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestWebAssembly(t *testing.T) {
	module := lab.Build(t, "test/testdata/module", "GOOS=wasip1", "GOARCH=wasm")
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		policy := func(capabilities, quota string) string {
			return fmt.Sprintf(`isolation = "wasm"
capabilities = ["file_read", "file_write", "environment_access"%s]
paths {
  execute = [%q]
  read    = ["./"]
  write   = ["./out/"]
  deny    = ["**/.env"]
}
env { pass = ["PASSED"] }
quota {
  cpu = 2
  %s
}`, capabilities, module, quota)
		}
		b.Host("echo a > a; echo PRIVATE > .env; echo PRIVATE > ~/key; ln -s ~/key link")
		b.Env = append(b.Env, "PASSED=yes", "OTHER=PRIVATE")
		cmd := b.Sandboxed(policy("", `memory = "64MiB"`), nil, strings.Fields(module+` input - read a read .env read ../key read link write a
write out/b read out/b delete out/b env PASSED env OTHER allocate 16 exit 3`)...)
		cmd.Stdin = strings.NewReader("in\n")
		const want = "in\na\nread failed\nread failed\nread failed\nwrite failed\nwritten\ndelete failed\nPASSED=yes\nOTHER=\n"
		if got := b.Finish(cmd).Exits(3).Stdout; got != want {
			t.Errorf("got %q", got)
		}
		b.Run(policy(`, "file_delete"`, `memory = "64MiB"`), module, "delete", "out/b", "allocate", "256").Exits(137).Hides("failed").Says("memory reached quota.memory")
		b.Run(policy("", `timeout = "1s"`), module, "spin", "30").Exits(124)
		b.Run(policy("", ""), "a").Exits(126).Says("no paths.execute entry covers it")
		b.Run(policy("", ""), "/bin/true").Exits(126).Says("not a valid WebAssembly module")
		b.Run(policy("", ""), "missing.wasm").Exits(127)
	})
}

func TestAModuleWritesThroughTheBroker(t *testing.T) {
	module := lab.Build(t, "test/testdata/module", "GOOS=wasip1", "GOARCH=wasm")
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := func(guards, disk, actions string) lab.Outcome {
			policy := fmt.Sprintf(`isolation = "wasm"
capabilities = ["full_file"]
paths {
  execute = [%q]
  write   = ["./"]
  %s
}
quota {
  cpu  = 2
  disk = %q
}
undo {}`, module, guards, disk)
			return b.Finish(b.Sandboxed(policy, []string{"--approver", logQuestions}, append([]string{module}, strings.Fields(actions)...)...))
		}
		b.Host("mkdir -p db/migrations; echo PRIVATE > .env; echo old > old")
		before := tree(b)
		const actions = "mkdir d write d/a rename d:e read e/a delete old read .env write hook rename e:hook write db/migrations/yes write db/migrations/no fill large"
		run(`protect = ["./hook"]`+"\n"+`blank = ["./.env"]`+"\n"+approveMigrations, "1MiB", actions).
			Exits(137).Shows("written\nwrite failed\nrename failed\nwrite failed\n").Says("denied: write ./hook").Says(notApproved).Says(diskStop)
		if got := b.Host("ls . db/migrations"); got != ".:\ndb\ne\nlarge\n\ndb/migrations:\nyes\n" {
			t.Errorf("the workspace holds\n%s", got)
		}
		if b.Sbxc("undo").Exits(0); tree(b) != before {
			t.Errorf("undo left\n%s\nof\n%s", tree(b), before)
		}
		run("", "4MiB", strings.Replace(actions, "write hook ", "", 1)).Exits(0).Prints("written\nPRIVATE\n")
	})
}
