package serve

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var (
	kills = flag.Int("kills", 3, "how often to kill the server, for each user")
	seed  = flag.Uint64("seed", 1, "the seed for the moments of the kills")
)

// keepBusy creates, uses and kills sandboxes until the server is gone.
func (s *server) keepBusy(token string) {
	send := func(route string, body any, headers ...string) []byte {
		response, err := s.try(route, body, headers...)
		if err != nil {
			return nil
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return text
	}
	for {
		box := &sandbox{server: s}
		if json.Unmarshal(send("POST /sandboxes", object{"templateID": "base"}, key(token)...), box) != nil {
			return
		}
		send(startRoute, script("setsid sleep 600 & echo started >file"), box.with("Content-Type", connect.StreamType)...)
		send("POST /files?path=a/b", "content", box.with()...)
		send("DELETE /sandboxes/"+box.SandboxID, nil, key(token)...)
	}
}

// processesOf returns the live processes that have a box's home in their environment, or a mount of its files.
func processesOf(b *lab.Box) (found []string) {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range all {
		environment, _ := os.ReadFile(dir + "/environ")
		mounts, _ := os.ReadFile(dir + "/mountinfo")
		if strings.Contains(string(environment), b.Home) || strings.Contains(string(mounts), b.Base) {
			found = append(found, dir)
		}
	}
	return found
}

func cgroupsOf(pid int) (found []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(name string, _ fs.DirEntry, _ error) error {
		if ours, _ := filepath.Match(fmt.Sprintf("sbxc-*-%d-*", pid), filepath.Base(name)); ours {
			found = append(found, name)
		}
		return nil
	})
	return found
}

func TestAKilledServerLeavesNothing(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		random := rand.New(rand.NewPCG(*seed, uint64(b.UID)))
		bystander := b.Write("~/.local/state/sbxc-workspaces/notes.txt", "not a workspace")
		s := start(b)
		for round := range *kills {
			s.create(acme).spawn("setsid sleep 600 & exec sleep 600")
			if len(processesOf(b)) < 3 {
				t.Fatal("the test cannot see the server and its sandbox")
			}
			var clients sync.WaitGroup
			clients.Go(func() { s.keepBusy(acme) })
			clients.Go(func() { s.keepBusy(globex) })
			killed := []*server{s}
			kill := func(s *server, within time.Duration) {
				time.Sleep(time.Duration(random.Int64N(int64(within))))
				lab.Check(t, s.cmd.Process.Kill())
				<-s.exited
			}
			kill(s, 200*time.Millisecond)
			clients.Wait()
			// Every third time, the next server is killed too, while it starts.
			if round%3 == 2 {
				killed = append(killed, launch(b))
				kill(killed[1], 60*time.Millisecond)
			}
			eventually(t, "no process and no mount is left", func() bool { return len(processesOf(b)) == 0 })

			s = start(b)
			if left := s.workspaces(); !slices.Equal(left, []string{bystander}) {
				t.Fatalf("round %d left the workspaces %v", round, left)
			}
			for _, dead := range killed {
				if left := cgroupsOf(dead.cmd.Process.Pid); len(left) > 0 {
					t.Fatalf("round %d left the cgroups %v", round, left)
				}
			}
			b.Sbxc("audit", "verify").Exits(0)
		}
	})
}
