package policyref

import (
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// Variables is the flags --var and --var-file. Nil means that neither was given.
type Variables struct {
	Texts map[string]string
	Files []string
	// Warn receives each warning about a name that no policy declares. It may be nil.
	Warn func(message string)
}

// Given reports whether either flag was given.
func (v *Variables) Given() bool { return v != nil && len(v.Texts)+len(v.Files) > 0 }

// Options reads the files. A later file wins over an earlier one, and --var over all.
func (v *Variables) Options() (options lang.Options, err error) {
	if v == nil {
		return options, nil
	}
	options.Vars = v.Texts
	for _, path := range v.Files {
		values, err := ReadVarFile(path)
		if err != nil {
			return options, err
		}
		options.Values = options.Values.With(values)
	}
	return options, nil
}

// CheckNames compares the options' names with the variables of the loaded files. It warns of
// an undeclared name in a variable file, and returns those of --var in order.
func (v *Variables) CheckNames(options lang.Options, files ...*lang.File) (undeclared []string) {
	if !v.Given() {
		return nil
	}
	declared := Declared(files...)
	if v.Warn != nil {
		for _, warning := range varset.Undeclared(varset.Set(options.Values), declared) {
			v.Warn(warning)
		}
	}
	return slices.DeleteFunc(varset.Texts(v.Texts).Names(), func(name string) bool { return slices.Contains(declared, name) })
}

// Declared returns the names of the files' variables, in order. It skips a nil file.
func Declared(files ...*lang.File) []string {
	var names []string
	for _, file := range files {
		if file != nil {
			for _, variable := range file.Policies[0].Variables {
				names = append(names, variable.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ReadVarFile reads a variable file from the disk, or from a pipe such as a shell's <(...).
func ReadVarFile(path string) (lang.Values, error) {
	text, err := sbxfile.ReadSettings(path)
	if err != nil {
		return lang.Values{}, fmt.Errorf("cannot read the variable file %s: %w", path, err)
	}
	return lang.ParseValues(path, text)
}
