package policy

import (
	"fmt"
	"slices"
	"strings"
)

// relocatedSuffix ends the text of a gain that appears only on the second layout.
//
// Stored waivers match [Change.Text] byte for byte, so no wording that is part of it may
// change. That is why this text says "folder".
const relocatedSuffix = ", if the workspace or the home folder lies elsewhere"

// causeKind is the reason that a file access is gained.
type causeKind uint8

const (
	byGrant causeKind = iota
	byRemovedGuard
	byExcept
	byRemovedApproval
	byRemovedGit
	byRemovedPin
	byDeleteCapability
	bySystemBase
	byProgram
	byAnyProgram
	byLoader
)

// fileCause is the same on both layouts, so that a gain is reported once.
type fileCause struct {
	kind causeKind
	// rule is the path of the grant, the entry that was removed or added, or the program that
	// was listed.
	rule string
	// top is where the gain of a grant begins.
	top Path
	// right distinguishes a write grant from an execute grant of the same path.
	right Rights
}

type gainTop struct {
	grant *Grant
	path  Path
}

// fileGain collects the accesses that one cause allows.
type fileGain struct {
	fileCause
	rights Rights
	// The remaining fields describe the best witness so far.
	was, now exposure
	verb     int
	abs      string
	origin   Origin
	search   *fileSearch
}

// noVerb is the verb of a gain that no single access shows. It ranks after the indexes of fileRights.
const noVerb = len(fileRights)

type fileGains struct {
	byCause map[fileCause]*fileGain
	order   []*fileGain
}

// attribute records a gained right under each of its causes.
func (f *fileSearch) attribute(at *pathPair, verb int, was, now exposure) {
	right := fileRights[verb]
	old, grant := at.old, at.new.region.grantOf(right)
	gain := fileGain{rights: right, was: was, now: now, verb: verb, abs: at.abs, origin: grant.Origin, search: f}
	add := func(kind causeKind, rule string) {
		gain.fileCause = fileCause{kind: kind, rule: rule}
		f.found.add(gain)
	}
	sameBacking := old.region.Backing == at.new.region.Backing
	granted := old.region.Rights.Has(right) && (sameBacking || old.region.Backing == BackedByHost || now == openScratch)
	withheld := f.before.withholds(at.abs, old.region, right)
	unlimited := f.before.policy.Programs != nil && f.after.policy.Programs == nil
	switch {
	case now != guardedOff && old.guard.blocks(right):
		lifters := f.liftersOf(at, old.guard)
		if lifters == nil {
			add(byRemovedGuard, old.guard.Rule())
		}
		for _, except := range lifters {
			gain.origin = except.Origin
			add(byExcept, except.Rule())
		}
	case now >= askedHost && old.blockedBy(right) != nil && at.new.git.entry == nil:
		add(byRemovedGit, string(old.git.entry.Path))
	case now != guardedOff && old.blockedBy(right) != nil:
		add(byRemovedGuard, old.git.entry.Rule())
	case was == askedHost:
		add(byRemovedApproval, old.approval.Rule())
	case now != guardedOff && granted && old.blocks(right):
		add(byRemovedPin, old.exact.pin.rule())
	case granted && withheld && (right == MayExecute || f.after.policy.Programs == nil || f.after.Tree().IsBinFolder(at.new.region)):
	case grant.System && f.before.policy.NoSystem:
		add(bySystemBase, "")
	case right == MayDelete && sameBacking && old.region.Rights.Has(MayWrite) && !f.before.policy.Has(FileDelete) && f.after.policy.Has(FileDelete):
		add(byDeleteCapability, "")
	case right == MayExecute && unlimited && at.new.region.Private() && (old.region.Private() || old.region.Rights.Has(MayWrite)):
		withheld = true
	default:
		if at.tops[verb].grant != grant {
			at.tops[verb] = gainTop{grant, f.topOf(at, grant)}
		}
		gain.fileCause = fileCause{byGrant, string(grant.Path), at.tops[verb].path, grant.Rights & (MayWrite | MayExecute)}
		f.found.add(gain)
		withheld = withheld && right == MayExecute
	}
	if !withheld {
		return
	}
	switch program := f.after.listed(at.abs); {
	case unlimited:
		add(byAnyProgram, "")
	case program != nil:
		gain.origin = program.Origin
		add(byProgram, program.Name)
	case right == MayExecute:
		add(byLoader, "")
	}
}

// topOf returns the path where a grant's gain begins: the grant itself, or a region of the
// old policy inside it.
func (f *fileSearch) topOf(at *pathPair, grant *Grant) Path {
	layout := f.after.Tree().layout
	if Within(layout.Resolve(grant.Path), at.old.region.Path) {
		return grant.Path
	}
	return layout.Abbreviate(at.old.region.Path)
}

func (g *fileGains) add(gain fileGain) {
	known := g.byCause[gain.fileCause]
	if known == nil {
		known = new(gain)
		g.byCause[gain.fileCause], g.order = known, append(g.order, known)
		return
	}
	// An allowed access takes precedence over one that is only guarded.
	if gain.now == guardedOff && known.now != guardedOff {
		return
	}
	if known.now != guardedOff || gain.now == guardedOff {
		gain.rights |= known.rights
	}
	if gain.better(known) {
		*known = gain
	}
	known.rights = gain.rights
}

// better reports whether g is the more serious witness. On a tie the earlier one is kept.
func (g *fileGain) better(than *fileGain) bool {
	if g.now != than.now && g.verb != noVerb && than.verb != noVerb {
		return g.now > than.now
	}
	return g.verb < than.verb
}

func (g *fileGains) report(s *search) {
	program := slices.ContainsFunc(g.order, func(gain *fileGain) bool { return gain.kind == byProgram })
	for _, gain := range g.order {
		// Listing any program also allows the dynamic loader, so that is not a separate gain.
		if gain.kind != byLoader || !program {
			gain.report(s)
		}
	}
}

func (g *fileGain) report(s *search) {
	f := g.search
	layout := f.after.Tree().layout
	a := Access{Verb: [...]Verb{Write, Exec, Read, Delete, noVerb: ""}[g.verb], Path: layout.Abbreviate(g.abs)}
	change := Change{Area: AreaFiles, Text: g.text(), Layout: layout, Origin: g.origin}
	if g.kind >= byProgram {
		change.Area = AreaPrograms
	}
	if f.relocated {
		change.Text += relocatedSuffix
	}
	for _, name := range g.bareNames() {
		if change.Access = (&Access{Verb: Exec, Name: name}); gains(f.before, f.after, *change.Access) {
			s.record(change)
			return
		}
	}
	change.Access = nil
	switch {
	case g.verb == noVerb:
		change.Witness = "git " + string(a.Path)
	case g.now == guardedOff && f.after.Decide(a).overridesGrant():
		change.Witness = "guarded " + a.String()
	case g.now == openState && g.was == openScratch:
		change.Witness = "keep " + string(a.Path)
	case gains(f.before, f.after, a):
		change.Access = &a
	default:
		s.undecided = append(s.undecided, fmt.Sprintf("%q seems gained, but Decide does not confirm it; this is a bug in sbxc", a))
		return
	}
	s.record(change)
}

// bareNames lists program names that would make a simpler witness than a path.
func (g *fileGain) bareNames() []string {
	switch {
	case g.kind == byAnyProgram:
		return []string{"sh", "curl", anyName}
	case g.kind == byProgram && !strings.Contains(g.rule, "/"):
		return []string{g.rule}
	}
	return nil
}

func (g *fileGain) text() string {
	var verbs []string
	for bit, name := range rightNames {
		if g.rights&(1<<bit) != 0 {
			verbs = append(verbs, name)
		}
	}
	text := joinWithAnd(verbs) + " "
	switch g.kind {
	case byGrant:
		text += string(g.top)
		if string(g.top) != g.rule {
			text += " through " + g.rule
		}
	case byRemovedGuard:
		text += "what " + g.rule + " covers"
	case byExcept:
		text += "what is guarded in " + g.rule
	case byRemovedApproval:
		text += "what " + g.rule + " covers without approval"
	case byRemovedGit:
		text = "change what the host's git runs in " + g.rule
	case byRemovedPin:
		// Stored waivers match this text, so it keeps the word "folders".
		text = "move the folders that lead to " + g.rule
	case byDeleteCapability:
		text = "delete and rename where it can write"
	case bySystemBase:
		return "use the system's programs, libraries and scratch"
	case byProgram:
		text = "run " + g.rule
	case byAnyProgram:
		text = "run any program"
	case byLoader:
		text = "run the dynamic loader"
	}
	switch {
	case g.now == guardedOff:
		// Stored waivers match this text, so it also names a change, which cannot be raced.
		return "race a guard to " + text
	case g.kind >= byProgram:
	case g.now == askedHost:
		text += " with approval"
	case g.now == openScratch:
		text += " as private scratch"
	case g.now == openState:
		text += " as state that is kept between runs"
	}
	return text
}

// joinWithAnd formats a list as "a, b and c".
func joinWithAnd(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}
