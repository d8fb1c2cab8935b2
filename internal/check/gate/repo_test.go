package gate

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// repo is a real repository, and the test's working directory.
type repo struct{ testing.TB }

// newRepo commits the files, which are given as a name and a text in turn.
func newRepo(t testing.TB, files ...string) repo {
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Chdir(t.TempDir())
	r := repo{t}
	r.git("init", "-q", "-b", "main")
	r.put(files...)
	r.commit()
	return r
}

func (r repo) git(args ...string) {
	r.Helper()
	options := []string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"}
	if out, err := exec.Command("git", append(options, args...)...).CombinedOutput(); err != nil {
		r.Fatalf("git %s: %v\n%s", args, err, out)
	}
}

func (r repo) commit() {
	r.git("add", "-A")
	r.git("commit", "-q", "--allow-empty", "-m", "change")
}

func (r repo) reset() {
	r.git("reset", "-q", "--hard")
	r.git("clean", "-qfd")
}

// put writes files. An empty text removes one.
func (r repo) put(files ...string) {
	for pair := range slices.Chunk(files, 2) {
		if pair[1] == "" {
			lab.Check(r, os.Remove(pair[0]))
			continue
		}
		lab.Check(r, os.MkdirAll(filepath.Dir(pair[0]), 0o755))
		lab.Check(r, os.WriteFile(pair[0], []byte(pair[1]), 0o644))
	}
}

func (r repo) read(name string) string {
	text, err := os.ReadFile(name)
	lab.Check(r, err)
	return string(text)
}

func (r repo) replace(name, before, after string) {
	r.Helper()
	if !strings.Contains(r.read(name), before) {
		r.Fatalf("%s lacks %q", name, before)
	}
	r.put(name, strings.Replace(r.read(name), before, after, 1))
}

func (r repo) run(request Request) *Outcome {
	r.Helper()
	if request.Warnings = io.Discard; request.Paths == nil {
		request.Paths = []string{"."}
	}
	outcome, err := Run(request)
	lab.Check(r, err)
	return outcome
}

// lint compares the working tree with main, and expects every file to load.
func (r repo) lint(paths ...string) *Outcome {
	r.Helper()
	outcome := r.run(Request{Paths: paths, Base: "main"})
	if len(outcome.Errors) > 0 {
		r.Fatalf("%+v", outcome.Errors)
	}
	return outcome
}

// open returns the findings of the rules that are not waived.
func open(o *Outcome, rules ...string) []Finding {
	all := slices.Clone(o.Shared)
	for _, result := range o.Results {
		all = append(all, result.Findings...)
	}
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Waived || !slices.Contains(rules, f.Rule) })
}

// want compares the findings about the change, each as "FILE:POLICY", and returns them.
func (r repo) want(o *Outcome, places ...string) []Finding {
	r.Helper()
	findings := open(o, "access-widened", "config-relaxed")
	var got []string
	for _, f := range findings {
		got = append(got, f.File+":"+f.Policy)
	}
	if !slices.Equal(got, places) {
		r.Fatalf("findings at %q, want %q\n%+v", got, places, findings)
	}
	return findings
}

func filledIn(f Finding) string {
	return strings.Replace(f.Waiver, "Say why this is needed.", "SEC-1 needs it.", 1) + "\n"
}

// waive pastes a finding's waiver into its policy.
func (r repo) waive(f Finding) {
	r.Helper()
	start := `policy "` + f.Policy + "\" {\n"
	r.replace(f.File, start, start+filledIn(f))
}

// named returns a policy block. In the body, "; " stands for a line break.
func named(name, body string) string {
	return `policy "` + name + "\" {\n" + strings.ReplaceAll(body, "; ", "\n") + "\n}\n"
}

func reading(paths string) string {
	return `capabilities = ["file_read"]; paths { read = [` + paths + `] }`
}
