package sbxfile

import (
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/lang"
)

// IsTemplate reports whether a file cannot load alone because a variable has no value, while
// each of its policies is a parent of one that did load. It is then checked through those.
func IsTemplate(path string, opts lang.Options, loaded []*lang.File) bool {
	resolved, err := realPath(path)
	if err != nil {
		return false
	}
	extended, text := extendedIn(resolved, loaded)
	body := hcleval.New().Parse("", text)
	if body == nil {
		return false
	}
	given := opts.Values.With(varset.Texts(opts.Vars))
	needsValue := func(block *hclsyntax.Block) bool {
		if block.Type != "variable" || block.Body.Attributes["default"] != nil {
			return false
		}
		_, isGiven := varset.Get(given, block.Labels[0])
		return !isGiven
	}
	unchecked := func(block *hclsyntax.Block) bool {
		return block.Type == "dynamic" || block.Type == "policy" && !extended[block.Labels[0]]
	}
	// The text has loaded as a parent, so its blocks have their labels.
	return slices.ContainsFunc(body.Blocks, needsValue) && !slices.ContainsFunc(body.Blocks, unchecked)
}

// extendedIn returns the names of a file's policies that the loaded ones extend. If there are
// any, it also returns the file's text.
func extendedIn(resolved string, loaded []*lang.File) (names map[string]bool, text []byte) {
	names = map[string]bool{}
	for _, file := range loaded {
		if file == nil || !slices.Contains(file.Files, resolved) {
			continue
		}
		dir, err := realPath(filepath.Dir(file.Path))
		if err != nil {
			continue
		}
		for _, p := range file.Policies {
			for _, parent := range p.Parents {
				if filepath.Join(dir, parent.Declared.File) == resolved {
					names[parent.Name], text = true, file.Sources[parent.Declared.File]
				}
			}
		}
	}
	return names, text
}
