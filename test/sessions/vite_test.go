//go:build toolchains

package sessions

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

const developing = `capabilities = ["full_file", "spawn_process", "full_network"]
paths {
  write   = ["./"]
  execute = ["./node_modules/"]
}
network { listen = [5173] }
quota {
  memory  = "768MiB"
  timeout = "4m"
}
`

func TestViteOutlivesOtherCommands(t *testing.T) {
	eachUser(t, func() {
		lab.Check(t, exec.Command("cp", "-r", os.Getenv("SBXC_TEST_TOOLS")+"/node-tools/project/node_modules", ".").Run())
		s := open(t, developing, runner.Options{Ports: runner.FreePorts})
		t.Logf("memory is enforced by %s", s.start(shell("true")).Wait().Enforcement.Quotas[policy.QuotaMemory])
		s.output(`echo '<script type="module" src="/main.ts"></script>' >index.html`)
		vite := s.start(runner.Command{Args: []string{"node", "node_modules/vite/bin/vite.js", "--host", "127.0.0.1"}, Stderr: os.Stderr})
		address, err := s.Port(5173)
		lab.Check(t, err)
		servesAnEdit := func(word string) {
			t.Helper()
			// Vite's watcher ignores a change that comes within 50 ms of the last.
			time.Sleep(200 * time.Millisecond)
			s.survives(vite)
			lab.Check(t, s.Files().Write(t.Context(), "main.ts", strings.NewReader("const word: string = '"+word+"'; console.log(word)\n"), 0o644))
			lab.Await(t, "Vite to serve "+word, func() bool {
				response, err := http.Get("http://" + address.String() + "/main.ts")
				if err != nil {
					return false
				}
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				return strings.Contains(string(body), `const word = "`+word+`"`)
			})
		}
		servesAnEdit("first")

		slow := shell("node -e 'for (;;);' & wait")
		slow.Timeout = time.Second
		result, _ := s.run(slow)
		equal(t, "the cause", result.Cause, runner.TimedOut)
		servesAnEdit("after the timeout")

		for word, script := range map[string]string{
			"after one large process":    `node -e 'held = []; for (let i = 0; i < 200; i++) held.push(Buffer.alloc(10 << 20, 1))'`,
			"after many small processes": "for i in $(seq 60); do " + holding(30) + " & sleep 0.03; done; wait",
		} {
			result, _ = s.run(shell(script))
			equal(t, "the quota", result.Quota, policy.QuotaMemory)
			servesAnEdit(word)
		}

		ctx, cancel := context.WithCancel(t.Context())
		p, err := s.Exec(ctx, shell("setsid sleep 300 & sleep 300"))
		lab.Check(t, err)
		cancel()
		equal(t, "the cause", p.Wait().Cause, runner.Cancelled)
		servesAnEdit("after the cancellation")
	})
}
