// Package structure tests the rules of docs/architecture.md: which package may import which,
// and how package runner is divided.
package structure

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sbxc/sbxc/"

// goTool runs the go command at the root of the checkout.
func goTool(t *testing.T, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), env...)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v go %v: %v\n%s", env, args, err, &complaints)
	}
	return string(out)
}

func within(pkg, dir string) bool { return pkg == dir || strings.HasPrefix(pkg, dir+"/") }

func withinAny(pkg, dirs string) bool {
	return slices.ContainsFunc(strings.Fields(dirs), func(dir string) bool { return within(pkg, dir) })
}

// ourImports maps each package to the packages of this module that it imports. The paths are
// relative to the module, and "~" stands for runner/internal.
func ourImports(t *testing.T) map[string][]string {
	short := func(pkg string) string {
		return strings.Replace(strings.TrimPrefix(pkg, module), "runner/internal/", "~/", 1)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(goTool(t, nil, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		fields := strings.Fields(line)
		var ours []string
		for _, imported := range fields[1:] {
			if strings.HasPrefix(imported, module) {
				ours = append(ours, short(imported))
			}
		}
		imports[short(fields[0])] = ours
	}
	return imports
}

// A package may import what the first row that contains it lists, what is in that row's own
// directory, and internal/base.
func TestWhatEachLayerMayImport(t *testing.T) {
	const model, initSide = "policy compile/bundle ", "~/protocol ~/hostpath ~/host/spawn ~/host/initstart "
	type layer struct{ dir, imports string }
	layers := []layer{
		{"policy", ""},
		{"internal/base", "policy"},
		{"internal/undo", "policy"},
		{"lang", "policy"},
		{"compile/bundle", "policy"},
		{"targets", model},
		{"compile", "policy targets"},
		{"lint", "policy"},
		{"runner", model + "~ internal/undo"},
		{"~/hostpath", ""},
		{"~/filecalls", "~/host/spawn"},
		{"~/protocol", model + "~/host/initstart internal/undo"},
		{"~/resolve", model + "~/protocol ~/hostpath"},
		{"~/proxy", model + "~/hostpath ~/initproc/netns"},
		{"~/streams", model + "~/protocol ~/hostpath ~/host/quota"},
		{"~/workspace", model + "~/protocol ~/hostpath ~/resolve ~/initproc/rootfs internal/undo"},
		{"~/host", model + "~/protocol ~/hostpath ~/resolve ~/proxy"},
		{"~/backend", model + initSide + "~/resolve ~/host/quota ~/initproc"},
		{"~/initproc", model + initSide + "internal/undo ~/backend ~/workspace/approve ~/workspace/masks ~/workspace/broker ~/workspace/git/gitguard"},
	}
	used := map[string]bool{}
	for pkg, imports := range ourImports(t) {
		i := slices.IndexFunc(layers, func(l layer) bool { return within(pkg, l.dir) })
		if i < 0 {
			if within(pkg, "~") {
				t.Errorf("%s belongs to no layer of the runner", pkg)
			}
			continue
		}
		used[layers[i].dir] = true
		for _, imported := range imports {
			if !withinAny(imported, layers[i].imports+" internal/base "+layers[i].dir) {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
	if len(used) != len(layers) {
		t.Errorf("only these layers have packages: %v", used)
	}
}

func TestWhoMayImportEachPackage(t *testing.T) {
	all := ourImports(t)
	for dirs, importers := range map[string]string{
		// A new back end touches its own package and the registry's table.
		"~/backend/native ~/backend/oci ~/backend/gvisor ~/backend/wasm ~/backend/guest ~/backend/relay": "~/backend",
		// The checks before a run are made in one place.
		"internal/launch/review internal/launch/foreground": "internal/launch",
		"internal/check/boundary":                           "internal/launch internal/check",
		"internal/testutil":                                 "internal/testutil tools test",
	} {
		imported := false
		for pkg, imports := range all {
			if slices.ContainsFunc(imports, func(each string) bool { return withinAny(each, dirs) }) {
				if imported = true; !withinAny(pkg, importers) {
					t.Errorf("%s imports one of %s", pkg, dirs)
				}
			}
		}
		if !imported {
			t.Errorf("nothing imports %s", dirs)
		}
	}
}

func TestNoTwoInternalPackagesShareAName(t *testing.T) {
	named := map[string]string{}
	for pkg := range ourImports(t) {
		if !within(pkg, "~") && !slices.Contains(strings.Split(pkg, "/"), "internal") {
			continue
		}
		if other, taken := named[path.Base(pkg)]; taken {
			t.Errorf("%s and %s share a name", pkg, other)
		}
		named[path.Base(pkg)] = pkg
	}
	if named["resolve"] == "" || named["launch"] == "" {
		t.Errorf("the listing is incomplete: %v", named)
	}
}

func TestRunnerAndSbxcRunLinkNoCompiler(t *testing.T) {
	linked := strings.Fields(goTool(t, []string{"CGO_ENABLED=1"}, "list", "-deps", "./runner/...", "./cmd/sbxc-run"))
	if !slices.Contains(linked, module+"compile/bundle") {
		t.Fatalf("the list lacks the bundle package: %v", linked)
	}
	for _, pkg := range linked {
		for _, heavy := range []string{"github.com/hashicorp/hcl", "github.com/zclconf/go-cty", "github.com/seccomp", "oras.land", "github.com/modelcontextprotocol"} {
			if within(pkg, heavy) {
				t.Errorf("runner or sbxc-run links %s", pkg)
			}
		}
	}
}
