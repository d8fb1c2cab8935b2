package gitrev_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// repo is a working tree in a temporary directory.
type repo struct {
	*testing.T
	dir string
}

func newRepo(t *testing.T, options ...string) repo {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	r := repo{t, filepath.Join(t.TempDir(), "repo")}
	r.check(os.Mkdir(r.dir, 0o755))
	r.git(append([]string{"init", "-q", "-b", "main"}, options...)...)
	return r
}

func (r repo) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r repo) at(name string) string { return filepath.Join(r.dir, name) }

func (r repo) git(args ...string) {
	r.Helper()
	cmd := exec.Command("git", append([]string{"-C", r.dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("git %s: %v\n%s", args, err, out)
	}
}

// put writes a file, or a link if the text starts with "-> ".
func (r repo) put(name, text string) {
	r.check(os.MkdirAll(filepath.Dir(r.at(name)), 0o755))
	r.check(os.RemoveAll(r.at(name)))
	if target, link := strings.CutPrefix(text, "-> "); link {
		r.check(os.Symlink(target, r.at(name)))
	} else {
		r.check(os.WriteFile(r.at(name), []byte(text), 0o644))
	}
}

func (r repo) commit() {
	r.git("add", "-A")
	r.git("commit", "-q", "-m", "change")
}

func (r repo) open(dir, ref string) *gitrev.Revision {
	r.Helper()
	rev, err := gitrev.Open(r.at(dir), ref)
	r.check(err)
	r.Cleanup(func() { _ = rev.Close() })
	return rev
}

func reading(path string) string {
	return fmt.Sprintf("policy \"p\" {\n  capabilities = [\"file_read\"]\n  paths {\n    read = [%q]\n  }\n}\n", path)
}

func extending(ref string) string { return fmt.Sprintf("policy \"p\" {\n  extends = [%q]\n}\n", ref) }

// wantRead checks which version of a policy was loaded.
func (r repo) wantRead(path policy.Path) func(*policy.Policy, error) {
	return func(p *policy.Policy, err error) {
		r.Helper()
		if err != nil || p == nil || len(p.Paths) != 1 || p.Paths[0].Path != path {
			r.Errorf("loaded %+v, %v; want the policy that reads %s", p, err, path)
		}
	}
}

func (r repo) load(rev *gitrev.Revision, name string) (*policy.Policy, error) {
	file, err := rev.Load(r.at(name), lang.Options{Vars: map[string]string{"declared_later": "1"}})
	if err != nil {
		return nil, err
	}
	return file.Policy("p")
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("error %v, want one with %q", err, part)
	}
}

func TestReadsTheRevisionAndNotTheDisk(t *testing.T) {
	for _, hash := range []string{"sha1", "sha256"} {
		r := newRepo(t, "--object-format="+hash)
		r.put("shared/base.sbx", reading("./old"))
		r.put("linked", "-> shared")
		r.put("a b\n/p.sbx", extending("../linked/base.sbx"))
		r.put("alias.sbx", "-> a b\n/p.sbx")
		r.commit()
		r.put("other/base.sbx", reading("./new"))
		r.put("linked", "-> other")
		r.put("shared", "-> other")
		r.put("../way in", "-> repo/a b\n")
		r.commit()
		rev := r.open("a b\n", "HEAD~1")
		for _, name := range []string{"a b\n/p.sbx", "alias.sbx", "../way in/p.sbx"} {
			r.wantRead("./old")(r.load(rev, name))
		}
		r.wantRead("./new")(r.load(r.open(".", "main"), "alias.sbx"))
	}
}

func TestNewAndRenamedFilesAreAbsent(t *testing.T) {
	r := newRepo(t)
	r.put("a.sbx", reading("./a"))
	r.commit()
	r.git("mv", "a.sbx", "b.sbx")
	for _, name := range []string{"b.sbx", "new/c.sbx", "a.sbx/d.sbx"} {
		if p, err := r.load(r.open(".", "main"), name); !errors.Is(err, gitrev.ErrAbsent) {
			t.Errorf("%s: %v, %v", name, p, err)
		}
	}
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	r := newRepo(t)
	for name, text := range map[string]string{
		"orphan.sbx": extending("./gone.sbx"), "broken.sbx": "policy {", "directory/x": "",
		"circle.sbx": "-> circle.sbx", "out.sbx": "-> ../x.sbx", "absolute.sbx": "-> /x.sbx",
	} {
		r.put(name, text)
	}
	r.git("add", "-A")
	r.git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",module")
	r.git("commit", "-q", "-m", "change")
	r.put("gone.sbx", reading("./a"))
	rev := r.open(".", "main")
	for name, want := range map[string]string{
		"orphan.sbx": "at revision main", "broken.sbx": "at revision main", "directory": "not a bundle", "circle.sbx": "form a loop",
		"out.sbx": "out of the repository", "absolute.sbx": "absolute path", "module/p.sbx": "submodule module", "../x.sbx": "outside the repository",
	} {
		_, err := r.load(rev, name)
		wantError(t, err, want)
	}
}

func TestRefsAndClones(t *testing.T) {
	r := newRepo(t)
	r.put("p.sbx", reading("./old"))
	r.commit()
	r.git("tag", "-a", "-m", "first", "v1")
	r.put("p.sbx", reading("./new"))
	r.commit()
	r.git("worktree", "add", "-q", "../tree")
	r.git("clone", "-q", "--depth=1", "file://"+r.dir, "../shallow")
	r.git("replace", "v1:p.sbx", "main:p.sbx")
	t.Setenv("GIT_DIR", "nowhere")
	r.wantRead("./old")(r.load(r.open("../tree", "v1"), "../tree/p.sbx"))
	for _, c := range [][3]string{
		{".", "--output=" + r.at("made"), "not a git revision"}, {".", "", "not a git revision"}, {".", "absent", "git fetch"},
		{".", "main:p.sbx", "no commit"}, {"../shallow", "HEAD~1", "shallow clone"}, {"..", "main", "not in a git repository"},
	} {
		_, err := gitrev.Open(r.at(c[0]), c[1])
		wantError(t, err, c[2])
	}
}

func TestRunsNoCommandFromTheRepository(t *testing.T) {
	r := newRepo(t)
	r.put("p.sbx", reading("./old"))
	r.put(".gitattributes", "* filter=x diff=x\n")
	r.commit()
	r.git("config", "uploadpack.allowFilter", "true")
	r.git("clone", "-q", "--no-checkout", "--filter=blob:none", "file://"+r.dir, "../partial")
	touch := "touch " + r.at("ran") + "; false"
	for _, key := range []string{"core.fsmonitor", "filter.x.smudge", "diff.x.textconv", "core.pager", "remote.origin.uploadpack"} {
		r.git("config", key, touch)
		r.git("-C", "../partial", "config", key, touch)
	}
	r.wantRead("./old")(r.load(r.open(".", "main"), "p.sbx"))
	_, err := r.load(r.open("../partial", "main"), "../partial/p.sbx")
	wantError(t, err, "--filter")
	if _, err := os.Stat(r.at("ran")); err == nil {
		t.Error("a command from the repository's configuration ran")
	}
}

func TestPlantedRepositoryIsNotTheBase(t *testing.T) {
	r, planted := newRepo(t), newRepo(t)
	r.put("sub/p.sbx", reading("./old"))
	r.commit()
	planted.put("sub/p.sbx", reading("./new"))
	planted.commit()
	r.check(os.CopyFS(r.at("sub"), os.DirFS(planted.at(".git"))))
	r.wantRead("./old")(r.load(r.open("sub", "main"), "sub/p.sbx"))
}

func TestLinkToAnotherRepositoryIsNotTheBase(t *testing.T) {
	r, other := newRepo(t), newRepo(t)
	r.put("sub/p.sbx", reading("./old"))
	r.commit()
	other.put("p.sbx", reading("./new"))
	other.commit()
	r.put("sub", "-> "+other.dir)
	t.Chdir(r.dir)
	for path, want := range map[string]policy.Path{"sub/p.sbx": "./old", other.at("p.sbx"): "./new"} {
		rev, err := gitrev.OpenFor(path, "main")
		r.check(err)
		file, err := rev.Load(path, lang.Options{})
		r.check(err)
		r.wantRead(want)(file.Policy("p"))
		r.check(rev.Close())
	}
}

func TestChangeCannotWidenItsBoundary(t *testing.T) {
	r := newRepo(t)
	r.put("boundary/b.sbx", reading("./old"))
	r.commit()
	r.put("../wide/b.sbx", reading("./new"))
	r.put("../outer.sbx", extending("./repo/boundary/b.sbx"))
	r.put("added.sbx", reading("./new"))
	rev := r.open(".", "main")
	for _, edit := range [][2]string{{"boundary/b.sbx", reading("./new")}, {"boundary/b.sbx", "-> ../../wide/b.sbx"}, {"boundary", "-> ../wide"}} {
		r.put(edit[0], edit[1])
		r.wantRead("./old")(gitrev.Boundary(rev, r.at("boundary/b.sbx:p")))
		r.wantRead("./old")(gitrev.Boundary(rev, r.at("../outer.sbx")))
		r.wantRead("./new")(gitrev.Boundary(nil, r.at("boundary/b.sbx")))
	}
	r.wantRead("./new")(gitrev.Boundary(rev, r.at("../wide/b.sbx")))
	_, err := gitrev.Boundary(rev, r.at("added.sbx"))
	wantError(t, err, "merge it first")
}

func TestReadsASubmoduleAtThePinnedCommit(t *testing.T) {
	shared, r := newRepo(t), newRepo(t)
	shared.put("base.sbx", reading("./old"))
	shared.commit()
	r.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", shared.dir, "vendor")
	r.put("tool.sbx", extending("./vendor/base.sbx"))
	r.commit()
	r.put("vendor/base.sbx", reading("./new"))
	repo{t, r.at("vendor")}.commit()
	r.wantRead("./old")(r.load(r.open(".", "main"), "tool.sbx"))
	r.git("rm", "-qf", "vendor")
	r.wantRead("./old")(r.load(r.open(".", "main"), "tool.sbx"))
}

func TestListsPoliciesAndBundles(t *testing.T) {
	r := newRepo(t)
	for _, name := range []string{"a.sbx", "d/b c.sbx", "d/notes.txt", "skipped/x/c.sbx", "out/SHA256SUMS", "out/manifest.json", "web/manifest.json"} {
		r.put(name, "")
	}
	r.commit()
	got, err := r.open("d", "main").List(func(name string) bool { return name == "skipped" })
	if want := []string{"a.sbx", "d/b c.sbx", "out"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
