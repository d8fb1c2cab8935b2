package rules

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The checks in this file take a file's type as the S_IFMT bits of its mode. Each returns nil if the
// change is allowed.

func (p Position) refuse(verb policy.Verb, format string, args ...any) *protocol.Refused {
	return &protocol.Refused{Verb: verb, Path: p.Path, Reason: fmt.Sprintf(format, args...)}
}

// refuseFor refuses a change that Decide would allow, because of the guard on another path, or beneath
// it. The format has one verb, for that guard.
func (p Position) refuseFor(other Position, verb policy.Verb, format string) *protocol.Refused {
	cause, found := other.guardedName()
	if found {
		refused := p.refuse(verb, format, cause.Guard().Rule())
		refused.Instead = cause.Path
		return refused
	} else if cause, found = other.guardedBeneath(); !found {
		return p.refuse(verb, format, "a path that the policy names")
	}
	guard := cause.Guard()
	refused := p.refuse(verb, format, guard.Rule())
	if refused.Instead = cause.Path; guard.Why == "" && guard.Path.IsGlob() {
		// An except entry for the one path would leave the others that the glob matches.
		refused.Fix = fmt.Sprintf("remove %q from paths.%s (%s)", guard.Path, guard.Kind, guard.Origin.Position)
		if guard.Origin.FromPreset() {
			refused.Fix = fmt.Sprintf("remove %q from extends (%s)", guard.Origin.File, guard.Origin.Via)
		}
	}
	return refused
}

// refuseOnTheWay refuses a change to a path that a guarded link is resolved through.
func (p Position) refuseOnTheWay(link string, verb policy.Verb) *protocol.Refused {
	name := strings.ReplaceAll(string(p.rules.Tree.Layout().Abbreviate(link)), "%", "%%")
	return p.refuseFor(p.rules.At(link), verb, "the link "+name+" leads through it, and %s guards that link")
}

func (p Position) checkGuard(verb policy.Verb, fileType uint32) *protocol.Refused {
	if guard := p.Guard(); guard != nil {
		refused := p.refuse(verb, "%s forbids it", guard.Rule())
		if name, found := p.guardedName(); found && name.Path != p.Path {
			refused.Instead = name.Path
		}
		return refused
	}
	if p.ProtectedBy(fileType == unix.S_IFDIR) != nil {
		return p.refuseFor(p, verb, "only a directory may be here, because of %s")
	}
	return nil
}

// CheckModify checks a change to the content or the metadata of an existing file.
func (p Position) CheckModify(fileType uint32) *protocol.Refused {
	if refused := p.checkGuard(policy.Write, fileType); refused != nil || fileType != unix.S_IFLNK || p.fixedBy() == "" {
		return refused
	}
	return p.refuseOnTheWay(p.fixedBy(), policy.Write)
}

// CheckCreate checks that a file of some type may appear at the path.
func (p Position) CheckCreate(fileType uint32) *protocol.Refused {
	if refused := p.checkGuard(policy.Write, fileType); refused != nil || fileType != unix.S_IFLNK {
		return refused
	}
	if link := p.fixedBy(); link != "" {
		return p.refuseOnTheWay(link, policy.Write)
	}
	if p.LeadsToGuard() || p.Pinned() {
		return p.refuseFor(p, policy.Write, "a link here would redirect %s")
	}
	return nil
}

// CheckRemove checks that the path may be deleted, renamed or replaced. parent is the region of its directory.
func (p Position) CheckRemove(fileType uint32, parent *policy.Region) *protocol.Refused {
	if refused := p.checkGuard(policy.Delete, fileType); refused != nil {
		return refused
	}
	switch link := p.fixedBy(); {
	case !parent.Rights.Has(policy.MayDelete) && parent.DeleteWithheldFor != nil:
		return p.refuse(policy.Delete, "it shares a directory with %s, which may not be deleted", parent.DeleteWithheldFor.Path)
	case !parent.Rights.Has(policy.MayDelete):
		return p.refuse(policy.Delete, "capabilities lacks file_delete")
	case link != "":
		return p.refuseOnTheWay(link, policy.Delete)
	case p.Pinned():
		// Decide knows of pins, so the fix is found from the path itself.
		return p.refuse(policy.Delete, "%s", p.refuseFor(p, policy.Delete, "moving it would move %s").Reason)
	}
	return nil
}

// CheckCarry checks an entry that would move to another path because a directory above it is renamed.
// A guarded entry may not move even to another guarded name, or two .env files could be swapped.
func (p Position) CheckCarry(to Position, fileType uint32) *protocol.Refused {
	if refused := p.checkGuard(policy.Delete, fileType); refused != nil {
		return refused
	}
	return to.CheckCreate(fileType)
}
