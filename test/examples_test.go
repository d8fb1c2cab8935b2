package test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// copyExample copies an example to a path that the test user can read, and applies the replacements
// to its text.
func copyExample(b *lab.Box, name string, replacements ...string) string {
	text, err := os.ReadFile(filepath.Join("../examples", name))
	lab.Check(b.T, err)
	return b.Write(filepath.Join(b.Base, name), strings.NewReplacer(replacements...).Replace(string(text)))
}

func TestShippedSnippetExampleComputes(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	example := copyExample(b, "untrusted-snippet.sbx")
	b.Sbxc("run", example, "--", "/usr/bin/python3", "-c", "print(6 * 7)").Prints("42\n")
	b.Sbxc("run", example, "--", "node", "-p", "6 * 7").Prints("42\n")
}

func TestShippedAnalysisExampleWritesResults(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Host("/usr/bin/python3 -m venv --without-pip ~/.venvs/analysis")
	b.Write("./data/sales.csv", "1,2,3")
	b.Write("./data/raw/customers.csv", "private")
	b.Write("./analysis/report.py", "import sys\nopen('results/sum', 'w').write(str(sum(map(int, open(sys.argv[1]).read().split(',')))))\n")
	report := []string{"run", copyExample(b, "data-analysis.sbx") + ":files", "--", b.Path("~/.venvs/analysis/bin/python"), "analysis/report.py"}
	b.Sbxc(append(report, "data/sales.csv")...).Exits(0)
	if sum := b.Read("./results/sum"); sum != "6" {
		t.Errorf("the sum is %q", sum)
	}
	b.Sbxc(append(report, "data/raw/customers.csv")...).Fails().Says("PermissionError")
}

func TestShippedInstallExampleRunsAnInstallScript(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "PATH="+filepath.Dir(lab.Program(t, "npm"))+":/usr/bin:/bin")
	b.Write("~/source/package/package.json", `{"name": "nosy", "version": "1.0.0", "scripts": {"install": "cat ../../package.json ../../.env >seen || true"}}`)
	b.Host("tar -C ~/source -czf ~/source/nosy.tgz package")
	registry := httptest.NewServer(http.FileServer(http.Dir(b.Path("~/source"))))
	defer registry.Close()
	_, port, err := net.SplitHostPort(registry.Listener.Addr().String())
	lab.Check(t, err)
	b.Write("./.env", "KEY=1")
	b.Write("./package.json", `{"dependencies": {"nosy": "1.0.0"}}`)
	b.Write("./package-lock.json", `{"lockfileVersion": 3, "packages": {"": {"dependencies": {"nosy": "1.0.0"}},
		"node_modules/nosy": {"version": "1.0.0", "resolved": "`+registry.URL+`/nosy.tgz", "hasInstallScript": true}}}`)
	example := copyExample(b, "package-install.sbx", "= [var.registry]", "= [var.registry]\nports = ["+port+"]", "https://${var.registry}/", registry.URL+"/")
	b.Sbxc("run", example, "--var", "registry=localhost", "--", "npm", "install", "--no-save").Exits(0).Shows("added 1 package")
	if seen := b.Read("./node_modules/nosy/seen"); seen != b.Read("./package.json") {
		t.Errorf("the install script saw %q", seen)
	}
}

func TestShippedAgentExampleCommits(t *testing.T) {
	t.Parallel()
	b := lab.NewBox(t, false)
	b.Env = append(b.Env, "MODEL_API_KEY=the-real-key")
	b.Write("~/.gitconfig", "[user]\nname = test\nemail = test@example.com\n")
	b.Host("git init -q")
	b.Sbxc("run", copyExample(b, "coding-agent.sbx"), "--", "sh", "-ec", `echo "$MODEL_API_KEY" | tee notes; git add notes; git commit -qm Notes`).Exits(0).Hides("the-real-key")
	if log := b.Host("git log --format=%s"); log != "Notes\n" {
		t.Errorf("the log is %q", log)
	}
}
