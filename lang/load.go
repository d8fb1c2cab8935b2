// Package lang turns the text of .sbx files into policies: HCL, variables,
// extends and the presets. It treats that text as hostile. Loading runs nothing,
// reads only policy and schema files, and is bounded in time and memory.
package lang

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Options changes how a file is loaded.
type Options struct {
	// Vars sets variables of the loaded file, as --var does: a string stands for
	// itself, and any other type is written in HCL.
	Vars map[string]string
	// IgnoreUndeclared lets Vars name variables that the file lacks, for a caller
	// that returns one set to several files.
	IgnoreUndeclared bool
	// Source is nil for the disk.
	Source Source
}

// File is a loaded policy file.
type File struct {
	// Path is the one given to [Load].
	Path     string
	Policies []*policy.Policy
	// Sources holds the text behind every position, presets too, by
	// [policy.Position.File]. It is UTF-8 with no byte order mark.
	Sources map[string][]byte
	// Files lists the absolute paths that were read.
	Files []string
}

// loader is the state of one [Load].
type loader struct {
	source Source
	file   *File
	// directory is the real path of the loaded file's directory.
	directory string
	// documents holds each file that was read, by its real path.
	documents map[string]*document
	lineages  map[*block]*lineage
	budget    budget
	// folded counts the entries of all the file's policies, inherited ones too.
	folded      int
	diagnostics Diagnostics
}

// Load reads a file and all that it extends. For faults in the text the error is
// [Diagnostics], and holds them all.
func Load(path string, opts Options) (*File, error) {
	l := &loader{
		source:    opts.Source,
		file:      &File{Path: path, Sources: map[string][]byte{}},
		documents: map[string]*document{},
		lineages:  map[*block]*lineage{},
	}
	if l.source == nil {
		l.source = disk{}
	}
	resolved, text, err := l.readFirst(path)
	if err != nil {
		return nil, err
	}
	doc := l.decode(filepath.Base(path), resolved, text, opts.Vars)
	l.documents[resolved] = doc
	if err := doc.checkVars(opts); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, b := range doc.blocks {
		if p := l.fold(b); p != nil {
			l.file.Policies = append(l.file.Policies, p)
		}
	}
	if len(l.diagnostics) > 0 {
		return nil, l.diagnostics.finish(l.file)
	}
	return l.file, nil
}

// Policy picks a policy by name. The name may be empty if the file holds one.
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
		return 0, fmt.Errorf("%s holds no policy", path)
	case name != "":
		return 0, fmt.Errorf("%s has no policy %q%s", path, name, hint(name, names))
	case len(names) > 1:
		return 0, fmt.Errorf("%s holds several policies (%s); name one, as in %s:%s", path, shortList(names), path, names[0])
	}
	return 0, nil
}

// SplitRef splits "file.sbx:NAME". Without a name it gives the whole as the path.
func SplitRef(ref string) (path, name string) {
	if i := strings.LastIndex(ref, Extension+":"); i >= 0 && !strings.Contains(ref[i:], "/") {
		return ref[:i+len(Extension)], ref[i+len(Extension)+1:]
	}
	return ref, ""
}
