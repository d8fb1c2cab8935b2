//go:build toolchains

package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// callersBox has the caller's own home directory and PATH, and so their toolchains, which
// the presets only read. sbxc keeps its data in the box.
func callersBox(t *testing.T) *lab.Box {
	t.Parallel()
	b := lab.NewBox(t, os.Geteuid() == 0)
	b.Env = append(b.Env, "HOME="+os.Getenv("HOME"), "PATH="+os.Getenv("PATH"), "XDG_STATE_HOME="+filepath.Join(b.Base, "state"))
	return b
}

func TestInitRunsRustTests(t *testing.T) {
	b := callersBox(t)
	b.Write("./Cargo.toml", "[package]\nname = \"sum\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
	b.Write("./build.rs", "fn main() { println!(\"cargo:rustc-env=TWO=2\") }\n")
	b.Write("./src/lib.rs", "#[test]\nfn sum() { assert_eq!((1 + 1).to_string(), env!(\"TWO\")) }\n")
	tests := initialised(b)
	sameInside(b, "command -v cargo; cargo --version; rustc --print sysroot")
	b.Sbxc(tests...).Exits(0).Shows("1 passed").Hides("sbxc: denied")
}

func TestInitRunsPythonFromPyenv(t *testing.T) {
	pyenv := filepath.Join(os.Getenv("HOME"), ".pyenv")
	if _, err := os.Stat(pyenv + "/shims/python3"); err != nil {
		lab.Skip(t, "this test needs a Python 3 from pyenv, in ~/.pyenv")
	}
	b := callersBox(t)
	b.Env = append(b.Env, "PATH="+pyenv+"/shims:/usr/bin:/bin")
	b.Write("./requirements.txt", "")
	b.Write("./test_sum.py", "import ssl, unittest\nclass Sum(unittest.TestCase):\n    def test(self): self.assertEqual(1 + 1, 2)\n")
	initialised(b)
	sameInside(b, "python3 -c 'import sys; print(sys.executable, sys.version)'")
	b.Sbxc("run", "sandbox.sbx", "--", "sh", "-ec", "python3 -m venv .venv; .venv/bin/python -m unittest").Exits(0).Says("Ran 1 test").Hides("sbxc: denied")
}

// Debian's own Maven repository, served on loopback, acts as a mirror.
func TestInitRunsJavaTests(t *testing.T) {
	t.Parallel()
	mirror := httptest.NewServer(http.FileServer(http.Dir("/usr/share/maven-repo")))
	defer mirror.Close()
	b := lab.NewBox(t, false)
	plugins := ""
	for _, name := range []string{"resources", "compiler", "surefire"} {
		versions, err := filepath.Glob("/usr/share/maven-repo/org/apache/maven/plugins/maven-" + name + "-plugin/*/*.jar")
		if err != nil || versions == nil {
			lab.Skip(t, "Maven's %s plug-in is not installed; make test-toolchains installs it", name)
		}
		plugins += fmt.Sprintf("<plugin><artifactId>maven-%s-plugin</artifactId><version>%s</version></plugin>", name, filepath.Base(filepath.Dir(versions[0])))
	}
	b.Write("./.mvn/settings.xml", "<settings><mirrors><mirror><id>all</id><mirrorOf>*</mirrorOf><url>"+mirror.URL+"</url></mirror></mirrors></settings>")
	b.Write("./.mvn/maven.config", "--settings=.mvn/settings.xml\n--batch-mode\n")
	b.Write("./pom.xml", `<project><modelVersion>4.0.0</modelVersion>
<groupId>com.example</groupId><artifactId>sum</artifactId><version>1</version>
<properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
<build><plugins>`+plugins+`</plugins></build></project>`)
	b.Write("./src/test/java/SumTest.java", "public class SumTest { @org.junit.Test public void sum() { org.junit.Assert.assertEquals(2, 1 + 1); } }\n")
	b.Sbxc(initialised(b)...).Exits(0).Shows("Downloaded from all").Shows("Tests run: 1, Failures: 0").Hides("sbxc: denied")
	if b.Exists("~/.m2") {
		t.Error("the run wrote the host's Maven repository")
	}
}
