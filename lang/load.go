// Package lang loads policies from .sbx files. It handles HCL, variables, extends and the
// presets, and treats the text as hostile: loading runs nothing, reads only policy and
// schema files, and is limited in time and memory.
package lang

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/policy"
)

// Options changes how a file is loaded.
type Options struct {
	// Vars sets variables of the loaded file. A string is given as it is, and a list or an
	// object is written in HCL.
	Vars map[string]string
	// Values sets variables too, and Vars wins over it. It may name variables that the file
	// does not declare.
	Values Values
	// IgnoreUndeclared lets Vars name variables that the file does not declare, for a caller
	// that passes the same Vars to several files.
	IgnoreUndeclared bool
	// Source supplies the files. If it is nil, they are read from disk.
	Source Source
}

// File is a loaded policy file.
type File struct {
	// Path is the one given to [Load].
	Path     string
	Policies []*policy.Policy
	// Sources maps each [policy.Position.File], including those of presets, to its text. The
	// text is UTF-8 with no byte order mark.
	Sources map[string][]byte
	// Files lists the absolute paths that were read. With a parent from another repository it also
	// lists each place where a lock file would count, although most do not exist.
	Files []string
}

// loader is the state of one [Load].
type loader struct {
	*hcleval.Evaluator
	source Source
	file   *File
	// dir is the real path of the loaded file's directory.
	dir string
	// documents maps the real path of each file that was read to its document.
	documents    map[string]*document
	inheritances map[*block]*inheritance
	budget       budget
	// takesVars is false if the caller has no variables to give, as for a boundary.
	takesVars bool
	// modules is keyed by the directory of each copy.
	modules map[string]*module
}

func newLoader(path string, source Source) *loader {
	if source == nil {
		source = disk{}
	}
	ev := hcleval.New()
	return &loader{
		Evaluator:    ev,
		source:       source,
		file:         &File{Path: path, Sources: ev.Sources},
		documents:    map[string]*document{},
		inheritances: map[*block]*inheritance{},
	}
}

// Load reads a file and everything that it extends. If the text is invalid, the error is a
// [Diagnostics] that lists every problem.
func Load(path string, opts Options) (*File, error) {
	l := newLoader(path, opts.Source)
	l.takesVars = opts.Vars != nil
	resolved, text, err := l.readFirst(path)
	if err != nil {
		return nil, err
	}
	doc := l.decode(filepath.Base(path), resolved, text, varset.Set(opts.Values).With(varset.Texts(opts.Vars)))
	l.documents[resolved] = doc
	if err := doc.checkVars(opts); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, b := range doc.blocks {
		if p := l.merge(b); p != nil {
			l.file.Policies = append(l.file.Policies, p)
		}
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	return l.file, nil
}

// Policy returns a policy by name. The name may be empty if the file has only one.
func (f *File) Policy(name string) (*policy.Policy, error) {
	names := make([]string, len(f.Policies))
	for i, p := range f.Policies {
		names[i] = p.Name
	}
	i, err := choose(f.Path, names, name)
	if err != nil {
		return nil, err
	}
	return f.Policies[i], nil
}

func choose(path string, names []string, name string) (int, error) {
	switch i := slices.Index(names, name); {
	case i >= 0:
		return i, nil
	case len(names) == 0:
		return 0, fmt.Errorf("%s contains no policy", path)
	case name != "":
		return 0, fmt.Errorf("%s has no policy %q%s", path, name, hcleval.Hint(name, names))
	case len(names) > 1:
		return 0, fmt.Errorf("%s contains several policies (%s); name one, as in %s:%s", path, hcleval.ShortList(names), path, names[0])
	}
	return 0, nil
}

// SplitRef splits "file.sbx:NAME". If ref has no name, all of it is the path.
func SplitRef(ref string) (path, name string) {
	if i := strings.LastIndex(ref, Extension+":"); i >= 0 && !strings.Contains(ref[i:], "/") {
		return ref[:i+len(Extension)], ref[i+len(Extension)+1:]
	}
	return ref, ""
}
