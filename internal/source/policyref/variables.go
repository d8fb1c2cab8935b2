package policyref

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/varset"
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
		for _, warning := range varset.Undeclared(options.Values, declared) {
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
	text, err := readVarFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return lang.Values{}, fmt.Errorf("cannot read the variable file %s: %w", path, err)
	}
	return lang.ParseValues(path, text)
}

func readVarFile(path string) ([]byte, error) {
	if path != "/dev/stdin" && filepath.Dir(path) != "/dev/fd" {
		// Opening a FIFO would block until it has a writer.
		if info, err := os.Stat(path); err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, errors.New("it is not a regular file")
		}
		// Errors quote the source line, so a link to a private key must not be read.
		if target, err := filepath.EvalSymlinks(path); err != nil {
			return nil, err
		} else if filepath.Base(target) != filepath.Base(path) && (filepath.Ext(path) == "" || filepath.Ext(target) != filepath.Ext(path)) {
			return nil, errors.New("it is a symbolic link to a file with another extension; name that file itself")
		}
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, lang.MaxFileSize+1))
}
