package policy

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

func (d *Decider) decideFile(p Path, right Rights) Decision {
	tree := d.tree()
	abs := tree.layout.Resolve(p)
	c := tree.At(abs)
	if d.hiddenProgram(abs, c.region) {
		return deniedBy(CausePrograms, "programs", d.policy.programsOrigin(), LayerMounts)
	}
	decision := c.decide(abs, right)
	decision.Private = c.region.Backing != BackedByHost && c.region.Backing != BackedByNothing
	return decision
}

func (c Cursor) decide(abs string, right Rights) Decision {
	region, granted := c.region, c.region.Rights.Has(right)
	if c.guard.stops(right) {
		decision := c.guard.decision()
		if granted {
			decision.Guarded, decision.Layers = true, append(decision.Layers, LayerWatcher)
		}
		return decision
	}
	if !granted {
		return region.lacks(right)
	}
	if c.stops(right) {
		return c.exact.pin.decision(abs)
	}
	grant := region.grantOf(right)
	return allowedBy(grant.Rule(), grant.Origin, LayerMounts, LayerLandlock)
}

func (g *Guard) decision() Decision {
	cause := CausePathDeny
	if g.Why != "" {
		cause = CauseImplicitGuard
	} else if g.Kind == PathProtect {
		cause = CausePathProtect
	}
	decision := deniedBy(cause, g.Rule(), g.Origin, LayerMounts)
	decision.DeniedBy = g.entry()
	return decision
}

// entry returns the guard's entry in the paths block. It is zero for an implicit guard.
func (g *Guard) entry() Entry {
	if g.Why != "" {
		return Entry{}
	}
	return Entry{List: "paths." + string(g.Kind), Value: string(g.Path)}
}

func (r *Region) lacks(right Rights) Decision {
	switch {
	case right == MayDelete && r.DeleteWithheldFor != nil:
		return ungranted(fmt.Sprintf("it shares a directory with %s, which may not be deleted", r.DeleteWithheldFor.Path), LayerLandlock)
	case right == MayDelete && r.Rights.Has(MayWrite):
		return ungranted("capabilities lacks file_delete", LayerLandlock)
	case right == MayRead:
		return ungranted("no path grant covers it", LayerMounts, LayerLandlock)
	case right == MayExecute && r.Private():
		return ungranted("scratch and state cannot be executed once programs is set", LayerMounts, LayerLandlock)
	case right == MayExecute:
		return ungranted("no paths.execute entry covers it", LayerMounts, LayerLandlock)
	}
	return ungranted("no paths.write entry covers it", LayerMounts, LayerLandlock)
}

func (p *pin) rule() string {
	switch {
	case p.guard != nil:
		return p.guard.Rule()
	case p.grant != nil:
		return p.grant.Rule()
	}
	return "the place of the workspace or the home folder"
}

func (p *pin) decision(abs string) Decision {
	rule := p.rule()
	decision := deniedBy(CausePinned, rule, Origin{}, LayerMounts, LayerWatcher)
	if p.guard != nil {
		decision.Origin, decision.DeniedBy = p.guard.Origin, p.guard.entry()
	} else if p.grant != nil {
		decision.Origin = p.grant.Origin
	}
	decision.Guarded, decision.Reason = true, fmt.Sprintf("moving %s would move %s aside", path.Base(abs), rule)
	return decision
}

// hiddenProgram reports whether a path is absent from a bin directory because
// programs does not list it. A grant of the policy's own shows the whole directory.
func (d *Decider) hiddenProgram(abs string, region *Region) bool {
	if d.policy.Programs == nil || !d.tree().IsBinFolder(region) || abs == region.Path {
		return false
	}
	return d.listed(abs) == nil
}

// withholds reports whether programs alone takes a right away.
func (d *Decider) withholds(abs string, region *Region, right Rights) bool {
	if right == MayExecute && d.policy.Programs != nil && d.listed(abs) == nil && !d.isLoader(abs) {
		return true
	}
	return d.hiddenProgram(abs, region)
}

// loaderNames are the names of the dynamic loader, which the kernel starts on a
// program's behalf, with the same check.
var loaderNames = []string{"ld-*.so*", "ld.so"}

func (d *Decider) isLoader(abs string) bool {
	return len(d.policy.Programs) > 0 && slices.ContainsFunc(loaderNames, func(name string) bool { return wildcard.Match(name, path.Base(abs)) })
}

// IsBinFolder reports whether a region is one of the system's bin directories, which
// only the system base grants.
func (t *Tree) IsBinFolder(r *Region) bool {
	return r.Backing == BackedByHost && !slices.ContainsFunc(r.Grants, func(g *Grant) bool { return !g.System }) &&
		slices.ContainsFunc(r.Grants, func(g *Grant) bool { return slices.Contains(binDirs, g.Path) && t.layout.Resolve(g.Path) == r.Path })
}

// listed finds the entry of programs that may stand for a file. A bare name is
// looked up on the PATH of the launch, so it may stand for any file of that name.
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

// decideProgramName answers for a name on PATH, which may lead to any directory that
// is executable inside. A denial of the name in a bin directory is taken to mean the
// system's program of that name.
func (d *Decider) decideProgramName(name string) Decision {
	if index := d.programs(); d.policy.Programs != nil && index.names[name] == nil && index.byBase[name] == nil && !d.isLoader(name) {
		return d.unlisted(name)
	}
	var directories []Path
	if !d.policy.NoSystem {
		directories = binDirs
	}
	for _, directory := range directories {
		file := directory + "/" + Path(name)
		if c := d.tree().At(d.tree().layout.Resolve(file)); c.guard != nil && c.guard.Kind == PathDeny && !c.covers && c.exact != nil && c.exact.guard != nil {
			return d.decideFile(file, MayExecute)
		}
	}
	candidates := slices.Clone(d.programs().byBase[name])
	for _, directory := range directories {
		candidates = append(candidates, directory+"/"+Path(name))
	}
	for _, rule := range d.programs().executable {
		if path.Base(string(rule)) == name {
			candidates = append(candidates, rule)
		} else {
			candidates = append(candidates, Path(strings.TrimSuffix(string(rule), "/")+"/"+name))
		}
	}
	refusal := ungranted("no directory is executable", LayerMounts, LayerLandlock)
	for i, candidate := range candidates {
		decision := d.decideExec(Access{Verb: Exec, Path: candidate})
		if decision.Effect == Allow {
			return decision
		} else if i == 0 {
			refusal = decision
		}
	}
	if refusal.Cause == CausePrograms {
		return d.unlisted(name)
	}
	return refusal
}

// decideSocket answers for a Unix socket. One that the sandbox itself listens on
// can always be reached, so the question is about the host's.
func (d *Decider) decideSocket(p Path) Decision {
	abs := d.tree().layout.Resolve(p)
	c := d.tree().At(abs)
	if c.guard != nil && c.guard.Kind == PathDeny {
		return c.decide(abs, MayRead)
	}
	if grant := c.region.grantOf(MayConnect); grant != nil && d.tree().layout.Resolve(grant.Path) == abs {
		return allowedBy(grant.Rule(), grant.Origin, LayerMounts, LayerLandlock)
	}
	decision := ungranted("network.sockets does not name it", LayerMounts, LayerLandlock)
	// Before Landlock ABI 9 a socket inside a grant can only be masked.
	if c.region.Backing == BackedByHost {
		decision.Guarded, decision.Layers = true, []Layer{LayerLandlock, LayerWatcher}
	}
	return decision
}
