package sbxfile

import (
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/parallel"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// Failure is a file that did not load.
type Failure struct {
	Path string
	Err  error
	// Template means that the file only lacks a value for a variable, and that the other files extend its policies.
	Template bool
}

// LoadAll loads files on every core, and returns them and the failures in the order given. For file.sbx:NAME
// the file contains only that policy.
func LoadAll(refs []string, opts lang.Options) (files []*lang.File, failures []Failure) {
	files, errs := make([]*lang.File, len(refs)), make([]error, len(refs))
	parallel.For(len(refs), func(i int) { files[i], errs[i] = load(refs[i], opts) })
	files = slices.DeleteFunc(files, func(f *lang.File) bool { return f == nil })
	var extended map[declaration]bool
	for i, err := range errs {
		if err == nil {
			continue
		} else if extended == nil {
			extended = parentsOf(files)
		}
		path, _ := lang.SplitRef(refs[i])
		failures = append(failures, Failure{path, err, isTemplate(path, opts, extended)})
	}
	return files, failures
}

func load(ref string, opts lang.Options) (*lang.File, error) {
	path, name := lang.SplitRef(ref)
	file, err := lang.Load(path, opts)
	if err != nil || name == "" {
		return file, err
	}
	p, err := file.Policy(name)
	if err != nil {
		return nil, err
	}
	file.Policies = []*policy.Policy{p}
	return file, nil
}

// declaration identifies a policy block by the real path of its file.
type declaration struct{ path, name string }

func parentsOf(files []*lang.File) map[declaration]bool {
	parents := map[declaration]bool{}
	for _, file := range files {
		dir, _ := realPath(filepath.Dir(file.Path))
		for _, p := range file.Policies {
			for _, parent := range p.Parents {
				parents[declaration{filepath.Join(dir, parent.Declared.File), parent.Name}] = true
			}
		}
	}
	return parents
}

func isTemplate(path string, opts lang.Options, extended map[declaration]bool) bool {
	outline := ReadOutline(path)
	resolved, err := realPath(path)
	return outline != nil && err == nil && outline.LacksValue(opts) && len(outline.Policies) > 0 && !outline.Generates &&
		!slices.ContainsFunc(outline.Policies, func(b Block) bool { return !extended[declaration{resolved, b.Name}] })
}

// ReadOutline returns nil if the file cannot be read, or does not parse.
func ReadOutline(path string) *Outline {
	text, err := Disk{}.ReadFile(path)
	if err != nil {
		return nil
	}
	return OutlineOf(text)
}

// LacksValue reports whether the options leave a variable without a value.
func (o *Outline) LacksValue(opts lang.Options) bool {
	given := varset.Set(opts.Values).With(varset.Texts(opts.Vars)).Names()
	return slices.ContainsFunc(o.Required, func(name string) bool { return !slices.Contains(given, name) })
}
