package structure

import (
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/tools/go/packages"
)

const maxMethods = 30

var loadTyped = sync.OnceValues(func() ([]*packages.Package, error) {
	const mode = packages.NeedName | packages.NeedTypes | packages.NeedTypesInfo | packages.NeedSyntax
	return packages.Load(&packages.Config{Mode: mode, Dir: "../.."}, "./runner/...", "./cmd/...")
})

// typed returns the type-checked packages at and beneath a directory.
func typed(t *testing.T, dir string) []*packages.Package {
	t.Helper()
	all, err := loadTyped()
	if err != nil || packages.PrintErrors(all) > 0 {
		t.Fatal("cannot load the packages:", err)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(p *packages.Package) bool { return !within(p.PkgPath, module+dir) })
	if len(found) == 0 {
		t.Fatal("no package is in", dir)
	}
	slices.SortFunc(found, func(a, b *packages.Package) int { return strings.Compare(a.PkgPath, b.PkgPath) })
	return found
}

func TestNoTypeOfTheRunnerHasTooManyMethods(t *testing.T) {
	for _, pkg := range typed(t, "runner") {
		scope := pkg.Types.Scope()
		for _, name := range scope.Names() {
			if named, ok := scope.Lookup(name).Type().(*types.Named); ok && named.Obj().Pkg() == pkg.Types && named.NumMethods() > maxMethods {
				t.Errorf("%s.%s has %d methods", pkg.PkgPath, name, named.NumMethods())
			}
		}
	}
}

func TestTheRunnersFilesDependOnEachOtherInOneDirection(t *testing.T) {
	pkg := typed(t, "runner")[0]
	uses := map[string][]string{}
	for ident, object := range pkg.TypesInfo.Uses {
		if object.Pkg() != pkg.Types {
			continue
		}
		from, to := filepath.Base(pkg.Fset.File(ident.Pos()).Name()), filepath.Base(pkg.Fset.File(object.Pos()).Name())
		if from != to && !slices.Contains(uses[from], to) {
			uses[from] = append(uses[from], to)
		}
	}
	if !slices.Contains(uses["session.go"], "process.go") {
		t.Fatalf("the dependencies are incomplete: %v", uses)
	}
	var visit func(trail []string)
	visit = func(trail []string) {
		for _, next := range uses[trail[len(trail)-1]] {
			if slices.Contains(trail, next) {
				t.Fatalf("a cycle: %s → %s", strings.Join(trail, " → "), next)
			}
			visit(append(slices.Clip(trail), next))
		}
	}
	for file := range uses {
		visit([]string{file})
	}
}

// The command parses flags and prints. What may run, and what passes a check, is decided elsewhere.
func TestTheCommandMakesNoSecurityDecision(t *testing.T) {
	forbidden := []string{"runner.Run", "runner.Start", "runner.Resolve", "runner.Protect", "runner.Deny", "policy.Exceeds", "policy.Decide", "signing.Verify", "compile.FindDrift"}
	for _, pkg := range slices.Concat(typed(t, "cmd/sbxc"), typed(t, "cmd/sbxc-run"), typed(t, "cmd/internal/cli")) {
		for ident, object := range pkg.TypesInfo.Uses {
			// Options.Resolve is a plain setting.
			if field, ok := object.(*types.Var); object.Pkg() == nil || ok && field.Name() == "Resolve" {
				continue
			}
			if name := object.Pkg().Name() + "." + object.Name(); slices.Contains(forbidden, name) {
				t.Errorf("%s uses %s", pkg.Fset.Position(ident.Pos()), name)
			}
		}
	}
}
