package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/storage"
	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const keepsAll = "policy \"p\" {\n" + `capabilities = ["full_file", "spawn_process"]
paths {
  write = ["./"]
  state = ["~/notes"]
}
undo {}
}
`

// keptItems checks the kind, tenant and status of each item that sbxc state ls lists.
func keptItems(b *lab.Box, want string, filter ...string) {
	b.T.Helper()
	var listing struct{ Items []storage.Item }
	lab.Check(b.T, json.Unmarshal([]byte(b.Sbxc(append([]string{"state", "ls", "--json"}, filter...)...).Exits(0).Stdout), &listing))
	var got []string
	for _, item := range listing.Items {
		if item.Kind != storage.Other {
			got = append(got, string(item.Kind)+":"+item.Tenant+":"+string(item.Status))
		}
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		b.T.Fatalf("state ls %q lists %q, want %q", filter, got, want)
	}
}

func TestStatePruneRemovesWhatMatches(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		keptItems(b, "")
		file, outside := b.Write("~/sandbox.sbx", keepsAll), b.Write("~/outside/file", "stays")
		// Go's module cache has read-only directories, and a workload can leave links.
		script := "echo >>made; cd ~/notes; mkdir -p a/b; ln -s " + b.Path("~/outside") + " a/link; head -c $0 /dev/urandom >a/b/c; chmod 500 a/b a"
		b.Sbxc("run", file, "--tenant", "big", "--", "sh", "-c", script, "2000000").Exits(0)
		b.Sbxc("run", file, "--tenant", "small", "--", "sh", "-c", script, "1").Exits(0)
		const all = "audit::permanent state:big:idle state:small:idle undo:big:idle undo:small:idle"
		keptItems(b, all)
		keptItems(b, "state:big:idle", "--larger-than", "1900KB")
		keptItems(b, "state:small:idle", "--policy", "../sandbox.sbx", "--tenant", "small")
		keptItems(b, "undo:big:idle undo:small:idle", "--policy", "p", "--workspace", ".", "--kind", "undo")
		keptItems(b, "", "--workspace", "..")
		keptItems(b, all, "--older-than", "1ms")
		b.Sbxc("state", "ls").Shows(b.Workspace).Shows("2.0MB")

		b.Sbxc("state", "prune").Exits(0).Shows("0B removed")
		b.Sbxc("state", "prune", "--older-than", "1h").Prints("0B removed\n")
		b.Sbxc("state", "prune", "--all", "--dry-run").Exits(0).Shows("big").Shows("would be removed")
		for _, bad := range [][]string{{"--tenant", ""}, {""}, {"--older-than", "-1d"}, {"--larger-than", "5"}, {"--kind", "logs"}} {
			b.Sbxc(append([]string{"state", "prune"}, bad...)...).Exits(2)
		}
		keptItems(b, all)

		b.Sbxc("state", "prune", "--tenant", "big").Exits(0)
		keptItems(b, "audit::permanent state:small:idle undo:small:idle")
		b.Sbxc("run", file, "--tenant", "big", "--", "sh", "-c", "ls ~/notes").Prints("")
		b.Sbxc("state", "prune", "--all").Exits(0)
		keptItems(b, "audit::permanent")
		b.Sbxc("state", "ls").Hides("pruning-")
		b.Sbxc("audit", "verify").Exits(0)
		b.Host("grep -q stays " + outside)
	})
}

func TestStatePruneLeavesWhatARunUses(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		file := b.Write("~/sandbox.sbx", strings.Replace(keepsAll, "undo {}", `undo { keep = "1ms" }`, 1))
		run := b.Command(lab.Sbxc(t), "run", file, "--", "sh", "-c", "echo kept >~/notes/a; touch begun; cat; cat ~/notes/a")
		input, err := run.StdinPipe()
		lab.Check(t, err)
		var output strings.Builder
		run.Stdout = &output
		lab.Check(t, run.Start())
		lab.Await(t, "the run has begun", func() bool { return b.Exists("begun") })
		b.Sbxc("state", "prune", "--all").Prints("0B removed\n").Says("is in use")
		keptItems(b, "audit::permanent state::in-use undo::in-use")
		input.Close()
		if err := run.Wait(); err != nil || output.String() != "kept\n" {
			t.Fatalf("got %q, %v", &output, err)
		}
		keptItems(b, "audit::permanent state::idle undo::expired")
		b.Mkdir("~/.local/state/sbxc/staged/run-killed")
		b.Sbxc("state", "prune").Exits(0).Shows("run-killed")
		keptItems(b, "audit::permanent state::idle")
	})
}
