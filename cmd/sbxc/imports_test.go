package main

import (
	"os"
	"os/exec"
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

func within(pkg, directory string) bool {
	return pkg == directory || strings.HasPrefix(pkg, directory+"/")
}

// Each layer may import the listed ones, and what lies beneath its own directory.
// internal/base/plain is a leaf that any may use.
func TestImportRules(t *testing.T) {
	layers := []struct{ directory, imports string }{
		{"policy", ""},
		{"lang", "policy"},
		{"compile/bundle", "policy"},
		{"targets", "policy compile/bundle"},
		{"compile", "policy targets"},
		{"lint", "policy"},
		{"runner", "policy compile/bundle"},
	}
	checked := 0
	for line := range strings.Lines(goTool(t, nil, "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		i := slices.IndexFunc(layers, func(l struct{ directory, imports string }) bool { return within(pkg, l.directory) })
		if i < 0 {
			continue
		}
		checked++
		permitted := append(strings.Fields(layers[i].imports), layers[i].directory, "internal/base")
		for _, imported := range fields[1:] {
			ours, ok := strings.CutPrefix(imported, module)
			if ok && !slices.ContainsFunc(permitted, func(directory string) bool { return within(ours, directory) }) {
				t.Errorf("%s imports %s", pkg, ours)
			}
		}
	}
	if checked < len(layers) {
		t.Errorf("only %d packages were checked", checked)
	}
}

func TestRunnerLinksNoCompiler(t *testing.T) {
	linked := strings.Fields(goTool(t, []string{"CGO_ENABLED=1"}, "list", "-deps", "./runner/..."))
	if !slices.Contains(linked, module+"compile/bundle") {
		t.Fatalf("the list lacks the bundle package: %v", linked)
	}
	for _, pkg := range linked {
		for _, heavy := range []string{"github.com/hashicorp/hcl", "github.com/zclconf/go-cty", "github.com/seccomp"} {
			if within(pkg, heavy) {
				t.Errorf("runner links %s", pkg)
			}
		}
	}
}
