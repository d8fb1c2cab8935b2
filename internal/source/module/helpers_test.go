package module

import (
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
)

type tree map[string]string

// repo is a real git repository.
type repo struct {
	testing.TB
	dir string
}

// newProject isolates git from the user's configuration, and enters a new repository.
func newProject(t testing.TB) repo {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	home := repo{t, t.TempDir()}
	t.Setenv("HOME", home.dir)
	t.Setenv("GIT_CONFIG_GLOBAL", home.dir+"/config")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_TERMINAL_PROMPT", "0")
	t.Setenv("no_proxy", "*")
	home.write(tree{"config": "[user]\nname = Test\nemail = test@example.com\n"})
	project := newRepo(t, nil)
	t.Chdir(project.dir)
	return project
}

// newRepo returns a repository with one commit, which has the tag v1.
func newRepo(t testing.TB, files tree, options ...string) repo {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	r := repo{t, dir}
	r.git(append([]string{"init", "-q", "-b", "main"}, options...)...)
	r.release(files)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r repo) git(args ...string) string { r.Helper(); return r.gitWith("", args...) }

func (r repo) gitWith(input string, args ...string) string {
	r.Helper()
	cmd := exec.Command("git", args...)
	var complaints strings.Builder
	cmd.Dir, cmd.Stdin, cmd.Stderr = r.dir, strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("git %v: %v\n%s", args, err, &complaints)
	}
	return strings.TrimSpace(string(out))
}

func (r repo) write(files tree) {
	for name, text := range files {
		path := filepath.Join(r.dir, name)
		must(r, os.MkdirAll(filepath.Dir(path), 0o777))
		must(r, os.WriteFile(path, []byte(text), 0o666))
	}
}

// release commits files, moves the tag v1 there, and returns the commit.
func (r repo) release(files tree) string {
	r.write(files)
	r.git("add", "-A")
	r.git("commit", "-q", "--allow-empty", "-m", "change")
	r.git("tag", "-f", "-a", "-m", "release", "v1")
	return r.git("rev-parse", "HEAD")
}

func (r repo) url() string { return "file://" + r.dir }

func (r repo) address(file, ref string) string {
	return "git::" + r.url() + "//" + file + "?ref=" + ref
}

// copyDir returns where a project keeps this repository at v1.
func (r repo) copyDir() string {
	return filepath.Join(modlock.ModulesDir, modlock.Source{URL: r.url(), Ref: "v1"}.DirectoryName())
}

func (r repo) snapshot() tree {
	files := tree{}
	must(r, filepath.WalkDir(r.dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == ".git" && d.IsDir() {
			return fs.SkipDir
		}
		text, _ := os.ReadFile(path)
		files[strings.TrimPrefix(path, r.dir+"/")] = string(text)
		return err
	}))
	return files
}

func (r repo) get(opts Options, args ...string) string {
	r.Helper()
	if len(args) == 0 {
		args = []string{"."}
	}
	lines, err := Get(r.Context(), args, opts)
	must(r, err)
	return strings.Join(lines, "\n")
}

// getFails also checks that nothing has changed.
func (r repo) getFails(opts Options, want string) error {
	r.Helper()
	before := r.snapshot()
	_, err := Get(r.Context(), []string{"."}, opts)
	wantError(r, err, want)
	if !maps.Equal(before, r.snapshot()) {
		r.Errorf("a failed get changed the files: %v", r.snapshot())
	}
	return err
}

// followAdvice runs the sbxc get that an error ends with.
func (r repo) followAdvice(err error) {
	r.Helper()
	first, _, _ := strings.Cut(err.Error(), "\n")
	_, arg, ok := strings.Cut(first, "run sbxc get")
	if !ok {
		r.Fatalf("no advice in: %v", err)
	}
	r.get(Options{}, strings.Fields(arg)...)
}

func (r repo) locked() []modlock.Entry {
	text, err := os.ReadFile(filepath.Join(r.dir, modlock.LockName))
	if os.IsNotExist(err) {
		return nil
	}
	entries, err := modlock.Parse(text)
	must(r, err)
	return entries
}

func (r repo) wantModules(n int) {
	r.Helper()
	if copies, _ := os.ReadDir(filepath.Join(r.dir, modlock.ModulesDir)); len(copies) != n || len(r.locked()) != n {
		r.Fatalf("want %d modules, got the copies %v and the lock %v", n, copies, r.locked())
	}
}

// wantGrants loads a policy, and compares the names of what it may read beneath /opt.
func (r repo) wantGrants(path, want string) *lang.File {
	r.Helper()
	file, err := lang.Load(path, lang.Options{})
	must(r, err)
	var got []string
	for _, rule := range file.Policies[0].Paths {
		got = append(got, strings.TrimPrefix(string(rule.Path), "/opt/"))
	}
	if strings.Join(got, " ") != want {
		r.Errorf("%s grants %q, want %q", path, got, want)
	}
	return file
}

func (r repo) loadFails(path, want string) error {
	r.Helper()
	_, err := lang.Load(path, lang.Options{})
	wantError(r, err, want)
	return err
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want one with %q", err, want)
	}
}

func granting(name string) string {
	return "policy \"" + name + "\" {\n  capabilities = [\"file_read\"]\n  paths { read = [\"/opt/" + name + "\"] }\n}\n"
}

func extending(refs ...string) string {
	quoted := make([]string, len(refs))
	for i, ref := range refs {
		quoted[i] = strconv.Quote(ref)
	}
	return "policy \"child\" {\n  extends = [" + strings.Join(quoted, ", ") + "]\n}\n"
}

func withVar(name, value string) Options {
	return Options{Load: lang.Options{Vars: map[string]string{name: value}}}
}
