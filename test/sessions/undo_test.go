package sessions

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

func TestEachCommandCanBeUndone(t *testing.T) {
	eachUser(t, func() {
		lab.Check(t, os.WriteFile("notes", []byte("old\n"), 0o644))
		s := open(t, editing+"undo {}", runner.Options{})
		server := shell("echo up >server.log; sleep 300")
		server.ID = "aaaa"
		s.start(server)
		for i, script := range []string{"echo one >notes; mkdir made", "echo two >>notes; echo new >made/file"} {
			c := shell("until [ -s server.log ]; do sleep 0.01; done; " + script)
			c.ID = fmt.Sprint("bbb", i)
			s.run(c)
		}
		files := s.Files()
		files.ID = "cccc"
		lab.Check(t, files.Remove(t.Context(), "notes", false))

		const tree = "cat notes server.log; ls -d made made/* 2>/dev/null; true"
		for _, step := range [][2]string{{"", "one\ntwo\nup\nmade\nmade/file\n"}, {"bbb1", "one\nup\nmade\n"}, {"bbb0", "old\nup\n"}} {
			sbxc(t, strings.Fields("undo "+step[0])...)
			equal(t, "the tree without "+step[0], s.output(tree), step[1])
		}
		s.Close()
		sbxc(t, "undo", "aaaa")
		_, err := os.Stat("server.log")
		equal(t, "that the server's log is gone", os.IsNotExist(err), true)
	})
}

func TestUndoSizeBoundsAllCommandsTogether(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing+`undo { size = "1MiB" }`, runner.Options{})
		for i, warnings := range []int{0, 0, 0, 1} {
			result, _ := s.run(shell("head -c 400K /dev/urandom >file"))
			equal(t, fmt.Sprint("the number of warnings of command ", i), len(result.Warnings), warnings)
		}
	})
}

func sbxc(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command(os.Getenv("SBXC"), args...).CombinedOutput(); err != nil {
		t.Fatalf("sbxc %v: %v\n%s", args, err, out)
	}
}
