package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func guardedBy(entries string) string {
	return anyFiles + "paths {\nwrite = [\"./\"]\nexecute = [\"./\"]\n" + entries + "\n}"
}

// tree lists every name, type, mode, link target and content in the workspace.
func tree(b *lab.Box) string {
	return b.Host(`find . -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort`)
}

// Each script prepares what it needs on the host, and then fails inside without changing anything.
// Without the guards the same script works.
func TestGuardedNamesCannotBeChanged(t *testing.T) {
	const guards = `protect = ["./conf/hook", "**/tasks/run", "./linked"]` + "\n" + `deny = ["**/.env", "./keys/id"]`
	for name, c := range map[string]struct{ host, inside string }{
		"a new protected file":          {"mkdir conf", "echo x > conf/hook"},
		"a new protected directory":     {"mkdir conf", "mkdir conf/hook"},
		"through a link":                {"mkdir conf; ln -s conf l; ln -s l/hook dangling", "echo x > dangling"},
		"through dot dot":               {"mkdir conf a", "cd a && echo x > ../conf/hook"},
		"through /proc":                 {"mkdir conf", "cd conf && echo x > /proc/self/cwd/hook"},
		"through a descriptor":          {"mkdir conf; echo > conf/hook", "exec 3< conf/hook; echo x > /dev/fd/3"},
		"its mode":                      {"mkdir conf; echo > conf/hook", "chmod +x conf/hook"},
		"its mode by descriptor":        {"mkdir conf; echo > conf/hook", `python3 -c 'import os; os.fchmod(os.open("conf/hook", 0), 0o755)'`},
		"a hard link to it":             {"mkdir conf; echo > conf/hook", "ln conf/hook alias"},
		"a link as its parent":          {"mkdir made; echo > made/hook", "ln -s made conf"},
		"a file as its parent":          {"true", "echo x > conf"},
		"a renamed parent":              {"mkdir made; echo > made/hook", "mv made conf"},
		"a renamed parent under a glob": {"mkdir -p a/made; echo > a/made/run", "mv a/made a/tasks"},
		"a link under a glob":           {"mkdir made; echo > made/run", "ln -s made tasks"},
		"moving it with a parent":       {"mkdir -p a/tasks; echo > a/tasks/run", "mv a b"},
		"an exchange":                   {"mkdir tasks made; echo > made/run", `python3 -c 'import ctypes; exit(ctypes.CDLL(None).renameat2(-100, b"tasks", -100, b"made", 2) != 0)'`},
		"the target of a link":          {"mkdir s; echo > s/real; ln -s s/real via; ln -s via linked", "echo x >> s/real"},
		"a link on the way":             {"mkdir s; echo > s/real; ln -s s/real via; ln -s via linked", "rm via"},
		"a link deep inside":            {"mkdir -p conf/hook/deep s; ln -s ../../../s/missing conf/hook/deep/l", "echo x > s/missing"},
		"the parent of a link's target": {"mkdir -p conf/hook s; echo > s/real; ln -s ../../s/real conf/hook/l", "mv s t"},
		"a socket":                      {"mkdir conf", `python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("conf/hook")'`},
		"a new denied file":             {"mkdir a", "echo x > a/.env"},
		"into a denied name":            {"echo > a", "mv a .env"},
		"out of a denied name":          {"echo secret > .env", "mv .env a"},
		"between denied names":          {"mkdir a; echo secret > a/.env", "mv a b"},
		"out of a denied place":         {"mkdir keys; echo secret > keys/id", "mv keys other"},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				b.Host(c.host)
				before := tree(b)
				if b.Shell(guardedBy(guards), c.inside).Fails().Says("sbxc: denied: "); tree(b) != before {
					t.Errorf("the workspace changed from\n%s\nto\n%s", before, tree(b))
				}
				b.Shell(guardedBy(`protect = ["./unrelated"]`), c.inside).Exits(0).Quiet()
			})
		})
	}
}

func TestARefusedChangeIsInTheReportWithItsFix(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Finish(b.Sandboxed(guardedBy(`protect = ["./hook"]`), []string{"--report", b.Path("~/report")}, "sh", "-c", "mkdir hook; mkdir hook; true")).
			Exits(0).Says("to allow write ./hook: remove")
		for _, want := range []string{`"access": "write ./hook"`, `"count": 2`, `"fix": "remove`} {
			if report := b.Read("~/report"); !strings.Contains(report, want) {
				t.Errorf("want %s in %s", want, report)
			}
		}
		b.Sbxc("audit", "show").Shows("write ./hook")
	})
}

const everydayChanges = `set -e
umask 027; mkdir -p d/e; echo one > d/e/f; echo two >> d/e/f; umask 022; echo > d/plain
mv d g; ln -s g/e/f l; ln g/e/f h; echo three >> h; truncate -s 14 l; touch -d @86400 l; test -w h
mkfifo pipe; cat pipe & echo piped > pipe; wait; rm pipe
find g/e/f -printf '%m %n %s %T@\n'; find g g/plain -prune -printf '%m\n'; cat g/e/f; rm -r g l h`

func TestEverydayChangesWorkUnderEveryRuntime(t *testing.T) {
	for _, runtime := range []string{"", "runc", "crun", "runsc"} {
		t.Run(runtime, func(t *testing.T) {
			script := everydayChanges
			if runtime == "runsc" {
				// gVisor makes no FIFO on the host.
				script = strings.Replace(script, "mkfifo pipe; cat pipe & echo piped > pipe; wait; rm pipe", "echo piped", 1)
			}
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				run := func(paths, script string) lab.Outcome {
					return b.Finish(b.Sandboxed(guardedBy(paths), []string{"--runtime", runtime}, "sh", "-c", script))
				}
				want := run("", script).Exits(0).Stdout
				run(`protect = ["./hook"]`, script).Exits(0).Prints(want)
				if run(`protect = ["./hook"]`, "echo x > hook").Fails().Says("denied: write ./hook"); b.Exists("./hook") {
					t.Error("the protected file appeared")
				}
			})
		})
	}
}

func TestWhatTheBrokerPassesBehavesLikeAnyFile(t *testing.T) {
	const script = `
import ctypes, fcntl, os, socket, subprocess
for _ in range(200):
    with open("tool", "w") as f: f.write("#!/bin/sh\n"); fcntl.flock(f, fcntl.LOCK_EX)
    with open("tool") as f: fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.chmod("tool", 0o755); subprocess.check_call("./tool")
fd = os.open(".", os.O_TMPFILE | os.O_WRONLY); os.write(fd, b"unnamed")
os.link(f"/proc/self/fd/{fd}", "named", src_dir_fd=fd, follow_symlinks=True)
try: os.link(f"/proc/self/fd/{fd}", "hook", src_dir_fd=fd, follow_symlinks=True)
except PermissionError: print("refused")
with open("named", "a") as f: print(os.readlink(f"/proc/self/fd/{f.fileno()}") == os.path.abspath("named"), os.get_blocking(f.fileno()))
s = socket.socket(socket.AF_UNIX); s.bind(os.path.abspath("s")); s.listen(); socket.socket(socket.AF_UNIX).connect(s.getsockname())
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
os.mkdir("undumpable", dir_fd=os.open(".", os.O_RDONLY))
print(open("named").read())`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run(guardedBy(`protect = ["./hook"]`), "python3", "-c", script).Prints("refused\nTrue True\nunnamed\n")
	})
}

func TestAChangeDoesNotReachAFilesOtherNames(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("echo original > ~/store; chmod 640 ~/store; ln ~/store a; ln ~/store b; ln ~/store c; ln ~/store hook")
		before := b.Host("stat -c '%a %Y' ~/store; cat ~/store hook")
		b.Shell(guardedBy(`protect = ["./hook"]`), "echo edited >> a; chmod 755 b; ln c d; touch -d @1 d; cat a; stat -c %a a b").Prints("original\nedited\n640\n755\n")
		if after := b.Host("stat -c '%a %Y' ~/store; cat ~/store hook"); after != before {
			t.Errorf("the store changed from %q to %q", before, after)
		}
	})
}

func TestTheBrokerEnforcesDeleteAndFileSize(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const paths = "\npaths {\nwrite = [\"./\"]\nprotect = [\"./hook\"]\n}\nquota { file_size = \"1KiB\" }"
		const keeping = `capabilities = ["file_read", "file_write", "spawn_process"]` + paths
		b.Shell(keeping, "echo > a; rm a || mv a b").Fails().Says("capabilities lacks file_delete")
		b.Run(keeping, "python3", "-c", `import os; os.truncate("a", 1024); print("within"); os.truncate("a", 1025)`).Fails().Shows("within").Says("File too large")
		b.Shell(anyFiles+paths, "mv a b && rm b").Exits(0)
	})
}

func TestADirectoryThatCannotBeListedIsHiddenWhole(t *testing.T) {
	if os.Geteuid() != 0 {
		lab.Skip(t, "only root can give a directory a group that the sandbox does not map")
	}
	t.Parallel()
	b := lab.NewBox(t, true)
	b.Host("mkdir app; echo PRIVATE > app/.env; echo public > app/a; chgrp 100 app")
	policy := guardedBy(`deny = ["**/.env"]`)
	b.Shell(policy, "cat app/a; chmod 0 app").Prints("public\n")
	b.Shell(policy, "chmod 755 app; cat app/.env").Fails().Hides("PRIVATE").Says("./app cannot be listed")
}

// listenerScript installs a seccomp filter with a listener, as WSL2 and some containers do, and runs a command.
const listenerScript = `
import ctypes, os, platform, struct, sys
libc = ctypes.CDLL(None)
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
libc.prctl(38, 1, 0, 0, 0)
fd = libc.syscall({"x86_64": 317, "aarch64": 277}[platform.machine()], 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))
os.set_inheritable(fd, True)
os.execv(sys.argv[1], sys.argv[1:])`

func TestWithoutABrokerTheWritesAreStaged(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Command("/usr/bin/python3", "-c", listenerScript, lab.Sbxc(t), "run", b.Policy(guardedBy(`protect = ["./hook"]`)), "--", "sh", "-c", "echo a > a; echo x > hook")
		b.Finish(cmd).Exits(0).Says("the write broker cannot run here").Says("./hook")
		if b.Exists("./hook") || b.Read("./a") != "a\n" {
			t.Errorf("the workspace holds\n%s", tree(b))
		}
	})
}

// The broker is a thread of init, so whatever kills it kills init.
func TestKillingTheBrokerEndsTheRun(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		run := startLive(b, b.Sandboxed(guardedBy(`protect = ["./hook"]`), nil, "sh", "-c", "echo up; while :; do echo x > hook; done 2> /dev/null"))
		run.await("denied: write ./hook")
		children, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", run.cmd.Process.Pid))
		lab.Check(t, err)
		for _, list := range children {
			if pid, err := strconv.Atoi(strings.TrimSpace(b.Read(list))); err == nil {
				lab.Check(t, unix.Kill(pid, unix.SIGKILL))
			}
		}
		if run.ends(125, "the sandbox's init "); b.Exists("./hook") {
			t.Error("the protected file appeared")
		}
	})
}

func TestADirectoryCanBeRenamedUnderReview(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir -p src/deep; echo x > src/deep/f; chmod 750 src")
		flags := []string{"--review", "--approver", "cat > /dev/null"}
		b.Finish(b.Sandboxed(guardedBy(`protect = ["./hook"]`), flags, "python3", "-c", `import os; os.rename("src", "lib")`)).Exits(0)
		if b.Exists("./src") || b.Host("cat lib/deep/f; stat -c %a lib") != "x\n750\n" {
			t.Errorf("the workspace holds\n%s", tree(b))
		}
	})
}

// The second grant adds nothing to the first, so it is no mount, and only the broker keeps it in place.
func TestAPinnedDirectoryThatIsAlsoAGrantCannotBeRemoved(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Mkdir("./conf")
		const paths = anyFiles + "paths {\nwrite = [\"./\", \"./conf\"]\nprotect = [%q]\n}"
		b.Shell(fmt.Sprintf(paths, "./conf/hook"), "rmdir conf || mv conf other").Fails().Says("denied: delete ./conf")
		b.Shell(fmt.Sprintf(paths, "./hook"), "rmdir conf").Exits(0)
	})
}

// Each thread's call is answered by the tree as it was at one moment, so none sees the read-only mount.
func TestBrokerAnswersRacingThreads(t *testing.T) {
	const script = `
import errno, os, threading
os.symlink("d", "link")
def create(name): os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
def write(name): os.close(os.open(name, os.O_WRONLY))
seen = set()
def repeat(*calls):
    for _ in range(300):
        for call, *args in calls:
            try: call(*args)
            except OSError as e: seen.add(errno.errorcode[e.errno])
threads = [threading.Thread(target=repeat, args=calls) for calls in (
    [(os.mkdir, "d"), (os.rmdir, "d"), (create, "lock"), (os.unlink, "lock")],
    [(os.mkdir, "d/e"), (os.rmdir, "link/e"), (create, "lock"), (write, "lock")],
    [(os.chmod, "lock", 0o600), (os.link, "lock", "d/l"), (os.unlink, "d/l"), (os.unlink, "lock")])]
for thread in threads: thread.start()
for thread in threads: thread.join()
print("ENOENT" in seen, sorted(seen - {"ENOENT", "EEXIST", "ENOTEMPTY"}))`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Run(checkout, "python3", "-c", script).Exits(0).Prints("True []\n")
	})
}

func TestAPathWithLinksAndDotsWorksBeneathAClosedDirectory(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir -p a/b/c; ln -s .. a/b/c/up")
		b.Shell(checkout, "cd a/b/c && chmod 0 ../.. && echo x > ../one && echo y > up/two && ! echo z > ../../three").Exits(0)
		if got := b.Host("chmod 755 a; cat a/b/one a/b/two; ls a"); got != "x\ny\nb\n" {
			t.Errorf("the workspace holds %q", got)
		}
	})
}
