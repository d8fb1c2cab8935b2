package policy

import (
	"path"
	"slices"
	"strings"
)

// programIndex finds the entries of programs without trying each one.
type programIndex struct {
	// names maps the bare names, and paths maps the other entries by their resolved path.
	names, paths map[string]*Program
	byBase       map[string][]Path
	executable   []Path
}

func indexPrograms(p *Policy, layout Layout) *programIndex {
	index := &programIndex{names: map[string]*Program{}, paths: map[string]*Program{}, byBase: map[string][]Path{}}
	for i, program := range slices.Backward(p.Programs) {
		if !strings.Contains(program.Name, "/") {
			index.names[program.Name] = &p.Programs[i]
			continue
		}
		index.paths[layout.Resolve(Path(program.Name))] = &p.Programs[i]
		index.byBase[path.Base(program.Name)] = append(index.byBase[path.Base(program.Name)], Path(program.Name))
	}
	for _, rule := range p.Paths {
		if rule.Kind == PathExecute {
			index.executable = append(index.executable, rule.Path)
		}
	}
	return index
}

// entryIndex finds the entries for variables and published ports without trying each one.
type entryIndex struct {
	// secrets is keyed by both variables of a secret: its placeholder's and its source's.
	secrets  map[string]*Secret
	set      map[string]*EnvValue
	patterns starIndex
	pass     []*EnvPattern
	listen   map[uint16]*ListenRule
}

func indexEntries(p *Policy) *entryIndex {
	index := &entryIndex{secrets: map[string]*Secret{}, set: map[string]*EnvValue{}, listen: map[uint16]*ListenRule{}}
	for i, secret := range slices.Backward(p.Secrets) {
		index.secrets[secret.Name], index.secrets[secret.Env] = &p.Secrets[i], &p.Secrets[i]
	}
	for i, set := range slices.Backward(p.Env.Set) {
		index.set[set.Name] = &p.Env.Set[i]
	}
	for i, pass := range p.Env.Pass {
		if _, added := index.patterns.add(pass.Pattern); added {
			index.pass = append(index.pass, &p.Env.Pass[i])
		}
	}
	for i, rule := range slices.Backward(p.Network.Listen) {
		index.listen[rule.Port] = &p.Network.Listen[i]
	}
	return index
}
