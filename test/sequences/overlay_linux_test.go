package sequences

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
		dir := packageDir(t, f.pkg)
		sources[filepath.Join(dir, "planted.go")] = "package " + filepath.Base(dir) + faultSupport
		f.plant(t, sources, dir)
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

// plant adds the fault to the text of the one file that declares its function.
func (f fault) plant(t *testing.T, sources map[string]string, dir string) {
	found := findFunction(t, sources, dir, f.function)
	if len(found) != 1 {
		t.Fatalf("%s declares %s %d times; update the fault %s", f.pkg, f.function, len(found), f.name)
	}
	file, start := found[0].Filename, found[0].Offset+1
	source := readSource(t, sources, file)
	sources[file] = fmt.Sprintf("%s\nif plantedFault == %q { %s }\n%s", source[:start], f.name, f.code, source[start:])
	// The compiler cannot check a caller's name, which is a string.
	for _, match := range callerPattern.FindAllStringSubmatch(f.code, -1) {
		if findFunction(t, sources, dir, match[1]) == nil && findFunction(t, sources, packageDir(t, inBroker), match[1]) == nil {
			t.Fatalf("there is no caller %s; update the fault %s", match[1], f.name)
		}
	}
}

var callerPattern = regexp.MustCompile(`calledFrom\("(\w+)"\)`)

// findFunction returns where the bodies of a package's functions and methods of some name start.
func findFunction(t *testing.T, sources map[string]string, dir, name string) (bodies []token.Position) {
	pkg, err := build.ImportDir(dir, 0)
	lab.Check(t, err)
	positions := token.NewFileSet()
	for _, file := range pkg.GoFiles {
		file = filepath.Join(dir, file)
		parsed, err := parser.ParseFile(positions, file, readSource(t, sources, file), parser.SkipObjectResolution)
		lab.Check(t, err)
		for _, declaration := range parsed.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Name.Name == name {
				bodies = append(bodies, positions.Position(function.Body.Lbrace))
			}
		}
	}
	return bodies
}

// readSource returns a file's text with the faults that it has got so far.
func readSource(t *testing.T, sources map[string]string, file string) string {
	if source, changed := sources[file]; changed {
		return source
	}
	content, err := os.ReadFile(file)
	lab.Check(t, err)
	return string(content)
}

func packageDir(t *testing.T, pkg string) string {
	dir, err := filepath.Abs(filepath.Join("../../runner/internal", pkg))
	lab.Check(t, err)
	return dir
}

// buildWith runs go build with an overlay.
func buildWith(t *testing.T, overlay string, arguments ...string) {
	if output, err := exec.Command("go", append([]string{"build", "-overlay", overlay}, arguments...)...).CombinedOutput(); err != nil {
		t.Fatalf("the planted faults do not compile; update them: %v\n%s", err, output)
	}
}
