package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
	"github.com/sbxc/sbxc/runner"
)

var (
	dryRunFlags     = []string{"--dry-run"}
	approveAllFlags = []string{"--review", "--approver", "true"}
)

const (
	stagedDir = "~/.local/state/sbxc/staged"
	// describeTree prints every name with its type, mode, target and content.
	describeTree = `find . -printf '%p %y %m %l\n' | sort; find . -type f -readable -exec cksum {} + | sort`
	sampleTree   = `mkdir -p gone/deep remade/old to-file; echo x > gone/deep/x; ln gone/deep/x gone/hard; echo old > remade/old/x; echo same > remade/same
echo x > to-file/x; echo f > to-directory; echo one > edited; echo t > touched; echo m > mode; echo r > renamed; ln -s edited link; echo l > to-link`
	// everyKindOfChange makes each kind of change to the files of sampleTree.
	everyKindOfChange = `set -e; echo two >> edited; touch touched; chmod 755 mode; mv renamed moved; rm -r gone
rm -r remade; mkdir -p remade/old; echo same > remade/same; echo new > remade/new
rm -r to-file; echo f > to-file; rm to-directory; mkdir to-directory; echo x > to-directory/x
ln -sfn mode link; ln -sf edited to-link; mkdir -p new/empty; echo 'a b' > 'new/a b'; head -c 100000 /dev/zero > new/zeros
mkdir closed; echo c > closed/c; chmod 400 closed/c; chmod 555 closed; echo temporary > temporary; rm temporary`
)

func changesOf(report runner.Result) (changes []string) {
	for _, c := range report.Changes {
		changes = append(changes, fmt.Sprintf("%s %s", c.Kind, c.Path))
	}
	slices.Sort(changes)
	return changes
}

func wantNothingStaged(b *lab.Box) {
	b.T.Helper()
	if left, _ := filepath.Glob(b.Path(stagedDir) + "/*"); len(left) > 0 {
		b.T.Errorf("staging directories remain: %s", left)
	}
}

func TestADryRunListsItsWritesAndChangesNothing(t *testing.T) {
	const body = anyFiles + "paths {\nwrite = [\"./\", \"~/single\"]\nstate = [\"~/.tool\"]\n}"
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/single", "host\n")
		before := b.Host(sampleTree + "\n" + describeTree)
		b.Shell(body, "echo kept > ~/.tool/cache").Exits(0)
		outcome, report := reported(b, body, dryRunFlags, "sh", "-c", everyKindOfChange+"; echo dry > ~/single; echo dry >> ~/.tool/cache; cat edited ~/single ~/.tool/cache")
		outcome.Prints("one\ntwo\ndry\nkept\ndry\n").Says("sbxc: dry run: discarded").Says("  modified ./edited\n").Says("  deleted  ./gone/deep/x\n")
		want := []string{
			"created ./closed/", "created ./closed/c", "created ./moved", "created ./new/", "created ./new/a b", "created ./new/empty/", "created ./new/zeros",
			"created ./remade/new", "created ./to-directory/", "created ./to-directory/x", "created ./to-file",
			"deleted ./gone/", "deleted ./gone/deep/", "deleted ./gone/deep/x", "deleted ./gone/hard", "deleted ./remade/old/x", "deleted ./renamed",
			"deleted ./to-directory", "deleted ./to-file/", "deleted ./to-file/x",
			"modified ./edited", "modified ./link", "modified ./mode", "modified ./to-link", "modified ~/single",
		}
		if got := changesOf(report); !slices.Equal(got, want) {
			t.Errorf("want %q\ngot  %q", want, got)
		}
		if after := b.Host(describeTree); after != before || b.Read("~/single") != "host\n" {
			t.Errorf("the host had\n%s\nand has\n%s", before, after)
		}
		b.Shell(body, "cat ~/.tool/cache").Prints("kept\n")
		b.Finish(b.Sandboxed(body, dryRunFlags, "cat", "edited")).Prints("one\n").Says("no file would have changed")
		wantNothingStaged(b)
	})
}

func TestADryRunRefusesUnsafeHTTPMethods(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		site := netlab.NewSite(b, "api.example.com", netlab.TLS, nil)
		body := anyNetwork + site.Egress("api", "")
		online(b, body, append(site.Flags, "--dry-run"), "curl -s %s/a; curl -s -d x %[1]s/b", site.URL).
			Shows("GET /a\n").Says("denied: POST " + site.URL + "/b (a dry run allows only GET, HEAD and OPTIONS)")
		online(b, body, site.Flags, "curl -s -d x %s/c", site.URL).Prints("POST /c\n")
		// The proxy refuses this request while its body is still being sent.
		online(b, body, append(site.Flags, "--dry-run"), "head -c 3000000 /dev/zero | curl -s --http2 --data-binary @- %s/d", site.URL).
			Shows("a dry run allows only GET, HEAD and OPTIONS")
		if seen := site.Seen(); !slices.Equal(seen, []string{"GET /a", "POST /c"}) {
			t.Errorf("the server saw %q", seen)
		}
		b.Host(`python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'`)
		b.Finish(b.Sandboxed(anyNetwork+`network { sockets = ["./socket"] }`, dryRunFlags, "true")).Exits(125).Says("cannot stage what is sent to")
	})
}

func TestAnApprovedReviewHasTheSameResultAsAPlainRun(t *testing.T) {
	const body = anyFiles + `paths { write = ["./", "~/single"] }`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("~/single", "a long first line\n")
		b.Host(sampleTree + "; cp -a . ../plain")
		b.Finish(b.Sandboxed(editing, []string{"--workspace", b.Path("~/plain")}, "sh", "-c", everyKindOfChange)).Exits(0)
		before := b.Host(describeTree)
		for _, flags := range [][]string{{"--review", "--approver", "false"}, {"--review", "--approver", "no-such-approver"}, {"--review"}} {
			cmd := b.Sandboxed(body, flags, "sh", "-c", everyKindOfChange)
			cmd.SysProcAttr.Setsid, cmd.Stdin = true, strings.NewReader("y\n")
			b.Finish(cmd).Exits(0).Says("not approved")
			if after := b.Host(describeTree); after != before {
				t.Fatalf("after %q the host has\n%s", flags, after)
			}
		}
		b.Host("rm -r ~/.local/state/sbxc/kept")
		b.Finish(b.Sandboxed(body, approveAllFlags, "sh", "-c", everyKindOfChange+"; echo short > ~/single")).Exits(0).Says("applied 25 changes").Hides("not applied")
		if got, want := b.Host(describeTree), b.Host("cd ../plain; "+describeTree); got != want || b.Read("~/single") != "short\n" {
			t.Errorf("want\n%s\ngot\n%s", want, got)
		}
		wantNothingStaged(b)
		if kept := b.Host("ls ~/.local/state/sbxc/kept; ls ~/.local/state/sbxc/applying"); kept != "" {
			t.Errorf("the kept directory is not empty: %s", kept)
		}
	})
}

func TestTheApproverReadsTheChanges(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("./a", "one\n")
		b.Finish(b.Sandboxed(editing, []string{"--review", "--approver", "cat > ~/question; echo noise"}, "sh", "-c", "echo two > a")).Prints("")
		var q struct {
			Version                       int
			Kind, Policy, Workspace, Diff string
			Command                       []string
			Changes                       []runner.Change
		}
		lab.Check(t, json.Unmarshal([]byte(b.Read("~/question")), &q))
		if q.Version != 1 || q.Kind != "changes" || q.Policy != "test" || q.Workspace != b.Workspace || len(q.Command) != 3 ||
			len(q.Changes) != 1 || q.Changes[0].Path != "./a" || q.Diff != "modified ./a\n@@ -1,1 +1,1 @@\n-one\n+two\n" {
			t.Errorf("the approver read %+v", q)
		}
	})
}

func TestAReviewNeverOverwritesWhatTheHostChanged(t *testing.T) {
	const hostEdits = `echo host > %[1]s/edited; echo host > %[1]s/deleted; echo host > %[1]s/both; rm %[1]s/removed; echo host > %[1]s/directory/new
mv %[1]s/swapped %[1]s/aside; mv %[1]s/older %[1]s/swapped; mv %[1]s/linked %[1]s/was-linked; ln -s ~/outside %[1]s/linked`
	const workloadEdits = `for d in during asking; do (cd $d; for f in edited both removed swapped/f linked/f uncontested; do echo workload > $f; done; rm -r deleted directory); done; echo up; read go`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(`mkdir ~/outside; for d in during asking; do mkdir $d; (cd $d; mkdir directory swapped older linked
for f in edited deleted removed uncontested directory/f swapped/f linked/f ~/outside/f; do echo base > $f; done; echo host > older/f); done`)
		flags := []string{"--review", "--approver", ": ; " + fmt.Sprintf(hostEdits, "asking"), "--report", b.Path("~/report.json")}
		run := startLive(b, b.Sandboxed(editing, flags, "sh", "-c", workloadEdits))
		run.await("up")
		b.Host(fmt.Sprintf(hostEdits, "during"))
		run.send("\n")
		run.ends(0, "sbxc: not applied: modified ./asking/edited (the host changed it during the run); the command's version is ")
		for _, dir := range []string{"during", "asking"} {
			const want = "host\nhost\nhost\nhost\nhost\nbase\nworkload\n"
			if got := b.Host("cd " + dir + "; cat edited deleted both directory/new swapped/f ~/outside/f uncontested; ! test -e removed"); got != want {
				t.Errorf("%s: want %q, got %q\n%s", dir, want, got, run.text())
			}
		}
		var report runner.Result
		lab.Check(t, json.Unmarshal([]byte(b.Read("~/report.json")), &report))
		b.Finish(b.Sandboxed(editing, dryRunFlags, "true")).Exits(0)
		kept := slices.DeleteFunc(report.Changes, func(c runner.Change) bool { return c.Kept == "" })
		for _, c := range kept {
			if c.Applied || b.Read(c.Kept) != "workload\n" {
				t.Errorf("%+v", c)
			}
		}
		if len(kept) != 10 {
			t.Errorf("want 10 kept files, got %+v", kept)
		}
	})
}

func TestApplyingChangesFollowsNoSymlink(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir ~/outside directory; echo safe | tee ~/outside/f directory/f file; ln -s ~/outside was-link; ln -s ~/outside/f file-link")
		const script = `rm -r directory file was-link file-link; ln -s ~/outside directory; ln -s ~/outside/f file; mkdir was-link; echo new | tee was-link/f > file-link`
		b.Finish(b.Sandboxed(editing, []string{"--review", "--approver", "cat"}, "sh", "-ec", script)).Exits(0).Hides("not applied").Hides("+safe")
		if got := b.Host("ls ~/outside; cat ~/outside/f was-link/f file-link; readlink directory"); got != "f\nsafe\nnew\nnew\n"+b.Path("~/outside")+"\n" {
			t.Errorf("the host has %q", got)
		}
	})
}

func TestGuardsAreEnforcedUnderStaging(t *testing.T) {
	const script = `for attempt in 'cat .env' 'rm .env' 'echo x > .git/config' 'echo x > .git/hooks/h' 'mv .git g' 'ln .git/config c' 'rm -r .git/hooks'; do
if sh -c "$attempt" 2>/dev/null; then echo "$attempt"; fi; done; echo x > .envrc; echo x > sub/.env; echo fine > .git/other`
	const noDelete = `capabilities = ["file_read", "file_write", "spawn_process"]` + "\n" + `paths { write = ["./"] }`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir -p sub .git/hooks; echo secret > .env; echo config > .git/config; echo x > file")
		b.Finish(b.Sandboxed(checkout, approveAllFlags, "sh", "-c", script)).Prints("").Says("denied: write ./sub/.env (paths.deny")
		if b.Exists("./.envrc") || b.Exists("./sub/.env") || b.Exists("./.git/hooks/h") || b.Read("./.git/config") != "config\n" || b.Read("./.git/other") != "fine\n" {
			t.Errorf("the host has\n%s", b.Host(describeTree))
		}
		b.Finish(b.Sandboxed(noDelete, approveAllFlags, "sh", "-c", "rm file || mv file other || echo refused")).Prints("refused\n").Says("no file was changed")
		b.Finish(b.Sandboxed(editing, approveAllFlags, "rm", "file")).Exits(0).Says("applied 1 change")

		run := startLive(b, b.Sandboxed(checkout, dryRunFlags, "sh", "-c", "echo up; read go; cat .env; echo again; read go"))
		run.await("up")
		b.Host("echo secret > saved; mv saved .env")
		run.send("\n")
		run.await("Permission denied\nagain")
		b.Host("mkdir -p a/b; echo secret > a/b/.env")
		run.ends(125, "stopped: the host created "+b.Path("./a/b/.env"))
	})
}

func TestStagingWorksInAContainer(t *testing.T) {
	eachRuntime(t, func(t *testing.T, c container) {
		c.shell(editing, "echo x > file; cat file", dryRunFlags...).Prints("x\n").Says("created  ./file")
		if c.Exists("./file") {
			t.Error("the dry run wrote the file")
		}
	})
}

func TestALaterRunRemovesWhatACrashedRunStaged(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const script = "mkdir -p closed/in; chmod 0 closed; echo x > file; echo up; read go"
		crashed, live := startLive(b, b.Sandboxed(editing, approveAllFlags, "sh", "-c", script)), startLive(b, b.Sandboxed(editing, approveAllFlags, "sh", "-c", "echo x > live; echo up; read go"))
		crashed.await("up")
		live.await("up")
		lab.Check(t, crashed.cmd.Process.Kill())
		crashed.ends(-1, "")
		if left, err := os.ReadDir(b.Path(stagedDir)); err != nil || len(left) != 2 {
			t.Fatalf("staged: %v, %v", left, err)
		}
		b.Finish(b.Sandboxed(editing, dryRunFlags, "true")).Exits(0)
		live.send("\n")
		if live.ends(0, "applied 1 change"); b.Exists("./file") || !b.Exists("./live") {
			t.Errorf("the host has\n%s", b.Host(describeTree))
		}
		wantNothingStaged(b)
	})
}

func TestReviewAsksOnTheTerminal(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Write("./a", "one\n")
		b.Write("./edit", `#!/bin/sh
printf 'two\033[2J\r\n' > a; printf x > "$(printf 'b\033]0;\nc')"`)
		s := startShell(b, editing, "--review")
		for _, answer := range []string{"n\n", "\n", "yes please\n", ctrlD, ctrlC} {
			s.typeKeys("box sh edit\n", "-one", `+two\x1b[2J\r`, `created  ./b\x1b]0;\nc`, "apply 2 changes? [y/N] ")
			s.typeKeys(answer, "not approved", "host>")
		}
		// Input that was typed before the prompt does not count as an answer.
		s.typeKeys("box sh -c 'sh edit; echo $((6*7)); read go' < <(until test -e ~/go; do sleep 0.01; done)\n", "42")
		s.typeKeys("y\n", "y\r\n")
		b.Write("~/go", "")
		s.expect("[y/N] ")
		s.typeKeys("\n", "not approved", "host>")
		if b.Read("./a") != "one\n" {
			t.Fatal("a change was applied without a yes")
		}
		s.typeKeys("box sh edit > /dev/null\n", "[y/N] ")
		s.typeKeys("y\n", "applied 2 changes", "host>")
		if s.expectAbsent("\x1b[2J"); b.Read("./a") != "two\x1b[2J\r\n" {
			t.Error("the change was not applied")
		}
	})
}

const (
	gitAsDev      = "export GIT_AUTHOR_NAME=d GIT_AUTHOR_EMAIL=d@example.com GIT_COMMITTER_NAME=d GIT_COMMITTER_EMAIL=d@example.com; "
	oneCommit     = gitAsDev + "git init -q; echo a > a; git add a; git commit -qm first"
	anotherCommit = gitAsDev + "echo n > new; git add new; git commit -qm inside"
)

func TestAReviewChangesAGitDirectoryWholeOrNotAtAll(t *testing.T) {
	const gitFiles = "cd .git; " + describeTree
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, version := range []string{"2", "4"} {
			b.Host("rm -rf .git new; " + oneCommit + "; git update-index --index-version " + version)
			run := startLive(b, b.Sandboxed(editing, []string{"--review", "--approver", ": ; cat > ~/question; touch -d 2002-01-01 a; git status -s"},
				"sh", "-c", anotherCommit+"; echo x > .git/hooks/h; echo up; read go"))
			run.await("up")
			b.Host("touch -d 2001-01-01 a; git status")
			run.send("\n")
			run.ends(0, "sbxc: review: applied")
			if got := b.Host("git status -s; git log --format=%s; git fsck"); got != "inside\nfirst\n" {
				t.Fatalf("after a refresh the host has %q\n%s", got, run.text())
			}
			var q struct{ Diff string }
			lab.Check(t, json.Unmarshal([]byte(b.Read("~/question")), &q))
			if !strings.HasPrefix(q.Diff, "created ./new\n") || !strings.Contains(q.Diff, "./.git/hooks/h\n") || strings.Count(q.Diff, "./.git/") != 2 {
				t.Errorf("the diff is\n%s", q.Diff)
			}
		}
		// The branch is among the last files to be applied, so this conflict undoes the others.
		b.Host("rm -rf .git new; " + oneCommit)
		before := b.Host(gitFiles)
		b.Finish(b.Sandboxed(editing, []string{"--review", "--approver", ": ; touch .git/refs/heads/*"}, "sh", "-c", anotherCommit)).
			Says("applied 1 change").Says("whole or not at all")
		if after := b.Host(gitFiles); after != before || b.Read("./new") != "n\n" {
			t.Errorf("the host had\n%s\nand has\n%s", before, after)
		}
		b.Finish(b.Sandboxed(editing, []string{"--review", "--approver", ": ; echo host > a; git add a"}, "sh", "-c", anotherCommit)).Says("whole or not at all")
		if got := b.Host("git status -s; git log --format=%s"); got != "M  a\n?? new\nfirst\n" {
			t.Errorf("after git add the host has %q", got)
		}
	})
}

func TestAReviewSurvivesAFullDisk(t *testing.T) {
	const body = anyFiles + `paths { write = ["./", "~/project/disk/single"] }`
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, big := range []string{"zz", "../single"} {
			script := "head -c 2000000 /dev/urandom > " + big + "; " + everyKindOfChange
			sbxc := b.Sandboxed(strings.Replace(body, "~/project", b.Workspace, 1), append([]string{"--workspace", b.Path("./disk/w")}, approveAllFlags...), "sh", "-c", script)
			onSmallDisk := "mkdir -p disk; mount -t tmpfs -o size=1m small disk || exit; cd disk; echo old > single; mkdir w; cd w; " + sampleTree +
				"\ndescribe() (cd ..; " + describeTree + `); describe > ~/before; setpriv --inh-caps -all --ambient-caps -all "$@"; describe > ~/after`
			b.Finish(b.Command("unshare", append([]string{"-cm", "--keep-caps", "sh", "-c", onSmallDisk, "sh"}, sbxc.Args...)...)).
				Says("applied 0 changes").Says("no space left on device").Says("the command's version is").Hides("could not be restored")
			if before, after := b.Read("~/before"), b.Read("~/after"); before != after || !strings.Contains(before, "./w/edited") {
				t.Errorf("the host had\n%s\nand has\n%s", before, after)
			}
		}
	})
}

func TestTheNextRunFinishesAReviewThatWasKilled(t *testing.T) {
	const many = "mkdir -p many; for i in $(seq 300); do echo $0 > many/$i; done"
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host(sampleTree + "; sh -c '" + many + "' old; cp -a . ../plain")
		b.Finish(b.Sandboxed(editing, []string{"--workspace", b.Path("~/plain")}, "sh", "-c", everyKindOfChange+"; "+many, "new")).Exits(0)
		run := startLive(b, b.Sandboxed(editing, approveAllFlags, "sh", "-c", everyKindOfChange+"; "+many, "new"))
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			if text, _ := os.ReadFile(b.Path("./many/1")); string(text) == "new\n" {
				break
			}
		}
		lab.Check(t, run.cmd.Process.Kill())
		if b.Read("./many/99") == "new\n" {
			t.Skip("the last change was applied before the kill")
		}
		run.ends(-1, "")
		b.Host("echo host > many/99; echo host > ../plain/many/99")
		b.Shell(editing, "true").Exits(0).Says("was interrupted while it applied a review").Says("many/99 (the host changed it")
		if got, want := b.Host(describeTree), b.Host("cd ../plain; "+describeTree); got != want {
			t.Errorf("want\n%s\ngot\n%s", want, got)
		}
		b.Shell(editing, "true").Hides("interrupted")

		b.Write("~/.local/state/sbxc/applying/run-1/journal.json", `{"Version": 2}`)
		b.Shell(editing, "true").Exits(0).Says("its journal has version 2")
	})
}

func TestWorkIsKeptIfTheApproverCannotStart(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		outcome, report := reported(b, editing, []string{"--review", "--approver", "no-such-approver"}, "sh", "-c", "echo work > f")
		outcome.Exits(0).Says("cannot start the approver").Says("are kept")
		if len(report.Changes) != 1 || b.Exists("./f") || b.Read(report.Changes[0].Kept) != "work\n" {
			t.Errorf("the report has %+v", report.Changes)
		}
		if _, report = reported(b, editing, []string{"--review", "--approver", "false"}, "sh", "-c", "echo work > f"); report.Changes[0].Kept != "" {
			t.Error("a declined change was kept")
		}
	})
}

func TestStagingLeavesNothingUntilItIsApproved(t *testing.T) {
	const (
		body = anyFiles + `paths {
read    = ["~/shown"]
write   = ["./", "~/out/deep/", "~/shown/out/"]
state   = ["~/st", "./node_modules"]
scratch = ["./build/tmp", "./unused/tmp", "~/st/tmp"]
}`
		script = "for d in ~/out/deep ~/shown/out ~/st node_modules build build/tmp; do echo x > $d/f; done"
		list   = "cd; find . -path ./.local -prune -o -name '*.sbx' -o -print | sort"
	)
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Mkdir("~/shown")
		before := b.Host(list)
		b.Finish(b.Sandboxed(body, dryRunFlags, "sh", "-ec", script)).Exits(0)
		b.Finish(b.Sandboxed(body, []string{"--review", "--approver", "false"}, "sh", "-ec", script)).Exits(0)
		b.Finish(b.Sandboxed(body, approveAllFlags, "ls", "-A", "node_modules")).Prints("").Says("no file was changed")
		if after := b.Host(list); after != before {
			t.Errorf("the host had\n%s\nand has\n%s", before, after)
		}
		b.Finish(b.Sandboxed(body, approveAllFlags, "sh", "-ec", script)).Exits(0).Hides("not applied")
		if b.Exists("./unused") || b.Exists("./node_modules/f") || b.Exists("~/st") {
			t.Errorf("the host has\n%s", b.Host(list))
		}
		b.Shell(body, "cat ~/out/deep/f ~/shown/out/f ~/st/f node_modules/f build/f").Prints("x\nx\nx\nx\nx\n")
	})
}

func TestAReviewChangesFilesOfAnotherGroup(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file to any group")
	}
	const group = 4242
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("mkdir -p a/shared; cd a/shared; for f in edited deleted hosts; do echo old > $f; done")
		for _, name := range []string{"", "/edited", "/deleted", "/hosts"} {
			lab.Check(t, os.Chown(b.Path("./a/shared"+name), -1, group))
		}
		run := startLive(b, b.Sandboxed(editing, approveAllFlags, "sh", "-ec", "cd a/shared; echo new >> edited; rm deleted; echo new > made; echo up; read go"))
		run.await("up")
		b.Host("echo host > a/shared/hosts")
		run.send("\n")
		run.ends(0, "applied 3 changes")
		if got := b.Host("cat a/shared/*"); got != "old\nnew\nhost\nnew\n" || strings.Contains(run.text(), "not applied") {
			t.Errorf("the host has %q\n%s", got, run.text())
		}
		info, err := os.Stat(b.Path("./a/shared/hosts"))
		lab.Check(t, err)
		if gid := info.Sys().(*syscall.Stat_t).Gid; gid != group {
			t.Errorf("a file that the command did not change now has group %d", gid)
		}
	})
}

func TestAStagedDirectoryCanBeRenamedInAGrantWithoutGuards(t *testing.T) {
	const body = anyFiles + "paths {\nwrite = [\"./\"]\nstate = [\"~/st\"]\n}"
	const script = `import os; os.rename("src", "lib"); os.chdir(os.environ["HOME"] + "/st"); os.rename("a", "b")`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Shell(body, "mkdir -p src/deep ~/st/a; echo x | tee src/deep/f ~/st/a/f").Exits(0)
		b.Finish(b.Sandboxed(body, dryRunFlags, "python3", "-c", script)).Exits(0).Says("created  ./lib/deep/f")
		b.Finish(b.Sandboxed(body, approveAllFlags, "python3", "-c", script)).Exits(0).Hides("not applied")
		b.Shell(body, "ls . ~/st | grep -v :; cat lib/deep/f ~/st/b/f").Prints("lib\n\nb\nx\nx\n")
	})
}

func TestAReviewChangesWhatIsInReadOnlyDirectories(t *testing.T) {
	const script = "chmod -R u+w cache stays; rm -r cache stays/gone; echo new | tee stays/f > stays/made; chmod -R a-w stays"
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		before := b.Host("mkdir -p cache/deep stays; echo old | tee cache/deep/f stays/f > stays/gone; chmod -R a-w cache stays; " + describeTree)
		b.Finish(b.Sandboxed(editing+"\nundo {}", approveAllFlags, "sh", "-ec", script)).Exits(0).Hides("not applied")
		if got := b.Host("ls -A . stays; stat -c %a stays; cat stays/*"); got != ".:\nstays\n\nstays:\nf\nmade\n555\nnew\nnew\n" {
			t.Errorf("the host has %q", got)
		}
		if b.Sbxc("undo").Exits(0); b.Host(describeTree) != before {
			t.Errorf("the host had\n%s\nand has\n%s", before, b.Host(describeTree))
		}
	})
}
