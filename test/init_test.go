package test

import (
	"archive/zip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// initialised runs init, and checks that the policy passes lint and its own tests. It
// returns the arguments that init suggests for running the project's tests.
func initialised(b *lab.Box) []string {
	b.T.Helper()
	_, advice, _ := strings.Cut(b.Sbxc("init").Exits(0).Stdout, "sbxc run ")
	b.Sbxc("lint", "sandbox.sbx").Exits(0).Hides("waive")
	b.Sbxc("test", "sandbox.sbx").Exits(0)
	return strings.Fields("run " + advice)
}

// sameInside checks that a script prints the same under the project's policy as outside.
func sameInside(b *lab.Box, script string) {
	b.T.Helper()
	b.Sbxc("run", "sandbox.sbx", "--", "sh", "-ec", script).Prints(b.Host(script))
}

func serveModule(w http.ResponseWriter, r *http.Request) {
	const goMod = "module example.com/two\n"
	switch r.URL.Path {
	case "/example.com/two/@v/v1.0.0.info":
		_, _ = io.WriteString(w, `{"Version": "v1.0.0"}`)
	case "/example.com/two/@v/v1.0.0.mod":
		_, _ = io.WriteString(w, goMod)
	case "/example.com/two/@v/v1.0.0.zip":
		archive := zip.NewWriter(w)
		defer archive.Close()
		for name, text := range map[string]string{"go.mod": goMod, "two.go": "package two\n\nconst Two = 2\n"} {
			if file, err := archive.Create("example.com/two@v1.0.0/" + name); err == nil {
				_, _ = io.WriteString(file, text)
			}
		}
	default:
		http.NotFound(w, r)
	}
}

func TestInitRunsGoTests(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/usr/local/go/bin/go"); err != nil {
		lab.Skip(t, "this test needs Go in /usr/local/go")
	}
	proxy := httptest.NewServer(http.HandlerFunc(serveModule))
	defer proxy.Close()
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "PATH=/usr/local/go/bin:/usr/bin:/bin", "GOPROXY="+proxy.URL, "GOSUMDB=off")
	// Go's telemetry would keep writing to the home directory while it is removed.
	b.Write("~/.config/go/telemetry/mode", "off")
	b.Write("./go.mod", "module example.com/sum\n\ngo 1.21\n\nrequire example.com/two v1.0.0\n")
	b.Write("./sum_test.go", `package sum
import ("testing"; "example.com/two")
func TestSum(t *testing.T) { if 1+1 != two.Two { t.Fail() } }
`)
	tests := initialised(b)
	sameInside(b, "command -v go; go env GOROOT GOVERSION GOPROXY")
	b.Sbxc("run", "sandbox.sbx", "--", "go", "mod", "tidy").Exits(0).Says("downloading example.com/two")
	b.Sbxc(tests...).Exits(0).Shows("ok  \texample.com/sum").Hides("sbxc: denied")
	if b.Exists("~/go") {
		t.Error("the run wrote the host's module cache")
	}
}

func TestInitLetsGoUseTheModulesThatTheHostHas(t *testing.T) {
	t.Parallel()
	for name, private := range map[string]string{"public": "", "private": "example.com/two"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := httptest.NewServer(http.HandlerFunc(serveModule))
			defer proxy.Close()
			b := lab.NewBox(t, false)
			b.Env = append(b.Env, "PATH="+filepath.Dir(lab.Program(t, "go"))+":/usr/bin:/bin", "GOPROXY="+proxy.URL, "GOSUMDB=off", "GOMODCACHE="+b.Path("~/my modules, all"))
			b.Write("~/.config/go/telemetry/mode", "off")
			b.Write("./go.mod", "module example.com/sum\n\ngo 1.21\n\nrequire example.com/two v1.0.0\n")
			b.Write("./sum.go", "package sum\nimport _ \"example.com/two\"\n")
			b.Host("go mod tidy; chmod -R u+w $HOME")
			proxy.Close()
			b.Env = append(b.Env, "GOPRIVATE="+private)
			initialised(b)
			underInit(b, "go build ./...; chmod -R u+w ~/go/pkg").Exits(0)
			underInit(b, "touch ~/'my modules, all'/cache/download/new").Fails().Says("Read-only")
		})
	}
}

func TestInitGrantsAToolThatIsALinkFromBinIntoLib(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/prefix/lib/tool/words", "from lib\n")
		b.Write("~/prefix/lib/tool/main", "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/words\"\n")
		b.Write("~/prefix/lib/other/file", "")
		b.Write("~/prefix/bin/private", "#!/bin/sh\n")
		b.Link("~/prefix/bin/tool", "../lib/tool/main")
		b.Env = append(b.Env, "PATH="+b.Path("~/prefix/bin")+":/usr/bin:/bin")
		b.Run(spawning, "tool").Exits(126).Says("exec ~/prefix/lib/tool/main").Says("~/prefix/bin/tool is a link to it")
		initialised(b)
		b.Sbxc("run", "sandbox.sbx", "--", "tool").Prints("from lib\n")
		underInit(b, "tool; test ! -e ~/prefix/bin/private; test ! -e ~/prefix/lib/other").Prints("from lib\n")
	})
}

func TestInitGrantsTheFilesThatGitsSettingsName(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Write("~/ignored", "*.log\n")
		b.Write("~/.gitconfig", "[includeIf \"gitdir:~/project/\"]\npath = work\n")
		b.Write("~/work", "[core]\nexcludesFile = ~/ignored\n")
		b.Host("git init -q; touch a.log")
		initialised(b)
		sameInside(b, "git status --short")
	})
}

func TestInitFindsTheProjectsInSubdirectories(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Write("./services/api/pyproject.toml", "")
	b.Write("./services/api/test_sum.py", "def test_sum(): pass\n")
	b.Write("./node_modules/dep/Cargo.toml", "")
	b.Env = append(b.Env, "PATH=/usr/bin:/bin")
	b.Sbxc(initialised(b)...).Exits(0).Shows("1 passed")
	b.Host("grep -q ./services/api/.venv sandbox.sbx; ! grep std/rust sandbox.sbx")
}

func TestInitGrantsThePythonOfAVirtualEnvironmentUnlessGitTracksIt(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Write("~/own/bin/python3", "#!/bin/sh\necho own\n")
	b.Write("./requirements.txt", "")
	b.Link("./.venv/bin/python", b.Path("~/own/bin/python3"))
	initialised(b)
	underInit(b, ".venv/bin/python").Prints("own\n").Hides("uv would delete")
	b.Host("rm sandbox.sbx; git init -q; git add .venv")
	initialised(b)
	underInit(b, ".venv/bin/python").Fails().Says("uv would delete")
}

func TestInitFollowsGitToAnotherConfigHome(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Env = append(b.Env, "XDG_CONFIG_HOME="+b.Path("~/settings"))
		b.Write("~/settings/git/config", "[user]\nemail = moved@example.com\n")
		b.Write("~/settings/git/ignore", "*.log\n")
		b.Host("git init -q; touch a.log")
		initialised(b)
		sameInside(b, "git status --short; git config user.email")
	})
}

func TestFontsAreChosenAsOutside(t *testing.T) {
	lab.Program(t, "fc-match")
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		const script = "fc-match monospace; fc-match serif"
		b.Shell(spawning, script).Prints(b.Host(script)).Quiet()
	})
}

func TestInitRunsNodeTestsWithNodeFromNvm(t *testing.T) {
	node, err := filepath.EvalSymlinks(lab.Program(t, "node"))
	lab.Check(t, err)
	npm, err := filepath.EvalSymlinks(lab.Program(t, "npm"))
	lab.Check(t, err)
	t.Parallel()
	b := lab.NewBox(t, false)
	// nvm unpacks a release of Node, with its npm, into a directory of this shape.
	const release = "~/.nvm/versions/node/v20.0.0"
	b.Mkdir(release + "/bin")
	b.Mkdir(release + "/lib/node_modules")
	lab.Check(t, exec.Command("cp", node, b.Path(release+"/bin")).Run())
	lab.Check(t, exec.Command("cp", "-r", filepath.Join(npm, "../.."), b.Path(release+"/lib/node_modules/npm")).Run())
	b.Link(release+"/bin/npm", "../lib/node_modules/npm/bin/npm-cli.js")
	b.Env = append(b.Env, "PATH="+b.Path(release+"/bin")+":/usr/bin:/bin")
	b.Write("~/.npmrc", "registry=https://packages.example.com/\nupdate-notifier=false\n")
	b.Write("./package.json", `{"scripts": {"test": "node --test"}}`)
	b.Write("./sum.test.js", `require("node:test")("runs on " + process.execPath, () => require("node:assert").equal(1 + 1, 2))`)
	tests := initialised(b)
	sameInside(b, "command -v npm; node -p process.execPath; npm config get registry")
	b.Sbxc(tests...).Exits(0).Shows("runs on " + b.Path(release+"/bin/node")).Shows("pass 1").Hides("sbxc: denied")
}

func TestInitRunsPythonTests(t *testing.T) {
	lab.EachUser(t, func(_ *testing.T, b *lab.Box) {
		b.Env = append(b.Env, "PATH=/usr/bin:/bin")
		b.Write("./pyproject.toml", "[project]\nname = \"sum\"\n")
		b.Write("./test_sum.py", "def test_sum(tmp_path):\n    (tmp_path / 'sum').write_text(str(1 + 1))\n")
		b.Sbxc(initialised(b)...).Exits(0).Shows("1 passed").Hides("sbxc: denied")
	})
}
