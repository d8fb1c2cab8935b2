package restore

import (
	"bufio"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// interleave runs one script in a sandbox, then one on the host, and then another in the same sandbox.
func interleave(b *lab.Box, policy, first, host, second string) {
	b.T.Helper()
	cmd := b.Sandboxed(policy, nil, "sh", "-ec", first+"\n: > marker; echo up; read _\n"+second)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	lab.Check(b.T, err)
	defer in.Close()
	out, err := cmd.StdoutPipe()
	lab.Check(b.T, err)
	lab.Check(b.T, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	lab.Check(b.T, err)
	// The marker was closed last, so once an edit to it is noticed, the other files have been sampled too.
	lab.Await(b.T, "the run has noticed that its files are closed", func() bool {
		b.Host("echo x >> marker")
		return strings.Contains(b.Sbxc("changes").Stdout, "./marker (changed since)")
	})
	b.Host("rm marker; " + host)
	_, err = io.WriteString(in, "\n")
	lab.Check(b.T, err)
	lab.Check(b.T, cmd.Wait())
}

func TestUndoKeepsWhatTheHostEditsDuringARun(t *testing.T) {
	const appends, replaces = "echo host >> $f", "(cat $f; echo host) > new; mv new $f"
	// Each case has its own two files: one that is older than the run, and one that the run makes.
	cases := []struct{ name, first, host, second string }{
		{"last", "", appends, ""},
		{"replaced", "", replaces, ""},
		{"between", "", appends, "echo again >> $f"},
		{"saved", "", appends, "sed -i s/run/again/ $f"},
		{"backed-up", "", appends, "mv $f $f~; cat $f~ > $f; rm $f~"},
		{"chmod", "", appends, "chmod 600 $f"},
		{"renamed", "mv $f $f~; mv $f~ $f", appends, "mv $f $f~; mv $f~ $f"},
		{"linked", "ln $f $f~; echo more >> $f~; rm $f~", appends, ""},
		{"reopened", "exec 3>> $f; case $f in *old) exec 4< /dev/fd/3;; *) exec 5< /dev/fd/3;; esac; exec 3>&-", appends,
			"case $f in *old) echo again >> /dev/fd/4;; *) echo again >> /dev/fd/5;; esac"},
		{"open", "case $f in *old) exec 7>> $f;; *) exec 8>> $f;; esac", replaces, "echo again >> $f"},
	}
	for name, policy := range map[string]string{"no quota": editing, "quota": editing + "\nquota { disk = \"1GiB\" }"} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(t *testing.T, b *lab.Box) {
				var setup, first, host, second string
				for _, c := range cases {
					each := "for f in " + c.name + ".old " + c.name + ".new; do\n"
					setup += "echo old > " + c.name + ".old\n"
					first += each + "echo run >> $f\n" + c.first + "\ndone\n"
					host += each + c.host + "\ndone\n"
					second += each + ":\n" + c.second + "\ndone\n"
				}
				before := b.Host(setup + "echo old | tee own gone early > /dev/null; " + describe)
				interleave(b, policy, first+"echo run | tee own gone > made",
					host+"echo host >> gone; echo host >> early", second+"rm gone; echo again | tee -a own early >> made")
				listed := b.Sbxc("changes", "--diff").Exits(0).Hides("+host").Shows("./gone (changed since)").Hides("./own (").Hides("./made (")
				undone := b.Sbxc("undo").Exits(1).Says("--force").Says("skipped ./gone (another program changed it during the run)")
				for _, c := range cases {
					for _, file := range []string{"./" + c.name + ".old", "./" + c.name + ".new"} {
						listed.Shows(file + " (changed since)")
						if undone.Says("skipped " + file); !b.Exists(file) || !strings.Contains(b.Read(file), "host\n") {
							t.Errorf("%s has lost the host's line", file)
						}
					}
				}
				wantOutput(b, "test ! -e made; cat own early; echo old > early", "old\nold\nhost\n")
				b.Sbxc("undo", "--force").Exits(0)
				wantOutput(b, describe, before)
			})
		})
	}
}

func TestUndoFollowsAFileThatIsReopenedByADescriptor(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		before := b.Host("echo old > old; " + describe)
		b.Shell(editing, `set -e; exec 3>> old 4< /dev/fd/3 3> a 5< /dev/fd/3 3> gone 6< /dev/fd/3 3>&-; ln a b; rm a gone; sleep 0.05
			for fd in 4 5 6; do echo run >> /dev/fd/$fd; done; cat old b /dev/fd/6`).Prints("old\nrun\nrun\nrun\n")
		b.Sbxc("undo").Exits(0)
		wantOutput(b, describe, before)
	})
}

func TestUndoKeepsACommitThatTheHostMakesDuringARun(t *testing.T) {
	const (
		gitFiles  = "cd .git; " + describe
		runCommit = commit + "echo run >> a; commit run"
	)
	for name, scripts := range map[string][3]string{
		"after the run's":   {runCommit, "echo host > b; commit host", ""},
		"between two":       {runCommit, "echo host > b; commit host", "echo again >> a; commit again"},
		"of what it staged": {"echo run >> a; git add a", "git -c user.name=d -c user.email=d@example.com commit -qm host", ""},
	} {
		t.Run(name, func(t *testing.T) {
			lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
				b.Host(commit + "git init -q; echo a > a; commit first")
				interleave(b, editing, scripts[0], commit+scripts[1], scripts[2])
				after := b.Host(gitFiles)
				b.Sbxc("undo").Exits(1).Says("skipped ./.git/ (a git directory is undone whole or not at all")
				wantOutput(b, gitFiles, after)
				wantOutput(b, "cat a; git log --format=%s | grep host", "a\nhost\n")
			})
		})
	}
}

func TestOtherUseOfGitDuringARunIsNoObstacle(t *testing.T) {
	const refresh = "touch -d 2001-01-01 b; git status -s; "
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Host(commit + "git init -q; echo a | tee a > b; commit first")
		interleave(b, editing, commit+"echo run >> a; commit run; git init -q sub; git -C sub config user.name d; rm -rf sub/.git/hooks",
			refresh+"git branch kept", "echo again >> a; git add a")
		b.Sbxc("undo").Exits(0).Says("left the run's objects")
		wantOutput(b, "ls; git log --format=%s; git show kept:a; git fsck --no-dangling", "a\nb\nfirst\na\nrun\n")
	})
}

// Samples fall between and within these changes, none of which may be taken for the host's.
func TestARunThatKeepsReopeningItsFilesIsUndone(t *testing.T) {
	const script = `ln a a2; i=0
while [ $((i += 1)) -le 3000 ]; do
	echo $i >> a; echo $i >> a2; echo $i >> b; echo $i > c
	if [ $((i % 50)) = 0 ]; then chmod 6$((i % 7))0 a; sed -i 1d b; mv c d; ln a link$i; fi
done`
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		before := b.Host("echo old | tee a b > c; " + describe)
		b.Shell(editing, script).Exits(0)
		b.Sbxc("undo").Exits(0)
		wantOutput(b, describe, before)
	})
}
