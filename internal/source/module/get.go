// Package module copies the parents that policies name in other repositories, and keeps the lock
// file. It is the only code that fetches them: package lang reads the copies.
package module

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/internal/source/gitrev"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// Options changes what [Get] does.
type Options struct {
	// Load has the variables, for addresses that depend on them.
	Load lang.Options
	// Environments are sets of values, under each of which a policy is loaded too. Load wins over them.
	Environments []lang.Values
	// Update moves each module of the named policies to the commit that its ref names now.
	Update bool
}

// Get copies the modules that the policies in some files and directories use, and removes those
// that no policy of the repository uses. It returns a line about each module that it changed, or
// kept in doubt. If it fails, it has changed nothing.
func Get(ctx context.Context, args []string, opts Options) ([]string, error) {
	stores := newStores()
	defer stores.close()
	files, err := namedFiles(args)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		stores.named[f.root] = true
	}
	named := newSurvey(ctx, opts, stores, true)
	for _, f := range files {
		if _, err := stores.open(f.root); err != nil {
			return nil, err
		}
		named.add(f.path, f.real)
	}
	if err := errors.Join(ctx.Err(), checkVars(named, files)); err != nil {
		return nil, err
	} else if err := named.err(); err != nil {
		return nil, err
	}
	others := newSurvey(ctx, opts, stores, false)
	writable := stores.writable()
	for _, st := range writable {
		if len(st.unused()) > 0 {
			others.addRepository(st.root)
		}
	}
	var report []string
	for _, st := range writable {
		others.keepDoubtful(st)
		report = append(report, st.describe()...)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	} else if err := install(writable); err != nil {
		return nil, err
	}
	for _, st := range writable {
		if _, err := os.Stat(filepath.Join(st.root, modlock.ModulesDir)); err == nil && gitrev.Ignores(st.root, modlock.ModulesDir+"/") {
			report = append(report, fmt.Sprintf("git ignores %s, so other clones will lack the copies; add the line !%[1]s to .gitignore", modlock.DataDir))
		}
	}
	return report, nil
}

type namedFile struct{ path, real, root string }

// namedFiles returns the policy files that the arguments name. The search of a directory in a
// repository leaves out its submodules, which have locks of their own.
func namedFiles(args []string) (files []namedFile, err error) {
	for _, arg := range args {
		refs, err := sbxfile.Find([]string{arg})
		if err != nil {
			return nil, err
		}
		top, inRepository := "", false
		if dir, err := realPath(arg); err == nil && isDirectory(dir) {
			top, inRepository = modlock.Root(dir)
		}
		for _, ref := range refs {
			path, _ := lang.SplitRef(ref)
			real, err := realPath(path)
			if err != nil {
				return nil, fmt.Errorf("cannot read %s: %w", path, err)
			}
			if root, bound := rootsOf(real); root != bound {
				return nil, fmt.Errorf("%s is in a module's copy; name the policies that extend it", path)
			} else if !inRepository || root == top {
				files = append(files, namedFile{path, real, root})
			}
		}
	}
	return files, nil
}

// checkVars catches a misspelt name, with which the default's module would be locked instead.
func checkVars(s *survey, files []namedFile) error {
	for _, name := range slices.Sorted(maps.Keys(s.opts.Load.Vars)) {
		if !slices.ContainsFunc(files, func(f namedFile) bool {
			_, declared := s.files[f.real].declared[name]
			return declared || s.files[f.real].broken
		}) {
			return fmt.Errorf("--var names %q, which none of the files declares", name)
		}
	}
	return nil
}

// addRepository surveys every policy file that uses the lock in root. Unlike a search for
// policies it enters node_modules, since a file there can be named.
func (s *survey) addRepository(root string) {
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			s.stores.doubt(root, "", path)
		case d.IsDir() && path != root:
			if top, _ := modlock.Root(path); top != root || d.Name() == ".git" || path == filepath.Join(root, modlock.ModulesDir) {
				return fs.SkipDir
			}
		case d.Type().IsRegular() && strings.HasSuffix(path, lang.Extension):
			s.add(path, path)
		}
		return nil
	})
}

// describe returns a line for each module that is about to change, or is kept in doubt.
func (s *store) describe() (lines []string) {
	for _, entry := range s.known() {
		old, wasLocked := s.locked[entry.Directory]
		switch m := s.modules[entry.Directory]; {
		case !s.keeps(entry.Directory):
			lines = append(lines, fmt.Sprintf("removed %s", entry.Source))
		case !s.used[entry.Directory]:
			lines = append(lines, fmt.Sprintf("kept %s, which %s may use; to remove it, delete its line in %s and run sbxc get",
				entry.Source, shortPath(s.mayUse[entry.Directory]), modlock.LockName))
		case !wasLocked:
			lines = append(lines, fmt.Sprintf("added %s (commit %.12s)", entry.Source, entry.Commit))
		case old != entry:
			lines = append(lines, fmt.Sprintf("updated %s (commit %.12s, was %.12s)", entry.Source, entry.Commit, old.Commit))
		case m != nil && !m.installed:
			lines = append(lines, fmt.Sprintf("restored %s (commit %.12s)", entry.Source, entry.Commit))
		}
	}
	return lines
}
