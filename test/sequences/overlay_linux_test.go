package sequences

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// fault is code that is put at the start of a function. One build holds all faults, and runs with the
// one that its executable is named after.
type fault struct {
	name, pkg, function, code string
	detector                  detector
}

// faultSupport is added to each package that has a fault.
const faultSupport = `
import ("os"; "path/filepath"; "runtime"; "strings")

var plantedFault = func() string { exe, _ := os.Executable(); return filepath.Base(exe) }()

func calledFrom(function string) bool {
	callers := make([]uintptr, 64)
	for frames, more := runtime.CallersFrames(callers[:runtime.Callers(0, callers)]), true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasSuffix(frame.Function, "."+function) {
			return true
		}
	}
	return false
}
`

// writeOverlay returns the file for go build's -overlay flag that plants the faults.
func writeOverlay(t *testing.T, faults []fault) string {
	sources := map[string]string{}
	for _, f := range faults {
		dir, err := filepath.Abs(filepath.Join("../../runner/internal", f.pkg))
		lab.Check(t, err)
		sources[filepath.Join(dir, "planted.go")] = "package " + filepath.Base(dir) + faultSupport
		files, err := filepath.Glob(dir + "/*.go")
		lab.Check(t, err)
		if !slices.ContainsFunc(files, func(file string) bool { return f.plant(t, sources, file) }) {
			t.Fatalf("%s has no function %s; update the fault %s", f.pkg, f.function, f.name)
		}
	}
	out, replace := t.TempDir(), map[string]string{}
	for file, source := range sources {
		replace[file] = filepath.Join(out, fmt.Sprint(len(replace), ".go"))
		lab.Check(t, os.WriteFile(replace[file], []byte(source), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	lab.Check(t, err)
	overlay := filepath.Join(out, "overlay.json")
	lab.Check(t, os.WriteFile(overlay, text, 0o600))
	return overlay
}

// plant adds the fault to a file's text in sources, and reports whether the file has its function.
func (f fault) plant(t *testing.T, sources map[string]string, file string) bool {
	if strings.HasSuffix(file, "_test.go") {
		return false
	}
	source, changed := sources[file]
	if !changed {
		content, err := os.ReadFile(file)
		lab.Check(t, err)
		source = string(content)
	}
	positions := token.NewFileSet()
	parsed, err := parser.ParseFile(positions, file, source, parser.SkipObjectResolution)
	lab.Check(t, err)
	for _, declaration := range parsed.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Name.Name == f.function {
			start := positions.Position(function.Body.Lbrace).Offset + 1
			sources[file] = fmt.Sprintf("%s\nif plantedFault == %q { %s }\n%s", source[:start], f.name, f.code, source[start:])
			return true
		}
	}
	return false
}
