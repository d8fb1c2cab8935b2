package lang

import (
	"embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/internal/base/varset"
	"github.com/sbxc/sbxc/policy"
)

const presetPrefix = "std/"

//go:embed std/*.sbx
var presetFiles embed.FS

// knownPaths returns the value of local.known_paths, for each preset that takes a list from the table.
var knownPaths = map[string]func() []string{"std/secrets": knownpaths.Denied, "std/repo": knownpaths.Protected}

// declareKnownPaths declares local.known_paths if the file is such a preset.
func (s *scope) declareKnownPaths() {
	list := knownPaths[s.doc.name]
	if list == nil || s.doc.path != "" {
		return
	}
	var entries []cty.Value
	for _, entry := range list() {
		entries = append(entries, cty.StringVal(entry))
	}
	sym := s.declare("local.known_paths", policy.Origin{})
	sym.value, sym.valid = cty.ListVal(entries), true
}

// presets maps each name to a function that parses the preset on first use. The
// blocks are shared between loads, and never changed.
var presets = sync.OnceValue(func() map[string]func() (*block, error) {
	all := map[string]func() (*block, error){}
	entries, _ := presetFiles.ReadDir("std")
	for _, entry := range entries {
		name := presetPrefix + strings.TrimSuffix(entry.Name(), Extension)
		all[name] = sync.OnceValues(func() (*block, error) { return parsePreset(name) })
	}
	return all
})

func parsePreset(name string) (*block, error) {
	text, err := presetFiles.ReadFile(name + Extension)
	if err != nil {
		return nil, err
	}
	l := newLoader(name, nil)
	doc := l.decode(name, "", text, varset.Set{})
	if err := l.err(); err != nil {
		return nil, err
	}
	return doc.pick("")
}

func isPreset(name string) bool { return presets()[name] != nil }

func findPreset(name string) (*block, error) {
	if !isPreset(name) {
		return nil, fmt.Errorf("there is no such preset%s", hcleval.Hint(strings.TrimSuffix(name, Extension), slices.Sorted(maps.Keys(presets()))))
	}
	return presets()[name]()
}
