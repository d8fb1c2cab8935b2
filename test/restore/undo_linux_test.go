package restore

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const (
	anyFiles = `capabilities = ["full_file", "spawn_process"]` + "\n"
	undoable = anyFiles + "undo {}\n"
	writes   = `paths { write = ["./"] }`
	editing  = undoable + writes

	// describe prints every name with its type, mode, target and content.
	describe = `find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort`
	commit   = "commit() { git add -A; git -c user.name=d -c user.email=d@example.com commit -qm $1; }; "
)

var review = []string{"--review", "--approver", "true"}

func wantOutput(b *lab.Box, script, want string) {
	b.T.Helper()
	if got := b.Host(script); got != want {
		b.T.Errorf("%s\nwant:\n%s\ngot:\n%s", script, want, got)
	}
}

func TestChangesListsARunAndUndoTakesItBack(t *testing.T) {
	const script = "echo two > edited; rm gone; mv old moved; mkdir d; printf x > \"d/$(printf 'a\\033b')\"; chmod 755 mode; ln -sfn mode link"
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		before := b.Host("echo one > edited; echo g > gone; echo o > old; echo m > mode; ln -s edited link; " + describe)
		b.Sbxc("undo").Exits(2).Says("only if its policy has an undo block")
		for _, flags := range [][]string{nil, review} {
			b.Finish(b.Sandboxed(editing, flags, "sh", "-ec", script)).Exits(0)
			// Neither of these is the last run that changed the workspace.
			b.Shell(editing, "cat edited").Exits(0)
			b.Finish(b.Sandboxed(editing, []string{"--dry-run"}, "rm", "edited")).Exits(0)
			listed := b.Sbxc("changes", "--diff").Exits(0).Shows("modified ./edited").Shows("deleted  ./gone").Shows(`created  ./d/a\x1bb`).Shows("-one\n+two\n")
			if flags == nil {
				listed.Shows("renamed  ./old -> ./moved")
			}
			b.Sbxc("undo", "untouched").Exits(2).Says("nothing was undone")
			b.Sbxc("undo", "edited").Exits(0).Says("undid 1 change")
			wantOutput(b, "cat edited moved", "one\no\n")
			b.Sbxc("undo").Exits(0)
			wantOutput(b, describe, before)
			b.Sbxc("undo").Exits(0).Says("nothing is left to undo")
		}
		var list struct {
			Version int
			Runs    []struct{ Undone bool }
		}
		lab.Check(t, json.Unmarshal([]byte(b.Sbxc("changes", "--list", "--json").Stdout), &list))
		if list.Version != 1 || len(list.Runs) != 2 || !list.Runs[0].Undone {
			t.Errorf("the list is %+v", list)
		}
	})
}

func TestUndoSkipsWhatHasChangedSince(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("for f in edited gone other; do echo old > $f; done")
		b.Shell(editing, "rm gone; mkdir d; for f in edited made other d/f; do echo run > $f; done").Exits(0)
		b.Host("for f in edited gone made d/mine; do echo own > $f; done")
		b.Sbxc("changes").Shows("./edited (changed since)")
		b.Sbxc("undo").Exits(1).Says("skipped ./edited (it has changed since the run)").Says("skipped ./gone").Says("skipped ./made").Says("--force")
		wantOutput(b, "cat edited gone made other d/*", "own\nown\nown\nold\nown\n")
		b.Sbxc("undo", "--force").Exits(1).Says("it holds files that the run did not make")
		wantOutput(b, "ls; cat edited gone d/mine", "d\nedited\ngone\nother\nold\nold\nown\n")
	})
}

func TestRunsThatCloseADirectoryAreUndoneInTurn(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Shell(editing, "mkdir d; echo first > d/f; chmod 600 d").Exits(0)
		wantOutput(b, "stat -c %a d", "600\n")
		first := strings.Fields(b.Sbxc("changes", "--list").Stdout)[0]
		b.Shell(editing, "chmod 700 d; echo second > d/f").Exits(0)
		b.Sbxc("undo").Exits(0)
		b.Sbxc("undo", first).Exits(0)
		wantOutput(b, "ls", "")
	})
}

func TestUndoFollowsNoLink(t *testing.T) {
	const plant = "rm -r d f; ln -s ~/outside d; ln -s ~/outside/f f"
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		outside := b.Host("mkdir ~/outside; cd ~/outside; echo safe | tee f made > /dev/null; " + describe)
		before := b.Host("mkdir d; echo old | tee f d/f d/gone > /dev/null; " + describe)
		b.Shell(editing, plant).Exits(0)
		b.Sbxc("undo").Exits(0)
		wantOutput(b, describe, before)

		// Here a run that is not recorded plants the links.
		b.Shell(editing, "echo new | tee f d/f d/made; rm d/gone; chmod 700 d").Exits(0)
		b.Shell(anyFiles+writes, plant).Exits(0)
		b.Sbxc("undo").Exits(1).Says("skipped ./d/f").Says("skipped ./f")
		b.Sbxc("changes", "--diff").Exits(0).Hides("safe")
		b.Sbxc("undo", "--force").Exits(1).Says("is now a link")
		wantOutput(b, "test ! -L f; cat f", "old\n")
		wantOutput(b, "cd ~/outside; "+describe, outside)
	})
}

func TestAGitDirectoryIsUndoneWholeOrNotAtAll(t *testing.T) {
	const gitFiles, history = "cd .git; " + describe, "git log --format=%s; git fsck --no-dangling"
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(commit + "git init -q; echo a > a; commit first")
		b.Shell(editing, commit+"echo b > a; commit second").Exits(0)
		after := b.Host(gitFiles)
		b.Sbxc("undo", ".git/index", "a").Exits(1).Says("a git directory is undone whole or not at all")
		wantOutput(b, gitFiles, after)
		// A refreshed index is no change.
		wantOutput(b, "cat a; git status -s", "a\n M a\n")
		b.Sbxc("undo").Exits(0)
		wantOutput(b, history+"; git status -s", "first\n")

		b.Shell(editing, commit+"echo c > c; commit second").Exits(0)
		after = b.Host(commit + "echo d > d; commit host; " + gitFiles)
		b.Sbxc("undo").Exits(1).Says("skipped ./.git/ (a git directory is undone whole or not at all")
		wantOutput(b, gitFiles, after)
		wantOutput(b, history+"; ls", "host\nsecond\nfirst\na\nd\n")
	})
}

func TestAWorkingTreeStaysWithItsGitDirectory(t *testing.T) {
	for name, script := range map[string]string{"worktree": "git worktree add -q wt", "clone": "git clone -q . wt"} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				b.Host(commit + "git init -q; mkdir d; echo a > d/a; commit first")
				b.Shell(editing, script).Exits(0)
				b.Sbxc("undo").Exits(0)
				wantOutput(b, "ls", "d\n")

				b.Shell(editing, script+"; echo run > d/a").Exits(0)
				after := b.Host(commit + "cd wt; echo m > m; commit mine; " + describe)
				b.Sbxc("undo").Exits(1).Says("skipped ./wt (it belongs to a git directory that was skipped)").Hides("wt/d")
				wantOutput(b, "cd wt; "+describe, after)
				wantOutput(b, "cat d/a; git -C wt status -s; git -C wt log --format=%s", "a\nmine\nfirst\n")
			})
		})
	}
}

// A directory without HEAD is no git directory, so git's rules let a later run write hooks in it.
func TestUndoDoesNotCompleteAGitDirectoryAroundNewHooks(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Host("git init -q --bare b")
		b.Shell(editing, "rm b/HEAD").Exits(0)
		b.Shell(anyFiles+writes, "echo true > b/hooks/update").Exits(0)
		if b.Sbxc("undo", "--force").Exits(1).Says("git could run commands from it"); b.Exists("./b/HEAD") {
			t.Error("the directory is a repository again")
		}
		b.Host("rm b/hooks/update")
		b.Sbxc("undo").Exits(0)
		wantOutput(b, "git -C b rev-parse --is-bare-repository", "true\n")
	})
}

// Git's rules let a run write any config outside a git directory, and make a git directory that has none.
func TestUndoRestoresNoSettingsIntoANewGitDirectory(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("mkdir -p d/hooks; echo old | tee d/config d/hooks/update > notes")
		b.Shell(editing, "rm -r d/* notes").Exits(0)
		b.Shell(anyFiles+writes, "mkdir d/objects d/refs; echo ref: refs/heads/main > d/HEAD").Exits(0)
		b.Sbxc("undo").Exits(1).Says("has become a git directory since the run")
		wantOutput(b, "ls d; cat notes; rm -r d/*", "HEAD\nobjects\nrefs\nold\n")
		b.Sbxc("undo").Exits(0)
		wantOutput(b, "cat d/config d/hooks/update", "old\nold\n")
	})
}

func TestUndoMovesNoFileToAProtectedPath(t *testing.T) {
	const guarded = "paths {\nwrite = [\"./\"]\nprotect = [\"**/a/tasks/run\"]\n}"
	for name, plant := range map[string]string{"a file": "mkdir z/tasks; echo x > z/tasks/run", "a link": "ln -s ../elsewhere z/tasks"} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				before := b.Host("mkdir a; echo old > a/f; " + describe)
				b.Shell(undoable+guarded, "mv a z; "+plant).Exits(0)
				b.Sbxc("undo", "a").Exits(1).Says("could put ./z/tasks")
				b.Sbxc("undo").Exits(0)
				wantOutput(b, describe, before)

				b.Shell(undoable+guarded, "mv a z").Exits(0)
				b.Shell(anyFiles+guarded, "echo fine > z/other; "+plant).Exits(0)
				b.Sbxc("undo", "--force").Exits(1).Says("a path that the policy guards")
				b.Host("test ! -e a; rm -r z/tasks")
				b.Sbxc("undo").Exits(0)
				wantOutput(b, "cat a/*", "old\nfine\n")
			})
		})
	}
}

func TestPastItsSizeARunSaysOnceThatItCannotBeFullyUndone(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, flags := range [][]string{nil, review} {
			b.Host("echo old > a; for f in b c d; do head -c 700000 /dev/zero > $f; done")
			run := b.Finish(b.Sandboxed(anyFiles+`undo { size = "1MiB" }`+"\n"+writes, flags, "sh", "-ec", "rm b; echo new > c; rm d; echo new > a")).Exits(0)
			if strings.Count(run.Stderr, "cannot be fully undone") != 1 {
				t.Errorf("sbxc said: %s", run.Stderr)
			}
			b.Sbxc("changes").Shows("cannot be fully undone")
			b.Sbxc("undo").Exits(1).Says("skipped ./c (its old version was not kept)").Says("skipped ./d")
			wantOutput(b, "ls; cat a c; wc -c < b", "a\nb\nc\nold\nnew\n700000\n")
		}
	})
}

func TestARunIsRemovedWhenItsTimeIsUp(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		b.Shell(editing, "echo a > a").Exits(0)
		b.Shell(anyFiles+`undo { keep = "1s" }`+"\n"+writes, "echo b > b").Exits(0)
		lab.Await(t, "a later run has removed it", func() bool {
			b.Shell(anyFiles+writes, "true").Exits(0)
			runs, _ := os.ReadDir(b.Path("~/.local/state/sbxc/undo"))
			return len(runs) == 1
		})
		b.Sbxc("undo").Exits(0)
		wantOutput(b, "ls", "b\n")
	})
}

func TestARunThatIsStillRunningIsListedAndNotUndone(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		cmd := b.Sandboxed(editing, nil, "sh", "-c", "echo a > a; echo up; cat")
		in, err := cmd.StdinPipe()
		lab.Check(t, err)
		out, err := cmd.StdoutPipe()
		lab.Check(t, err)
		lab.Check(t, cmd.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		lab.Check(t, err)
		b.Sbxc("changes").Shows("still running").Shows("created  ./a")
		b.Sbxc("undo").Exits(2).Says("wait until it has ended")
		lab.Check(t, in.Close())
		lab.Check(t, cmd.Wait())
		b.Sbxc("undo").Exits(0)
		wantOutput(b, "ls", "")
	})
}

func TestADamagedLogBlocksNoRunAndNamesTheKeptFiles(t *testing.T) {
	b := lab.NewBox(t, false)
	b.Write("./a", "old\n")
	b.Shell(editing, "rm a").Exits(0)
	logs, _ := filepath.Glob(b.Path("~/.local/state/sbxc/undo/*/log"))
	log := b.Read(logs[0])
	for text, why := range map[string]string{
		strings.Replace(log, "\n\x01", "\n\x02", 1):         "its log has version 2",
		log[:len(log)-1] + string([]byte{^log[len(log)-1]}): "its log is damaged",
		"junk": "its log is damaged",
	} {
		b.Write(logs[0], text)
		b.Shell(editing, "true").Exits(0).Quiet()
		b.Sbxc("undo").Exits(2).Says(why).Says(filepath.Dir(logs[0]) + "/saved")
	}
	b.Write(logs[0], log)
	b.Sbxc("undo").Exits(0)
	wantOutput(b, "cat a", "old\n")
}

// With the store on another file system the old files are copies, which their owner cannot read once restored.
func TestUndoCanBeKilledAtEachOfItsSteps(t *testing.T) {
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "XDG_STATE_HOME="+b.Dir("/dev/shm"))
	const list = `find . -printf '%p %y %m %s\n' | sort`
	before := b.Host("mkdir -p e z/moved; echo old | tee edited gone z/moved/f > renamed; chmod 200 edited gone; " + list)
	for nth, killed := 1, true; killed && !t.Failed(); nth++ {
		b.Finish(b.Sandboxed(editing, [][]string{nil, review}[nth%2], "sh", "-ec", "echo longer > edited; rm gone; mkdir d; mv renamed d; mv -T z/moved e")).Exits(0).Hides("undo")
		killed = killAtCall(t, b.Command(lab.Sbxc(t), "undo"), nth/2+1)
		b.Sbxc("undo").Exits(0)
		wantOutput(b, list, before)
	}
}

// Such a descriptor is no writer, so the change that opened it counts as over at once.
func TestAChangeThroughADescriptorThatOnlyTruncatedIsTheRunsOwn(t *testing.T) {
	const script = `import os, time; fd = os.open("a", os.O_RDONLY | os.O_TRUNC); time.sleep(0.3); os.utime(fd, (1, 1)); os.chmod(fd, 0o600)`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host("echo old > a; chmod 644 a")
		b.Run(editing, "python3", "-c", script).Exits(0)
		b.Sbxc("undo").Exits(0)
		wantOutput(b, "cat a; stat -c %a a", "old\n644\n")
	})
}
