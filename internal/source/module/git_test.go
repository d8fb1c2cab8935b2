package module

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/base/modlock"
)

func TestEveryKindOfRef(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		p := newProject(t)
		shared := newRepo(t, tree{"b.sbx": granting("old")}, "--object-format="+format)
		old := shared.git("rev-parse", "HEAD")
		// A branch with the name of a commit or a tag must not stand in for it.
		shared.release(tree{"b.sbx": granting("tagged")})
		shared.write(tree{"b.sbx": granting("tip")})
		shared.git("commit", "-qam", "tip")
		shared.git("branch", "v1")
		shared.git("branch", old)
		for ref, want := range map[string]string{"v1": "tagged", "refs/heads/v1": "tip", "main": "tip", "HEAD": "tip", old: "old", old[:8]: "old"} {
			p.write(tree{"a.sbx": extending(shared.address("b.sbx", ref))})
			p.get(Options{})
			p.wantGrants("a.sbx", want)
		}
	}
}

func TestHTTPWithACredentialHelper(t *testing.T) {
	p := newProject(t)
	shared := newRepo(t, tree{"b.sbx": granting("one")})
	shared.release(tree{"local.sbx": extending(shared.address("b.sbx", "v1"))})
	git, _ := exec.LookPath("git")
	smart := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + shared.dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "secret":
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/dumb/"):
			http.StripPrefix("/dumb", http.FileServer(http.Dir(shared.dir+"/.git"))).ServeHTTP(w, r)
		default:
			smart.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	p.write(tree{"a.sbx": extending("git::" + server.URL + "/.git//b.sbx?ref=v1")})
	_ = p.getFails(Options{}, "git ls-remote: ")
	p.git("config", "--global", "credential.helper", "!printf 'username=u\\npassword=secret\\n' #")
	p.get(Options{})
	p.wantGrants("a.sbx", "one")

	// Version 0 of the protocol hands out only the tips of refs.
	shared.release(tree{"b.sbx": granting("two")})
	p.git("config", "--global", "protocol.version", "0")
	must(t, os.RemoveAll(modlock.DataDir))
	p.get(Options{})
	p.wantGrants("a.sbx", "one")

	shared.git("update-server-info")
	p.write(tree{"a.sbx": extending("git::" + server.URL + "/dumb//b.sbx?ref=v1")})
	p.get(Options{})
	p.wantGrants("a.sbx", "two")

	p.write(tree{"a.sbx": extending("git::" + server.URL + "/.git//local.sbx?ref=v1")})
	_ = p.getFails(Options{}, "cannot name a repository by a file URL")
}

func TestSSHURLs(t *testing.T) {
	p, shared := newProject(t), newRepo(t, tree{"b.sbx": granting("one")})
	// In place of ssh, the remote command runs on this machine.
	t.Setenv("GIT_SSH_VARIANT", "simple")
	t.Setenv("GIT_SSH_COMMAND", `run() { test "$1" = git@host.invalid && sh -c "$2"; }; run`)
	for _, url := range []string{"ssh://git@host.invalid" + shared.dir, "git@host.invalid:" + shared.dir} {
		p.write(tree{"a.sbx": extending("git::" + url + "//b.sbx")})
		p.get(Options{})
		p.wantGrants("a.sbx", "one")
	}
}

func TestNoHookFilterOrHelperRuns(t *testing.T) {
	p, shared := newProject(t), newRepo(t, tree{"b.sbx": granting("one"), ".gitattributes": "* filter=mark eol=crlf export-ignore\n"})
	tools := repo{t, t.TempDir()}
	for _, name := range []string{"reference-transaction", "post-checkout", "mark"} {
		must(t, os.WriteFile(tools.dir+"/"+name, []byte("#!/bin/sh\ntouch "+tools.dir+"/ran\n"), 0o777))
	}
	for key, value := range map[string]string{
		"core.hooksPath": tools.dir, "filter.mark.smudge": tools.dir + "/mark", "protocol.ext.allow": "always",
		"url.ext::" + tools.dir + "/mark .insteadOf": "file:///helper",
	} {
		p.git("config", "--global", key, value)
	}
	p.write(tree{"a.sbx": extending("git::file:///helper//b.sbx")})
	_ = p.getFails(Options{}, "not allowed")

	// This is the environment of a hook.
	t.Setenv("GIT_DIR", p.dir+"/.git")
	t.Setenv("GIT_OBJECT_DIRECTORY", tools.dir+"/objects")
	p.write(tree{"a.sbx": extending(shared.address("b.sbx", "v1"))})
	p.get(Options{})
	if got := p.snapshot()[shared.copyDir()+"/b.sbx"]; got != granting("one") || len(tools.snapshot()) != 4 {
		t.Errorf("copied %q, and left %v", got, tools.snapshot())
	}
}

// tagTree makes v1 a commit whose tree has the given lines of git mktree.
func (r repo) tagTree(lines string) {
	r.git("tag", "-f", "v1", r.git("commit-tree", "-m", "crafted", r.gitWith(lines, "mktree", "--missing")))
}

func TestNamesThatCouldLeaveTheCopyAreSkipped(t *testing.T) {
	p, shared := newProject(t), newRepo(t, tree{"b.sbx": granting("one")})
	blob, inner := shared.git("rev-parse", "HEAD:b.sbx"), shared.git("rev-parse", "HEAD^{tree}")
	lines := fmt.Sprintf("100755 blob %[1]s\tb.sbx\n120000 blob %[1]s\tlink.sbx\n100644 blob %[1]s\t\"a\\nb.sbx\"\n160000 commit %[2]s\tsub.sbx\n", blob, strings.Repeat("1", 40))
	for _, name := range []string{"..", ".", ".git", ".GIT", "sbxc.sum"} {
		lines += "040000 tree " + inner + "\t" + name + "\n"
	}
	shared.tagTree(lines)
	p.write(tree{"a.sbx": extending(shared.address("b.sbx", "v1"))})
	p.get(Options{})
	// The project, a.sbx, the lock, three directories, b.sbx and the checksums.
	if files := p.snapshot(); len(files) != 8 {
		t.Errorf("the project has %v", files)
	}
}

func TestLimits(t *testing.T) {
	p, shared := newProject(t), newRepo(t, nil)
	p.write(tree{"a.sbx": extending(shared.address("0.sbx", "v1"))})
	repeat := func(n int, entry, extension string) (lines string) {
		for i := range n {
			lines += fmt.Sprintf("%s\t%d%s\n", entry, i, extension)
		}
		return lines
	}
	blobOf := func(size int) string {
		return "100644 blob " + shared.gitWith(strings.Repeat(" ", size), "hash-object", "-w", "--stdin")
	}
	nested := repeat(100, blobOf(1), ".txt")
	for range 2 {
		nested = repeat(100, "040000 tree "+shared.gitWith(nested, "mktree"), "")
	}
	for want, lines := range map[string]string{
		"8 MiB each":                   repeat(1, blobOf(8<<20+1), ".sbx"),
		"32 MiB together":              repeat(5, blobOf(7<<20), ".sbx"),
		"2000 .sbx and .json files":    repeat(maxFiles+1, blobOf(1), ".json"),
		"500000 files and directories": nested,
	} {
		shared.tagTree(lines)
		_ = p.getFails(Options{}, want)
	}
	shared.tagTree(repeat(1, blobOf(1), ".sbx") + repeat(1, blobOf(9<<20), ".bin"))
	p.get(Options{})
	p.wantModules(1)
}
