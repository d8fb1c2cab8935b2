package sessions

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner"
)

func TestFileCallsSeeWhatCommandsSee(t *testing.T) {
	eachUser(t, func() {
		s, ctx := open(t, editing, runner.Options{}), t.Context()
		files, content := s.Files(), bytes.Repeat([]byte("\x00\xffbinary"), 200_000)
		for _, dir := range []string{"a/b", "/tmp/a/b"} {
			lab.Check(t, files.Write(ctx, dir+"/data", bytes.NewReader(content), 0o644))
			s.output("cd " + dir + " && cp data copy && ln -s copy link")
			var got bytes.Buffer
			lab.Check(t, files.Read(ctx, dir+"/link", &got))
			equal(t, "that the content is whole", bytes.Equal(got.Bytes(), content), true)
			lab.Check(t, files.Rename(ctx, dir+"/data", dir+"/moved"))
			created, err := files.MakeDir(ctx, dir+"/new/deep")
			lab.Check(t, err)
			equal(t, "that the directory is new", created, true)
			infos, err := files.List(ctx, dir)
			lab.Check(t, err)
			var names []string
			for _, info := range infos {
				names = append(names, info.Name+info.Mode.Type().String()[:1]+info.Target)
			}
			equal(t, "the listing", strings.Join(names, " "), "copy- linkLcopy moved- newd")
			info, err := files.Stat(ctx, dir+"/moved")
			lab.Check(t, err)
			equal(t, "the size", info.Size, int64(len(content)))
			equal(t, "that a full directory stays", errors.Is(files.Remove(ctx, dir, false), syscall.ENOTEMPTY), true)
			lab.Check(t, files.Remove(ctx, dir, true))
			_, err = files.Stat(ctx, dir)
			equal(t, "that it is gone", errors.Is(err, fs.ErrNotExist), true)
		}
	})
}

func TestFileCallsAreConfined(t *testing.T) {
	eachUser(t, func() {
		outside := filepath.Join(os.Getenv("HOME"), "outside")
		lab.Check(t, errors.Join(os.WriteFile(outside, []byte("private"), 0o644), os.WriteFile(".env", []byte("private"), 0o644)))
		s, ctx := open(t, editing, runner.Options{}), t.Context()
		s.output("ln -s " + outside + " out; ln -s .env in; ln -s /proc/1/root" + outside + " proc; mkfifo /tmp/fifo")
		for _, name := range []string{".env", "in", "out", "proc", outside, "/tmp/fifo", "/proc/self/mem"} {
			var got strings.Builder
			if err := s.Files().Read(ctx, name, &got); err == nil || got.Len() > 0 {
				t.Errorf("reading %s gave %q and %v", name, &got, err)
			}
			// The home directory of the sandbox is scratch, so some of these writes succeed there.
			_ = s.Files().Write(ctx, name, strings.NewReader("changed"), 0o644)
		}
		for _, name := range []string{outside, ".env"} {
			kept, err := os.ReadFile(name)
			lab.Check(t, err)
			equal(t, name, string(kept), "private")
		}
		if err := s.Files().Write(ctx, "new/.env", strings.NewReader(""), 0o644); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "deny") {
			t.Errorf("creating a denied file gave %v", err)
		}
	})
}

func TestInputAndOutputRulesHoldForFileCalls(t *testing.T) {
	eachUser(t, func() {
		s, ctx := open(t, editing+"input { max_size = \"1KiB\" }\noutput { redact = [\"stdout\"] }", runner.Options{}), t.Context()
		token := "ghp_" + "x7Kq2LmP9vTz4RbN8cWd1FgH6jYs3AeU5oZi"
		lab.Check(t, s.Files().Write(ctx, "note", strings.NewReader("token "+token+"\n"), 0o644))
		err := s.Files().Write(ctx, "note", io.LimitReader(zeros{}, 2000), 0o644)
		equal(t, "that a large file is refused", errors.Is(err, runner.ErrInput), true)
		var got strings.Builder
		lab.Check(t, s.Files().Read(ctx, "note", &got))
		if !strings.HasPrefix(got.String(), "token ") || strings.Contains(got.String(), token) {
			t.Errorf("the file reads as %q", &got)
		}
	})
}

func TestInputRejectHoldsForVariables(t *testing.T) {
	eachUser(t, func() {
		s := open(t, editing+`input { reject = ["^FORBID"] }`, runner.Options{})
		for _, env := range []map[string]string{{"FORBID": "1"}, {"N": "FORBID"}} {
			if _, err := s.Exec(t.Context(), runner.Command{Args: []string{"true"}, Env: env}); !errors.Is(err, runner.ErrInput) || !strings.Contains(err.Error(), "variable") {
				t.Errorf("%v gave %v", env, err)
			}
		}
		equal(t, "the status", s.start(runner.Command{Args: []string{"true"}, Env: map[string]string{"N": "fine"}}).Wait().Exit, 0)
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }
