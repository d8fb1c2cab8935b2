package module

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/modlock"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// survey finds the modules that policies use. It follows the parents that are written out, and
// loads a policy only if some are computed. For that it is a [lang.Source] and a
// [modlock.Resolver], which shows the modules as they will be.
type survey struct {
	ctx    context.Context
	opts   Options
	stores *stores
	// fetching is true for the policies that were named. The others only keep what they use.
	fetching bool

	// files is keyed by real path.
	files map[string]*file
	// loaded lists the policy files that the current load has read.
	loaded []string
	// undecided has the errors of the named files whose computed addresses are unknown.
	undecided map[string]error
	errs      []error
}

// file is a policy file, with the files that it is written to extend.
type file struct {
	*references
	parents []string
	// isParent means that another file extends it, and may give its variables their values.
	isParent bool
}

func newSurvey(ctx context.Context, opts Options, stores *stores, fetching bool) *survey {
	s := &survey{ctx: ctx, opts: opts, stores: stores, fetching: fetching, files: map[string]*file{}, undecided: map[string]error{}}
	s.opts.Load.Source, s.opts.Load.IgnoreUndeclared = s, true
	return s
}

func (s *survey) fail(err error) {
	if s.fetching && !slices.ContainsFunc(s.errs, func(other error) bool { return other.Error() == err.Error() }) {
		s.errs = append(s.errs, err)
	}
}

// add surveys a policy file and everything that it extends.
func (s *survey) add(path, real string) {
	reached := s.reach(real)
	if !slices.ContainsFunc(reached, func(each string) bool { return len(s.files[each].computed) > 0 }) {
		return
	}
	s.load(path, real, s.opts.Load)
	if len(s.opts.Environments) > 0 {
		// A run uses the defaults, if there are any. A variable that every environment sets needs none.
		delete(s.undecided, real)
	}
	for _, values := range s.opts.Environments {
		opts := s.opts.Load
		opts.Values = values.With(opts.Values)
		s.load(path, real, opts)
	}
}

// load finds the computed parents of a policy file, for one set of values.
func (s *survey) load(path, real string, opts lang.Options) {
	s.loaded = nil
	_, err := lang.Load(path, opts)
	loaded := s.loaded
	diagnostics, _ := errors.AsType[lang.Diagnostics](err)
	dir, _ := realPath(filepath.Dir(path))
	for _, each := range s.reach(append(loaded, real)...) {
		f := s.files[each]
		stopped := err != nil && (!slices.Contains(loaded, each) || diagnostics == nil || slices.ContainsFunc(diagnostics, func(d lang.Diagnostic) bool {
			inFile := filepath.Join(dir, d.File) == each || each == real && d.File == filepath.Base(path)
			return d.File == "" || inFile && f.stoppedBy(d.Position)
		}))
		if stopped && f.computesAddress() {
			s.undecided[real] = err
		}
		if stopped || f.variable {
			s.keepCandidates(each)
		}
		f.isParent = f.isParent || each != real
	}
}

// err returns what stops the named files from getting their modules.
func (s *survey) err() error {
	// A failed fetch is also the cause of the errors in loading.
	if len(s.errs) > 0 {
		return errors.Join(s.errs...)
	}
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(s.undecided)) {
		if !s.files[path].isParent {
			errs = append(errs, s.undecided[path])
		}
	}
	return errors.Join(errs...)
}

// reach returns some files together with all that they are written to extend.
func (s *survey) reach(paths ...string) (reached []string) {
	seen := map[string]bool{}
	for todo := slices.Clone(paths); len(todo) > 0; todo = todo[1:] {
		if path := todo[0]; !seen[path] {
			seen[path], reached = true, append(reached, path)
			todo = append(todo, s.open(path).parents...)
		}
	}
	return reached
}

func (s *survey) open(path string) *file {
	if f := s.files[path]; f != nil {
		return f
	}
	text, err := s.read(path)
	f := &file{references: findReferences(text)}
	s.files[path] = f
	if err != nil {
		s.fail(err)
		f.broken, f.computed = true, []string{""}
	}
	for _, ref := range f.written {
		parent, err := s.follow(path, ref)
		if err != nil {
			s.fail(err)
		} else if parent != "" {
			f.parents = append(f.parents, parent)
		}
	}
	return f
}

// follow returns the real path of the file that an extends entry names. A mistake in an entry
// that is no address is left for the other commands to report, and returns an empty path.
func (s *survey) follow(from string, entry hcleval.Entry) (string, error) {
	ref := entry.Text
	root, bound := rootsOf(from)
	if !strings.HasPrefix(ref, modlock.Prefix) {
		name, ok := namesFile(ref)
		if !ok {
			return "", nil
		}
		path, err := s.EvalSymlinks(filepath.Join(filepath.Dir(from), name))
		_, _, _, isVendored := modlock.Split(path)
		if err != nil || !policy.Within(path, bound) || !strings.HasSuffix(path, lang.Extension) || isVendored != (root != bound) {
			return "", nil
		}
		return path, nil
	}
	address, err := modlock.ParseAddress(ref)
	if m, _ := s.stores.moduleAt(from); err == nil && m != nil {
		err = m.CheckParent(address.Source)
	}
	if err != nil {
		return "", fmt.Errorf("%s:%d:%d: %w", shortPath(from), entry.Origin.Line, entry.Origin.Column, err)
	}
	locked, err := s.Resolve(root, address)
	if err != nil {
		// Resolve has recorded it, if it matters.
		return "", nil
	}
	return filepath.Join(root, modlock.ModulesDir, locked.Directory, address.File), nil
}

// Resolve implements [modlock.Resolver].
func (s *survey) Resolve(root string, address modlock.Address) (modlock.Entry, error) {
	st, err := s.stores.open(root)
	if err != nil {
		s.fail(err)
		return modlock.Entry{}, err
	}
	directory := address.DirectoryName()
	st.used[directory] = true
	var m *vendored
	if s.fetching && st.claim != nil {
		m, err = st.obtain(s.ctx, address.Source, s.opts.Update)
	} else if m = s.existing(st, directory); m == nil {
		err = fmt.Errorf("%s has no intact copy of %s; run sbxc get %[1]s", shortPath(root), address.Source)
	}
	if err == nil && !hasKey(m.files, address.File) {
		err = address.MissingFileError(address.File)
	}
	if err != nil {
		s.fail(err)
		return modlock.Entry{}, err
	}
	return m.Entry, nil
}

func hasKey(files map[string][]byte, name string) bool {
	_, ok := files[name]
	return ok
}

// existing returns a module without fetching it. A damaged one may have any other as a parent.
func (s *survey) existing(st *store, directory string) *vendored {
	m := st.existing(directory)
	if _, isLocked := st.locked[directory]; m == nil && isLocked {
		s.stores.doubt(st.root, "", st.path(directory, ""))
	}
	return m
}

// keepCandidates keeps every locked module that a file's computed parents could name.
func (s *survey) keepCandidates(path string) {
	root, _ := rootsOf(path)
	for _, start := range s.files[path].computed {
		s.stores.doubt(root, start, path)
	}
	// A computed path may lead to any neighbour, and those are not searched as the repository's own files are.
	if m, _ := s.stores.moduleAt(path); m != nil && len(s.files[path].computed) > 0 {
		s.stores.doubt(root, modlock.Prefix+m.URL+"//", path)
	}
}

// keepDoubtful keeps the modules of a store that are in doubt, and all that they could extend.
func (s *survey) keepDoubtful(st *store) {
	searched := map[string]bool{}
	for i := 0; i < len(s.stores.doubts); i++ {
		d := s.stores.doubts[i]
		for _, entry := range st.known() {
			if d.root != st.root || searched[entry.Directory] || !canStartAlike(d.start, modlock.Prefix+entry.URL+"/") {
				continue
			}
			searched[entry.Directory], st.mayUse[entry.Directory] = true, d.path
			m := s.existing(st, entry.Directory)
			if m == nil {
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(m.files)) {
				if strings.HasSuffix(name, lang.Extension) {
					for _, each := range s.reach(st.path(entry.Directory, name)) {
						s.keepCandidates(each)
					}
				}
			}
		}
	}
}

// EvalSymlinks implements [lang.Source].
func (s *survey) EvalSymlinks(path string) (string, error) {
	m, name := s.stores.moduleAt(path)
	if m == nil {
		return filepath.EvalSymlinks(path)
	} else if !hasKey(m.files, name) {
		return "", fs.ErrNotExist
	}
	return path, nil
}

// ReadFile implements [lang.Source].
func (s *survey) ReadFile(path string) ([]byte, error) {
	if strings.HasSuffix(path, lang.Extension) || s.files[path] != nil {
		s.loaded = append(s.loaded, path)
	}
	return s.read(path)
}

func (s *survey) read(path string) ([]byte, error) {
	m, name := s.stores.moduleAt(path)
	if m == nil {
		return readRegular(path)
	} else if !hasKey(m.files, name) {
		return nil, fs.ErrNotExist
	}
	return m.files[name], nil
}
