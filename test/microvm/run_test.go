//go:build microvm

package microvm

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

func TestANewFileIsNotFromTheGuestsFuture(t *testing.T) {
	lab.NewBox(t, false).Shell(editing+`paths { write = ["./"] }`, `: >a; test $(stat -c %.9Y a | tr -d .) -le $(date +%s%N)`).Exits(0)
}

func TestDoctorStartsAMachine(t *testing.T) {
	lab.NewBox(t, false).Sbxc("doctor", "--accel", "tcg", "--guest", lab.Guest()).Shows("a microVM starts with --accel tcg")
}

func TestKillingTheSupervisorEndsTheMachine(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Sandboxed(editing, nil, "sh", "-c", "echo up; sleep 50")
		cmd.SysProcAttr.Setsid = true
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		// These are init, QEMU and the file servers.
		processes := strings.Fields(b.Host(fmt.Sprintf(`for p in $(cat /proc/%d/task/*/children); do echo $p; cat /proc/$p/task/*/children; done`, cmd.Process.Pid)))
		if len(processes) != 4 {
			t.Errorf("the sandbox has the processes %v", processes)
		}
		lab.Check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		for _, pid := range processes {
			lab.Await(t, pid+" has ended", func() bool {
				command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
				return len(command) == 0
			})
		}
	})
}

func TestManyClientsReachAPublishedPortAtOnce(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Sandboxed(editing+"network { listen = [8000] }\nquota { timeout = \"3m\" }", nil, "python3", "-uc", `import socket
server = socket.create_server(("127.0.0.1", 8000), backlog=128)
print("up")
for client in [server.accept()[0] for _ in range(60)]: client.sendall(client.recv(1))`)
		cmd.Stderr = os.Stderr
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		var clients sync.WaitGroup
		for range 60 {
			clients.Go(func() {
				conn, err := net.Dial("tcp", "127.0.0.1:8000")
				if err == nil {
					defer conn.Close()
					fmt.Fprint(conn, "x")
					_, err = conn.Read(make([]byte, 1))
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		clients.Wait()
		lab.Check(t, cmd.Wait())
	})
}
