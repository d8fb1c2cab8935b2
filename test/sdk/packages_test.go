//go:build linux

// Package sdk tests the Python and TypeScript packages as users get them: built as make dist builds them, and installed
// outside the checkout.
package sdk

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func TestInstalledPackagesPassTheirTests(t *testing.T) {
	dist := lab.NewBox(t, false).Dir("")
	build := exec.Command("make", "-s", "-C", "../..", "sdk-packages", "SDK_DIST="+dist, "SDK_TESTS="+dist)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	pythonTests, err := os.ReadFile("../../sdk/python/tests/test_sandbox.py")
	lab.Check(t, err)
	prepare := func(b *lab.Box) { b.Env = append(b.Env, "SBXC="+lab.Sbxc(b.T), "DIST="+dist) }

	t.Run("python", func(t *testing.T) {
		lab.EachUser(t, func(t *testing.T, b *lab.Box) {
			prepare(b)
			b.Write("./test_sandbox.py", string(pythonTests))
			b.Host(`python3 -m pip install --quiet --no-index --no-compile --target ~/site "$DIST"/sbxc-*.whl; test -e ~/site/sbxc/py.typed`)
			b.Env = append(b.Env, "PYTHONPATH="+b.Path("~/site"))
			b.Finish(b.Command("/bin/sh", "-c", "python3 -X dev -m unittest -v")).Exits(0).Says("test_every_call").Hides("Warning")
		})
	})
	t.Run("typescript", func(t *testing.T) {
		lab.EachUser(t, func(t *testing.T, b *lab.Box) {
			prepare(b)
			b.Env = append(b.Env, "PATH="+filepath.Dir(lab.Program(t, "node"))+":/usr/bin:/bin")
			b.Write("./package.json", `{"type": "module"}`)
			b.Write("./sandbox.test.js", b.Read(filepath.Join(dist, "sandbox.test.js")))
			b.Host(`npm install --offline --no-audit --no-fund "$DIST"/sbxc-*.tgz; test -e node_modules/sbxc/build/src/index.d.ts`)
			b.Finish(b.Command("/bin/sh", "-c", "node sandbox.test.js")).Exits(0).Shows("file calls work")
		})
	})
}
