package rules

import (
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The checks in this file take a file's type as the S_IFMT bits of its mode. Each returns nil if the
// change is allowed.

func (p Position) refuse(verb policy.Verb, format string, args ...any) *protocol.Refused {
	return &protocol.Refused{Verb: verb, Path: p.Path, Reason: fmt.Sprintf(format, args...)}
}

func (p Position) checkGuard(verb policy.Verb, fileType uint32) *protocol.Refused {
	if guard := p.Guard(); guard != nil {
		return p.refuse(verb, "%s forbids it", guard.Rule())
	}
	if guard := p.ProtectedBy(fileType == unix.S_IFDIR); guard != nil {
		return p.refuse(verb, "only a directory may be here, because of %s", guard.Rule())
	}
	return nil
}

// CheckModify checks a change to the content or the metadata of an existing file.
func (p Position) CheckModify(fileType uint32) *protocol.Refused {
	if refused := p.checkGuard(policy.Write, fileType); refused != nil || fileType != unix.S_IFLNK || p.fixedBy() == "" {
		return refused
	}
	return p.refuse(policy.Write, "the guarded link %s leads through it", p.rules.Tree.Layout().Abbreviate(p.fixedBy()))
}

// CheckCreate checks that a file of some type may appear at the path.
func (p Position) CheckCreate(fileType uint32) *protocol.Refused {
	if refused := p.checkGuard(policy.Write, fileType); refused != nil || fileType != unix.S_IFLNK {
		return refused
	}
	if link := p.fixedBy(); link != "" {
		return p.refuse(policy.Write, "a link here would redirect the guarded link %s", p.rules.Tree.Layout().Abbreviate(link))
	}
	if p.LeadsToGuard() || p.Pinned() {
		return p.refuse(policy.Write, "a link here would redirect a path that the policy names")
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
		return p.refuse(policy.Delete, "the guarded link %s leads through it", p.rules.Tree.Layout().Abbreviate(link))
	case p.Pinned():
		return p.refuse(policy.Delete, "moving %s would move a path that the policy names", path.Base(p.Path))
	}
	return nil
}

// CheckCarry checks an entry that would move to another path because a directory above it is renamed.
// A denied entry may move if it stays denied. A protected one may not move at all.
func (p Position) CheckCarry(to Position, fileType uint32) *protocol.Refused {
	if p.Denied() && to.Denied() && !p.hidden && !to.hidden && fileType != unix.S_IFLNK {
		return nil
	}
	if refused := p.checkGuard(policy.Delete, fileType); refused != nil {
		return refused
	}
	return to.CheckCreate(fileType)
}
