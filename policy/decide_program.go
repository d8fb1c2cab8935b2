package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// hiddenProgram reports whether a path is absent from a bin directory because programs
// does not list it. If the policy grants the directory itself, nothing is hidden.
func (d *Decider) hiddenProgram(abs string, region *Region) bool {
	if d.policy.Programs == nil || !d.tree().IsBinFolder(region) || abs == region.Path {
		return false
	}
	return d.listed(abs) == nil
}

// withholds reports whether programs alone removes a right.
func (d *Decider) withholds(abs string, region *Region, right Rights) bool {
	if right == MayExecute && d.policy.Programs != nil && d.listed(abs) == nil && !d.isLoader(abs) {
		return true
	}
	return d.hiddenProgram(abs, region)
}

// loaderNames are the names of the dynamic loader. The kernel executes it for a
// dynamically linked program, and applies the same permission check.
var loaderNames = []string{"ld-*.so*", "ld.so"}

func (d *Decider) isLoader(abs string) bool {
	return len(d.policy.Programs) > 0 && slices.ContainsFunc(loaderNames, func(name string) bool { return wildcard.Match(name, path.Base(abs)) })
}

// IsBinFolder reports whether a region is one of the system's bin directories, and is
// granted only by the system base.
func (t *Tree) IsBinFolder(r *Region) bool {
	return r.Backing == BackedByHost && !slices.ContainsFunc(r.Grants, func(g *Grant) bool { return !g.System }) &&
		slices.ContainsFunc(r.Grants, func(g *Grant) bool { return slices.Contains(binDirs, g.Path) && t.layout.Resolve(g.Path) == r.Path })
}

// listed returns the entry of programs that may refer to a file. A bare name is looked up
// on PATH at launch, so it may refer to any file of that name.
func (d *Decider) listed(abs string) *Program {
	index := d.programs()
	return cmp.Or(index.names[path.Base(abs)], index.paths[abs])
}

func (p *Policy) programsOrigin() Origin {
	if len(p.Programs) == 0 {
		return p.Origin
	}
	return p.Programs[0].Origin
}

func (d *Decider) decideExec(a Access) Decision {
	if a.Path == "" {
		return d.decideProgramName(a.Name)
	}
	abs := d.tree().layout.Resolve(a.Path)
	if d.policy.Programs == nil {
		return d.decideFile(a.Path, MayExecute)
	}
	program := d.listed(abs)
	if program == nil && !d.isLoader(abs) {
		return d.unlisted(string(a.Path))
	}
	decision := d.decideFile(a.Path, MayExecute)
	if decision.Effect == Allow && program != nil {
		return allowedBy(fmt.Sprintf("programs %q", program.Name), program.Origin, LayerMounts, LayerLandlock)
	}
	return decision
}

func (d *Decider) unlisted(name string) Decision {
	decision := deniedBy(CausePrograms, "programs", d.policy.programsOrigin(), LayerMounts, LayerLandlock)
	decision.Reason = "programs does not list " + name
	return decision
}

// decideProgramName decides a name on PATH, which may resolve to any directory that is
// executable in the sandbox. The policy does not say where a program is installed, so
// if a guard denies the name in some directories only, the reason names the files.
func (d *Decider) decideProgramName(name string) Decision {
	index := d.programs()
	if d.policy.Programs != nil && index.names[name] == nil && index.byBase[name] == nil && !d.isLoader(name) {
		return d.unlisted(name)
	}
	listed, system, granted := index.byBase[name], d.systemFiles(name), index.grantedFiles(name)
	denied, conclusive := d.deniedSystemFile(system, granted)
	candidates := slices.Concat(listed, system, granted)
	if denied != "" {
		// The reason names the likeliest other file: one that the policy provides for,
		// or else the one in /usr/local/bin.
		candidates = slices.Concat(listed, granted, []Path{Path("/usr/local/bin/" + name)}, system)
	}
	decision, other := d.firstExecutable(candidates)
	switch {
	case conclusive, denied != "" && other == "" && listed == nil:
		decision = d.decideFile(denied, MayExecute)
		decision.Reason = fmt.Sprintf("%s forbids %s", decision.Rule, denied)
		if other != "" {
			decision.Reason += ", but not a file of that name in another executable directory, such as " + string(other)
		}
	case denied != "" && other != "":
		decision.Reason = fmt.Sprintf("%s grants %s, although %s forbids %s", decision.Rule, other, d.at(denied).guard.Rule(), denied)
	case decision.Cause == CausePrograms:
		return d.unlisted(name)
	}
	return decision
}

// systemFiles returns the path of a program in each bin directory, /usr/bin first.
func (d *Decider) systemFiles(name string) []Path {
	if d.policy.NoSystem {
		return nil
	}
	files := make([]Path, len(binDirs))
	for i, dir := range binDirs {
		files[i] = dir + "/" + Path(name)
	}
	return files
}

// grantedFiles returns the path that a program would have in each paths.execute entry.
func (x *programIndex) grantedFiles(name string) []Path {
	files := slices.Clone(x.executable)
	for i, grant := range files {
		if path.Base(string(grant)) != name {
			files[i] = Path(strings.TrimSuffix(string(grant), "/") + "/" + name)
		}
	}
	return files
}

// deniedSystemFile returns one of a program's system files that a guard denies, if any.
// The denial is conclusive if it is taken to mean the program itself.
//
// An entry that names the file is always conclusive, since its author knows where the
// program is. A glob also matches names that are installed elsewhere, so it counts only
// in /usr/bin, only if it does not match every name, and only if neither programs nor
// paths.execute provides for the name.
func (d *Decider) deniedSystemFile(system, granted []Path) (denied Path, conclusive bool) {
	for _, file := range system {
		c := d.at(file)
		// A denial adds nothing to a file that programs already excludes.
		if strength(c.guard) != denying || d.withholds(d.tree().layout.Resolve(file), c.region, MayExecute) {
			continue
		}
		if !c.covers && c.exact != nil && c.exact.guard != nil {
			return file, true
		}
		denied = cmp.Or(denied, file)
	}
	if denied == "" || denied != system[0] || d.policy.Programs != nil || strength(d.at("/usr/bin/"+anyName).guard) == denying {
		return denied, false
	}
	_, other := d.firstExecutable(granted)
	return denied, other == ""
}

// firstExecutable returns the first of the files that may be started, with its
// decision. If there is none, it returns the decision on the first file, and "".
func (d *Decider) firstExecutable(files []Path) (Decision, Path) {
	denial := ungranted("no directory is executable", LayerMounts, LayerLandlock)
	for i, file := range files {
		decision := d.decideExec(Access{Verb: Exec, Path: file})
		if decision.Effect == Allow {
			return decision, file
		} else if i == 0 {
			denial = decision
		}
	}
	return denial, ""
}

func (d *Decider) at(p Path) Cursor { return d.tree().At(d.tree().layout.Resolve(p)) }
