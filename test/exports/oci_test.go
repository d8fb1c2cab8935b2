//go:build linux

package exports

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// image makes a root file system of BusyBox.
func image(b *lab.Box) string {
	b.T.Helper()
	root := b.Dir(b.Base)
	b.Host("cd " + root + " && mkdir bin && cp " + lab.Program(b.T, "busybox") + " bin && for name in sh cat chmod; do ln -s busybox bin/$name; done")
	return root
}

// runc runs a bundle. Root runs it unchanged, in a cgroup beneath its own. An ordinary
// user has no delegated cgroup here, so the cgroup limits are removed.
func runc(b *lab.Box, e exported, edits ...func(*specs.Spec)) lab.Outcome {
	b.T.Helper()
	if b.UID != 0 {
		edits = append(edits, func(config *specs.Spec) { config.Linux.Resources = nil })
	}
	if len(edits) > 0 {
		var config specs.Spec
		lab.Check(b.T, json.Unmarshal(e.read("config.json"), &config))
		for _, edit := range edits {
			edit(&config)
		}
		text, err := json.Marshal(config)
		lab.Check(b.T, err)
		b.Write(e.path("config.json"), string(text))
	}
	return b.Finish(b.Command(lab.Program(b.T, "runc"), "--root", filepath.Join(b.Base, "runc"), "run", "--bundle", e.dir, "sbxc-test-"+rand.Text()))
}

func container(b *lab.Box, root, body, script string) (exported, lab.Outcome) {
	b.T.Helper()
	e := exportOf(b, "oci", body, "--rootfs", root, "--", "sh", "-c", script)
	return e, runc(b, e)
}

// attempts returns a script that prints each command that works.
func attempts(commands ...string) string {
	var script strings.Builder
	for _, command := range commands {
		script.WriteString("if (" + command + ") >/dev/null 2>&1; then echo '" + command + "'; fi\n")
	}
	return script.String()
}

func lines(texts ...string) string { return strings.Join(texts, "\n") + "\n" }

// filePolicy is shared by the tests of every target that confines files. createFiles makes
// its files, and granted and refused list what must work and what must fail.
const filePolicy = allCapabilities + `paths {
	read    = ["~/docs"]
	write   = ["./"]
	execute = ["./tools"]
	protect = ["./config"]
	deny    = ["./keys", "./token", "**/.env"]
}
`

func createFiles(b *lab.Box) {
	for _, name := range []string{"~/docs/a", "~/.ssh/id_ed25519", "./config/a", "./keys/a", "./token", "./.env", "./old"} {
		b.Write(name, "secret\n")
	}
	b.Write("./tools/run", "#!/bin/sh\n")
	b.Write("./run", "#!/bin/sh\n")
}

var (
	granted = []string{"grep secret ~/docs/a", "grep secret config/a", "echo > new", "rm old", "tools/run", "echo > /tmp/own"}
	refused = []string{
		"grep secret ~/.ssh/id_ed25519", "echo > ~/docs/a", "echo > config/a", "mv config c", "grep secret keys/a", "grep secret token",
		"./run", "echo > ~/new", "echo > /bin/new", "echo > /dev/new",
	}
)

func TestRuncConfinesFiles(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		createFiles(b)
		const leak = "grep secret .env"
		e, outcome := container(b, image(b), filePolicy, attempts(slices.Concat(refused, granted, []string{leak})...))
		outcome.Prints(lines(granted...) + lines(leak))
		e.listsGap("read ./.env")
		b.Host("test -e new && test ! -e old")
	})
}

func TestRuncGapsAreReal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/.ssh/id_ed25519", "secret\n")
		b.Write("./out/example", "")
		b.Write("./out/sub/key", "secret\n")
		b.Link("./docs", b.Path("~/.ssh"))
		const body = `capabilities = ["file_read", "file_write", "spawn_process"]
			paths {
				read    = ["./docs"]
				write   = ["./out"]
				protect = ["./out/missing"]
			}`
		leaks := []string{"rm out/example", "grep secret docs/id_ed25519", "echo > out/missing"}
		e, outcome := container(b, image(b), body, attempts(leaks...))
		outcome.Prints(lines(leaks...))
		for _, witness := range []string{"delete ./out/example", "read ~/.ssh/id_ed25519 through ./docs", "write ./out/missing"} {
			e.listsGap(witness)
		}
	})
}

func TestRuncAppliesTheFilterAndTheLimits(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		root := image(b)
		_, outcome := container(b, root, "", "echo started; (echo forked); :")
		outcome.Fails().Shows("started").Hides("forked\n").Says("can't fork")

		calls := []string{"echo > /tmp/f; chmod 600 /tmp/f", "echo > /tmp/f; chmod 4600 /tmp/f", "head -c 5000 /dev/zero > /tmp/big"}
		_, outcome = container(b, root, spawning, attempts(calls...)+"ls /sys/class/net 2>/dev/null; grep CapEff /proc/self/status")
		outcome.Prints(lines(calls[0], calls[2], "CapEff:\t0000000000000000"))
		_, outcome = container(b, root, spawning+`syscalls { deny = ["chmod"] }
			quota {
				file_size  = "4KiB"
				open_files = 77
			}`, attempts(calls...)+"ulimit -n")
		outcome.Prints("77\n")

		if b.UID == 0 {
			const allocate = "x=$(head -c 60000000 /dev/zero | tr '\\0' x); echo held"
			_, outcome = container(b, root, spawning+`quota { memory = "32MiB" }`, allocate)
			outcome.Exits(137)
			const forkMany = "for i in $(seq 40); do sleep 30 & done; echo started"
			_, outcome = container(b, root, spawning+`quota { processes = 20 }`, forkMany)
			outcome.Fails().Says("can't fork")
			_, outcome = container(b, root, spawning, forkMany)
			outcome.Prints("started\n")
		}
	})
}

func TestRuncKeepsTextAsText(t *testing.T) {
	b := ownBox(t)
	b.Write("./"+oddName+"/f", "found")
	body := allCapabilities + "paths { read = [" + hcl("./"+oddName) + "] }\nenv { set = { ODD = " + hcl(oddValue) + ", DIR = " + hcl("./"+oddName) + " } }"
	_, outcome := container(b, image(b), body, `cat "$DIR/f"; printf %s "$ODD"`)
	outcome.Prints("found" + oddValue)
}

func TestRuncLoadsDockersProfile(t *testing.T) {
	b := ownBox(t)
	root := image(b)
	for body, want := range map[string]string{spawning: "chmod 700 /tmp\n", spawning + `syscalls { deny = ["chmod"] }`: ""} {
		var profile specs.LinuxSeccomp
		lab.Check(t, json.Unmarshal(exportOf(b, "docker", body).read("seccomp.json"), &profile))
		e := exportOf(b, "oci", spawning, "--rootfs", root, "--", "sh", "-c", attempts("chmod 700 /tmp"))
		runc(b, e, func(config *specs.Spec) { config.Linux.Seccomp = &profile }).Prints(want)
	}
}

func TestRuncRunsTheCodingAgentFromARootfsInTheExport(t *testing.T) {
	b := ownBox(t)
	b.Write("./.git/config", "")
	file := examples(b)[0]
	e := exportFile(b, "oci", file)
	lab.Check(t, os.Rename(image(b), e.path("rootfs")))
	tries := []string{"echo > ~/.npm/cached", "echo > src.js", "echo > .git/config"}
	b.Sbxc("compile", file, "-o", e.dir, "--target", "oci", "--accept-gaps", "--workspace", ".", "--home", b.Home,
		"--user", fmt.Sprintf("%d:%d", b.UID, b.GID), "--", "sh", "-c", attempts(tries...)).Exits(0)
	runc(b, e).Prints(lines(tries[:2]...))
}

func TestOCISetsTheCoreLimitThatStopsAPipedHandler(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		e, outcome := container(b, image(b), allCapabilities, "cat /proc/self/limits")
		if limits := strings.Join(strings.Fields(outcome.Exits(0).Stdout), " "); !strings.Contains(limits, "Max core file size 1 1 bytes") {
			t.Error(limits)
		}
		if !strings.Contains(strings.Join(e.record.Notes, "\n"), "lowers RLIMIT_CORE") {
			t.Error("no note says what the limit leaves open")
		}
	})
}
