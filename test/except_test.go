package test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const (
	globGuards    = `deny = ["**/.env"]` + "\n" + `protect = ["**/tasks/run", "./linked"]` + "\n"
	exceptModules = `except = ["**/node_modules"]`
)

// Every directory that init lists is watched first, so the watches count them.
func TestAnExceptedTreeIsNeitherWalkedNorWatched(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "only root can look at init's descriptors")
	}
	t.Parallel()
	b := lab.NewBox(t, false)
	watches := func(paths string) (count int) {
		run := startLive(b, b.Sandboxed(guardedBy(paths), nil, "sh", "-c", "mkdir -p node_modules/new/a; echo up; read -r _; echo down"))
		run.await("up")
		children, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", run.cmd.Process.Pid))
		lab.Check(t, err)
		for _, list := range children {
			infos, err := filepath.Glob("/proc/" + strings.TrimSpace(b.Read(list)) + "/fdinfo/*")
			lab.Check(t, err)
			for _, info := range infos {
				text, _ := os.ReadFile(info)
				count += strings.Count(string(text), "inotify wd:")
			}
		}
		run.send("\n")
		run.ends(0, "down")
		return count
	}
	without := watches(globGuards + exceptModules)
	b.Host("mkdir -p $(seq -f node_modules/p%g/lib 50)")
	if with, unexcepted := watches(globGuards+exceptModules), watches(globGuards); with != without || unexcepted < without+100 {
		t.Errorf("init watches %d directories, %d with 100 more in the excepted tree, and %d without the entry", without, with, unexcepted)
	}
}

func TestNoRenameAcrossAnExceptedTreeChangesADecision(t *testing.T) {
	for name, c := range map[string]struct{ host, inside string }{
		"a denied file in":          {"echo > .env", "mv .env node_modules"},
		"its directory in":          {"mkdir -p a/b; echo > a/b/.env", "mv a node_modules"},
		"its directory renamed":     {"mkdir -p a/b; echo > a/b/.env", "mv a/b a/node_modules"},
		"a protected file in":       {"mkdir -p a/tasks; echo > a/tasks/run", "mv a node_modules"},
		"a hard link in":            {"echo > .env", "ln .env node_modules/a"},
		"a denied name out":         {"mkdir -p node_modules/a; echo > node_modules/a/.env", "mv node_modules/a a"},
		"a protected name out":      {"mkdir -p node_modules/a/tasks; echo > node_modules/a/tasks/run", "mv node_modules other"},
		"a redirecting link out":    {"mkdir node_modules/a; ln -s .. node_modules/a/tasks", "mv node_modules/a a"},
		"a link as the tree":        {"mkdir -p a/tasks; ln -s tasks a/node_modules", "echo x > a/node_modules/run"},
		"a protected link's target": {"echo > node_modules/real; ln -s node_modules/real linked", "echo x > node_modules/real"},
		"an exchange":               {"mkdir a; echo > a/.env", `python3 -c 'import ctypes; exit(ctypes.CDLL(None).renameat2(-100, b"node_modules", -100, b"a", 2) != 0)'`},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host("mkdir node_modules; " + c.host)
				before := tree(b)
				if b.Shell(guardedBy(globGuards+exceptModules), c.inside).Fails().Says("sbxc: denied: "); tree(b) != before {
					t.Errorf("the workspace changed from\n%s\nto\n%s", before, tree(b))
				}
				b.Shell(guardedBy(globGuards+`except = ["./"]`), c.inside).Exits(0).Quiet()
			})
		})
	}
}

func TestGuardedNamesAreOrdinaryInAnExceptedTree(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("mkdir -p node_modules/a plain; echo shipped > node_modules/a/.env")
		b.Shell(guardedBy(globGuards+exceptModules), `set -e; mv plain node_modules; cd node_modules
mkdir a/tasks; echo > a/tasks/run; mv a b; cat b/.env; rm -r b; mv plain ..`).Exits(0).Prints("shipped\n").Quiet()
	})
}

func TestADeniedFileThatTheHostMovesOutOfAnExceptedTreeIsMasked(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("./node_modules/a/b/.env", "shipped")
		const script = "cat node_modules/a/b/.env; read -r _; while test -r a/b/.env; do sleep 0.01; done; test -e a/b/.env && echo masked"
		run := startLive(b, b.Sandboxed(guardedBy(globGuards+exceptModules), nil, "sh", "-c", script))
		run.await("shipped")
		b.Host("mv node_modules/a a")
		run.send("\n")
		run.ends(0, "masked")
	})
}

// With a granted socket, gVisor relies on masks as a kernel before 7.1 does.
func TestASocketInAnExceptedTreeIsMaskedWithoutAWalk(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("./deps")
		for _, name := range []string{"./deps/s", "./granted"} {
			listener, err := net.Listen("unix", b.Path(name))
			lab.Check(t, err)
			defer listener.Close()
			lab.Check(t, os.Chmod(b.Path(name), 0o777))
		}
		const policy = `capabilities = ["full_file", "full_network", "spawn_process"]
paths {
  write  = ["./"]
  deny   = ["**/.env"]
  except = ["./deps"]
}
network { sockets = ["./granted"] }`
		b.Finish(b.Sandboxed(policy, []string{"--runtime", "runsc"}, "python3", "-c", `import socket
for name in "granted", "deps/s": print(socket.socket(socket.AF_UNIX).connect_ex(name) == 0)`)).Prints("True\nFalse\n")
	})
}
