package compat

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/txtar"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

const (
	module     = "github.com/sbxc/sbxc/"
	apiListing = "testdata/api.txtar"
)

// The listing is Go source, with one file for each importable package. Unlike the
// compiler's export data, it can be reviewed, and every later Go version reads it.
func TestGoAPI(t *testing.T) {
	t.Parallel()
	released := txtar.Parse(readListing(t, apiListing))
	linux := loadPackages(t, released, "GOOS=linux", "CGO_ENABLED=1")
	for _, change := range incompatibleChanges(t, released, linux) {
		t.Errorf("on Linux: %s", change)
	}

	portable := &txtar.Archive{Files: slices.DeleteFunc(slices.Clone(released.Files), func(f txtar.File) bool {
		return f.Name == "runner" || strings.HasPrefix(f.Name, "runner/")
	})}
	macOS := loadPackages(t, portable, "GOOS=darwin", "GOARCH=arm64", "CGO_ENABLED=0")
	for _, change := range incompatibleChanges(t, portable, macOS) {
		t.Errorf("on macOS: %s", change)
	}

	// The listing is made every time, so that an API which cannot be recorded is noticed before a release.
	listing := &txtar.Archive{Comment: []byte("The exported declarations of each importable package. make record-release writes this file.\n")}
	for _, pkg := range load(t, nil, packages.NeedTypes|packages.NeedImports, importablePackages(t)...) {
		source, err := declarations(pkg.Types)
		if err != nil {
			t.Error(err)
		}
		listing.Files = append(listing.Files, txtar.File{Name: strings.TrimPrefix(pkg.PkgPath, module), Data: source})
	}
	slices.SortFunc(listing.Files, func(a, b txtar.File) int { return cmp.Compare(a.Name, b.Name) })
	if recordedRelease() != "" && !t.Failed() {
		lab.Check(t, os.WriteFile(apiListing, txtar.Format(listing), 0o644))
	}
}

// load runs the go command in this checkout, or in the one that SBXC_TEST_SOURCE names.
func load(t *testing.T, env []string, mode packages.LoadMode, patterns ...string) []*packages.Package {
	t.Helper()
	config := &packages.Config{
		Mode: packages.NeedName | mode,
		Dir:  cmp.Or(os.Getenv("SBXC_TEST_SOURCE"), "../.."),
		Env:  append(os.Environ(), env...),
	}
	loaded, err := packages.Load(config, patterns...)
	lab.Check(t, err)
	return loaded
}

func importablePackages(t *testing.T) (paths []string) {
	t.Helper()
	for _, pkg := range load(t, nil, packages.NeedFiles, "./...") {
		if pkg.Name != "main" && len(pkg.GoFiles) > 0 && !isInternal(pkg.PkgPath) {
			paths = append(paths, pkg.PkgPath)
		}
	}
	slices.Sort(paths)
	return paths
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// loadPackages returns the current types of the listed packages and of all that the
// listing imports. A package that is gone or does not build is left out.
func loadPackages(t *testing.T, listing *txtar.Archive, env ...string) packageSet {
	t.Helper()
	var paths []string
	for _, file := range listing.Files {
		paths = append(paths, module+file.Name)
		for _, spec := range parse(t, token.NewFileSet(), file).Imports {
			paths = append(paths, strings.Trim(spec.Path.Value, `"`))
		}
	}
	set := packageSet{}
	if len(paths) == 0 {
		return set
	}
	for _, pkg := range load(t, env, packages.NeedTypes|packages.NeedImports, paths...) {
		if len(pkg.Errors) > 0 {
			t.Logf("%s: %v", pkg.PkgPath, pkg.Errors)
			continue
		}
		set[pkg.PkgPath] = pkg.Types
	}
	return set
}

// packageSet holds packages by import path.
type packageSet map[string]*types.Package

func parse(t *testing.T, fset *token.FileSet, file txtar.File) *ast.File {
	t.Helper()
	syntax, err := parser.ParseFile(fset, file.Name, file.Data, parser.SkipObjectResolution)
	lab.Check(t, err)
	return syntax
}

// listingImporter type-checks the packages of a listing, and takes all others from a set.
type listingImporter struct {
	t       *testing.T
	listing *txtar.Archive
	others  packageSet
	checked packageSet
}

func (l *listingImporter) Import(path string) (*types.Package, error) {
	if pkg := l.checked[path]; pkg != nil {
		return pkg, nil
	}
	i := slices.IndexFunc(l.listing.Files, func(f txtar.File) bool { return module+f.Name == path })
	if i < 0 {
		if pkg := l.others[path]; pkg != nil {
			return pkg, nil
		}
		return nil, fmt.Errorf("the released API uses %s, which cannot be loaded", path)
	}
	fset := token.NewFileSet()
	pkg, err := (&types.Config{Importer: l}).Check(path, fset, []*ast.File{parse(l.t, fset, l.listing.Files[i])}, nil)
	l.checked[path] = pkg
	return pkg, err
}

func incompatibleChanges(t *testing.T, listing *txtar.Archive, current packageSet) (changes []string) {
	t.Helper()
	importer := &listingImporter{t, listing, current, packageSet{}}
	for _, file := range listing.Files {
		path := module + file.Name
		if current[path] == nil {
			changes = append(changes, file.Name+": the package is gone or does not build")
			continue
		}
		released, err := importer.Import(path)
		lab.Check(t, err)
		for _, change := range apidiff.Changes(released, current[path]).Changes {
			if !change.Compatible {
				changes = append(changes, file.Name+": "+change.Message)
			}
		}
	}
	return changes
}

func TestGoAPICheckReportsIncompatibleChanges(t *testing.T) {
	const released = `package p
type Kind string
const Fast Kind = "fast"
const Limit = 1 << 70
var ErrClosed error
type Options struct { Name string; count int; base }
type base struct { Depth int }
func (*base) Reset()
type Source interface { Next() hidden }
type Sealed interface { Close(); seal() }
type hidden struct { Value int }
func (o Options) Check(strict bool) error
func First[T any](list ...T) T { return list[0] }
`
	build := func(source string) packageSet {
		importer := &listingImporter{t, &txtar.Archive{Files: []txtar.File{{Name: "p", Data: []byte(source)}}}, nil, packageSet{}}
		_, err := importer.Import(module + "p")
		lab.Check(t, err)
		return importer.checked
	}
	source, err := declarations(build(released)[module+"p"])
	lab.Check(t, err)
	listing := &txtar.Archive{Files: []txtar.File{{Name: "p", Data: source}}}

	for _, c := range []struct{ before, after, want string }{
		{"count int", "total int64; Extra bool", ""},
		{"Close();", "Close(); Flush();", ""},
		{"var ErrClosed error", "", "ErrClosed: removed"},
		{`"fast"`, `"quick"`, "Fast: value changed"},
		{"70", "71", "Limit: value changed"},
		{"Name string;", "", "Options.Name: removed"},
		{"count int", "counts []int", "old is comparable, new is not"},
		{"Depth int", "", "Options.Depth: removed"},
		{"func (*base) Reset()", "", "Reset, method set of *Options: removed"},
		{"Next() hidden", "Next() hidden; Stop()", "Source.Stop: added"},
		{"Value int", "Value uint", "hidden.Value: changed"},
		{"strict bool", "", "Options.Check: changed"},
		{"(o Options)", "(o *Options)", "Options.Check: removed"},
		{"T any", "T comparable", "First: changed"},
	} {
		got := strings.Join(incompatibleChanges(t, listing, build(strings.Replace(released, c.before, c.after, 1))), "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%q to %q: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
	if len(incompatibleChanges(t, listing, nil)) != 1 {
		t.Error("a removed package is not reported")
	}
}
