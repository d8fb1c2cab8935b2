package learn

import (
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// maxWrittenParts is the most top-level entries of the workspace that get their own write grants.
const maxWrittenParts = 4

// grantable reports whether a grant can name a path.
func grantable(p policy.Path) bool { return !p.IsGlob() && utf8.ValidString(string(p)) }

// existed reports whether a file exists and was created before the run. If the file
// system records no creation time, the file counts as new.
func (s *Session) existed(abs string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, abs, 0, unix.STATX_BTIME, &stat) == nil && stat.Mask&unix.STATX_BTIME != 0 &&
		time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).Before(s.started)
}

func inWorkspace(needs []need) []need {
	return slices.DeleteFunc(needs, func(n need) bool { return !n.Path.InWorkspace() })
}

// grantWorkspace grants reading and executing for the whole workspace, since a project's
// files change, and writing only for the parts of it that were written.
func (p *proposer) grantWorkspace() {
	// An access through a link is granted at the link's target. In the workspace it only needs to read the link.
	for i, n := range p.needs {
		if n.Path.InWorkspace() && n.Verb != policy.Read && p.throughLink(n) {
			p.needs[i].Verb = policy.Read
		}
	}
	if writes := inWorkspace(p.unmet(policy.Write, policy.Delete)); len(writes) > 0 {
		p.leaveOut(writes, p.try(func(d *draft) {
			for _, part := range p.writtenParts(writes) {
				if d.grant(policy.PathWrite, part); (part == "./" || strings.HasPrefix(string(part), "./.")) && !p.baseExtends(repoPreset) {
					d.extend(repoPreset)
				}
			}
			if slices.ContainsFunc(writes, deletes) {
				d.capabilities = with(d.capabilities, policy.FileDelete)
			}
		}))
	}
	for _, grant := range []struct {
		verb policy.Verb
		kind policy.PathKind
	}{{policy.Exec, policy.PathExecute}, {policy.Read, policy.PathRead}} {
		if needs := inWorkspace(p.unmet(grant.verb)); len(needs) > 0 {
			p.leaveOut(needs, p.try(func(d *draft) { d.grant(grant.kind, "./") }))
		}
	}
}

func deletes(n need) bool { return n.Verb == policy.Delete }

func (p *proposer) baseExtends(preset string) bool {
	return p.Base != nil && slices.ContainsFunc(p.Base.Paths, func(rule policy.PathRule) bool { return rule.Origin.File == preset })
}

// throughLink reports whether the path of a need passes through a symbolic link in the workspace.
func (p *proposer) throughLink(n need) bool {
	abs := p.Layout.Expand(n.Path)
	if deletes(n) || n.Verb == policy.Write && !p.existed(abs) {
		abs = abs[:strings.LastIndexByte(abs, '/')]
	}
	for ; len(abs) > len(p.Layout.Workspace); abs = abs[:strings.LastIndexByte(abs, '/')] {
		if info, err := os.Lstat(abs); err == nil && info.Mode()&os.ModeSymlink != 0 {
			return true
		}
	}
	return false
}

// writtenParts returns the top-level entries of the workspace that were written to, or
// the whole workspace if separate grants would not work.
func (p *proposer) writtenParts(writes []need) (parts []policy.Path) {
	whole := []policy.Path{"./"}
	for _, n := range writes {
		if deletes(n) && p.canWriteDirOf(n) {
			continue
		}
		top, rest, directory := strings.Cut(strings.TrimPrefix(string(n.Path), "./"), "/")
		part := policy.Path("./" + top)
		// A grant is a mount point, so the command cannot create, remove or replace it.
		switch {
		case top == "" || !grantable(part) || deletes(n) && rest == "":
			return whole
		case directory:
			part += "/"
		case !p.existed(p.Layout.Expand(part)):
			return whole
		}
		parts = with(parts, part)
	}
	// A file cannot be renamed from one grant to another.
	if len(parts) > maxWrittenParts || len(parts) > 1 && slices.ContainsFunc(writes, deletes) {
		return whole
	}
	return parts
}

// canWriteDirOf reports whether the directory of a need can be written already.
func (p *proposer) canWriteDirOf(n need) bool {
	return p.decider.Decide(policy.Access{Verb: policy.Write, Path: p.directory(path.Dir(p.Layout.Expand(n.Path)))}).ReachesHost()
}
