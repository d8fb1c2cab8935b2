package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestLiveAgreesOnTheExamples(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		lab.Check(t, os.CopyFS(b.Path("./examples"), os.DirFS("../examples")))
		b.Sbxc("test", "--live", "examples").Exits(0).Quiet().Shows("ok    examples/coding-agent.sbx:coding-agent  live: ").Hides("FAIL")
	})
}

func TestLiveWorksWhereNoOrdinaryProgramCould(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Env = nil
		b.Sbxc("test", "--live", b.Policy(`
system       = false
programs     = []
capabilities = ["file_write"]
paths { write = ["./out/"] }
syscalls { deny = ["@threads", "@network", "clone", "brk"] }
quota {
  memory     = "4MiB"
  processes  = 1
  open_files = 8
  timeout    = "1ms"
}
input { reject = [".*"] }
test "bare" {
  allow = ["write ./out/a", "syscall getpid"]
  deny  = ["delete ./out/a", "exec ./out/b", "exec sh", "spawn", "syscall futex", "syscall socket", "read /etc/passwd"]
}`)).Exits(0).Quiet().Shows(" 0 disagreed, 1 not replayed").
			Shows("connect example.org:443: not replayed: the probe needs the system call socket, which the policy denies")
	})
}

func TestLiveReplaysAPublishClaim(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Sbxc("test", "--live", b.Policy(`
capabilities = ["queue_publish"]
egress "queue" {
  hosts    = ["queue.example.com"]
  protocol = "nats"
  subjects = ["orders.>"]
}
test "subjects" {
  allow = ["publish orders.new queue.example.com:4222"]
  deny  = ["publish users.new queue.example.com:4222"]
}`)).Exits(0).Quiet().Shows(" 0 disagreed").Hides("publish ")
	})
}

func TestLiveTouchesNothingReal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		real := b.Write("~/real/file", "precious")
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		lab.Check(t, err)
		defer listener.Close()
		dir, port := filepath.Dir(real), listener.Addr().(*net.TCPAddr).Port
		before := b.Host("find ~ -printf '%p %s %C@\n'")
		b.Sbxc("test", "--live", b.Policy(fmt.Sprintf(`
capabilities = ["full_file", "full_network"]
paths {
  write = ["./", "%[1]s", "%[1]s-new/"]
  state = ["~/.cache"]
}
egress "local" {
  hosts = ["localhost"]
  ports = [%[2]d]
}
secret "KEY" {
  command = ["touch", "%[1]s/ran"]
  egress  = ["local"]
}
test "all" {
  allow = ["write %[1]s/file", "delete %[1]s/file", "write ./new", "write ~/.cache/a", "POST http://localhost:%[2]d/", "secret KEY localhost"]
}`, dir, port))).Exits(0).Quiet().Shows(" 0 disagreed\n").Hides("not replayed")
		if after := b.Host("find ~ -printf '%p %s %C@\n'"); after != before {
			t.Errorf("the home directory was\n%s\nand is\n%s", before, after)
		}
		lab.Check(t, listener.SetDeadline(time.Now().Add(50*time.Millisecond)))
		if _, err := listener.Accept(); err == nil {
			t.Error("the real server was contacted")
		}
	})
}

func TestLiveReportsWhatItCouldNotReplay(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		live := func(body string) lab.Outcome { return b.Sbxc("test", "--live", b.Policy(body)) }
		live(`test "t" { deny = ["write /proc/sysrq-trigger"] }`).Exits(0).Shows("write /proc/sysrq-trigger: not replayed: /proc cannot be simulated")
		live(`test "t" { allow = ["syscall uretprobe"] }`).Exits(0).Shows("syscall uretprobe: not replayed: ")
		// The claim is false, and the kernel and the policy agree on that.
		live(`test "t" { deny = ["read /usr/share/a"] }`).Exits(1).Shows("1 claim, 1 failed").Shows(" 0 disagreed")
		live(`syscalls { deny = ["write"] }`).Exits(2).Says("cannot replay").Says("system calls read and write")
	})
}
