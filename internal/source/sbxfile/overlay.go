package sbxfile

import (
	"path/filepath"
)

// Overlay is a [lang.Source] in which some files have other text than on the disk, or exist only in memory.
// Its keys are the results of [RealPath].
type Overlay map[string][]byte

// RealPath makes a path absolute, and follows the links in the part of it that exists.
func RealPath(path string) string {
	abs, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	if resolved, err := filepath.EvalSymlinks(abs); err == nil {
		return resolved
	} else if parent := filepath.Dir(abs); parent != abs {
		return filepath.Join(RealPath(parent), filepath.Base(abs))
	}
	return abs
}

// EvalSymlinks implements [lang.Source].
func (o Overlay) EvalSymlinks(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved, nil
	}
	resolved = RealPath(path)
	for name := range o {
		if name == resolved || filepath.Dir(name) == resolved {
			return resolved, nil
		}
	}
	return "", err
}

// ReadFile implements [lang.Source].
func (o Overlay) ReadFile(path string) ([]byte, error) {
	if text, ok := o[path]; ok {
		return text, nil
	}
	return Disk{}.ReadFile(path)
}
