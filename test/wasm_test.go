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
