package policy

import (
	"slices"
	"strings"
)

// programSearch lists the bare program names that the new policy allows. A file of such a
// name can be in any executable directory, at any depth.
type programSearch struct {
	names []string
	// added are the names that the old policy does not list, and that have no witness yet.
	added []string
}

func (f *fileSearch) newProgramSearch() (p programSearch) {
	older, newer := f.before.policy.Programs, f.after.policy.Programs
	for _, program := range newer {
		if strings.Contains(program.Name, "/") {
			continue
		}
		p.names = append(p.names, program.Name)
		if older != nil && f.before.programs().names[program.Name] == nil {
			p.added = append(p.added, program.Name)
		}
	}
	slices.Sort(p.names)
	if len(newer) > 0 {
		p.names = append(p.names, loaderNames...)
		if older != nil && len(older) == 0 {
			p.added = append(p.added, loaderNames...)
		}
	}
	return p
}

// tryPrograms looks beneath a path for gains that apply only to listed program names.
func (f *fileSearch) tryPrograms(at pathPair) {
	if !at.new.region.Rights.Has(MayExecute) {
		return
	}
	f.programs.added = slices.DeleteFunc(f.programs.added, func(name string) bool { return f.tryName(at, name) })
	old := at.old.region
	if at.old.guard.blocks(MayExecute) || old.Backing != at.new.region.Backing || !old.Rights.Has(MayExecute) {
		f.tryAnyProgram(at)
	}
}

func (f *fileSearch) tryAnyProgram(at pathPair) {
	for _, name := range f.programs.names {
		if f.tryName(at, name) {
			return
		}
	}
}

// tryName compares a name in a directory, and then in deeper directories until the new
// policy allows executing it.
func (f *fileSearch) tryName(at pathPair, name string) bool {
	seen := map[string]bool{}
	for strength(at.new.guard) != denying && f.spend(1+len(at.old.states)+len(at.new.states)) {
		if file := at.child(name); !at.visits(name) && f.compareAt(&file) {
			return true
		}
		at = at.child(f.unusedName(at, anyName))
		key := f.globs.statesOf(at.new)
		if seen[key] {
			break
		}
		seen[key] = true
	}
	if strength(at.new.guard) == denying && !at.visits(name) {
		file := at.child(name)
		f.compareAt(&file)
	}
	return false
}
