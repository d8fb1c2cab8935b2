package deno

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

const noBase = "the script has no access to the system base"

// lists has the allowed and denied paths of one permission. In Deno the longest match
// decides, and a deny wins a tie.
type lists struct {
	flag        string
	right       policy.Rights
	allow, deny []string
}

func (l *lists) allows(abs string) bool {
	longest := func(paths []string) (length int) {
		for _, dir := range paths {
			if policy.Within(abs, dir) {
				length = max(length, len(dir))
			}
		}
		return length
	}
	return longest(l.allow) > longest(l.deny)
}

func (c *command) files() error {
	read, write := &lists{flag: "read", right: policy.MayRead}, &lists{flag: "write", right: policy.MayWrite}
	var roots []string
	grants := slices.DeleteFunc(c.Policy.Grants(), func(g policy.Grant) bool { return g.System && g.Backing == policy.BackedByHost })
	for _, r := range c.Tree(grants).Regions() {
		var rights policy.Rights
		switch {
		case r.Backing == policy.BackedByHost && c.IsSocket(r):
			// Deno requires both permissions on a socket's path, as well as the network permission.
			rights = policy.MayRead | policy.MayWrite
			c.GapIfDenied(export.Sockets, gaps.SocketTypeUnchecked, gaps.OriginOf(r), c.Inside(policy.Write, r)...)
		case r.Backing == policy.BackedByHost:
			rights, roots = r.Rights, append(roots, r.Path)
			c.recordGrant(r)
		case r.Private():
			c.LossIfAllowed(gaps.PrivateFeature(r), gaps.NoPrivateDirectories, gaps.OriginOf(r), c.File(policy.Write, r.Path, gaps.Example))
		}
		if rights == 0 && !r.Private() && r.Backing != policy.BackedByNothing && read.allows(r.Path) {
			c.LossIfAllowed(export.System, noBase, policy.Origin{}, c.File(policy.Read, r.Path))
		}
		for _, l := range []*lists{read, write} {
			if granted := rights.Has(l.right); granted && !l.allows(r.Path) {
				l.allow = append(l.allow, r.Path)
			} else if !granted && l.allows(r.Path) {
				l.deny = append(l.deny, r.Path)
			}
		}
	}
	c.guards(read, write, roots)
	for _, l := range []*lists{read, write} {
		for _, abs := range slices.Concat(l.allow, l.deny) {
			if err := gaps.CheckEncodable(abs, "a Deno flag", ","); err != nil {
				return err
			}
		}
		c.list("--allow-"+l.flag, l.allow)
		c.list("--deny-"+l.flag, l.deny)
	}
	if !c.Policy.NoSystem {
		c.LossIfAllowed(export.System, noBase, policy.Origin{}, c.File(policy.Read, "/etc/os-release"))
	}
	c.Gap(export.Imports, "a static import needs no permission", policy.Origin{}, "import any JSON or script file of the host")
	return nil
}

// recordGrant records the extra rights that a grant has under Deno.
func (c *command) recordGrant(r *policy.Region) {
	origin := gaps.OriginOf(r)
	c.LinkEscapes(r, "Deno follows symbolic links in a granted directory")
	if !r.Rights.Has(policy.MayWrite) {
		return
	}
	if !r.Rights.Has(policy.MayDelete) {
		c.GapIfDenied(export.Delete, "write permission also allows deletion", origin, c.Inside(policy.Delete, r)...)
	}
	c.Gap(export.Syscalls, "Deno does not filter system calls", policy.Origin{}, "syscall chmod with setuid bits")
}

func (c *command) guards(read, write *lists, roots []string) {
	open := func(abs string, right policy.Rights) bool {
		return right == policy.MayRead && read.allows(abs) || right == policy.MayWrite && write.allows(abs)
	}
	var denyRead, denyWrite []string
	for _, g := range c.Guards() {
		feature := gaps.FeatureOf(g)
		if feature == export.Globs {
			c.GlobGap(g, "Deno has no globs", roots, open)
			continue
		}
		abs, verb := c.Layout.Resolve(g.Path), policy.Write
		if g.Kind == policy.PathDeny && read.allows(abs) {
			denyRead, verb = append(denyRead, abs), policy.Read
		}
		if !write.allows(abs) {
			continue
		}
		denyWrite = append(denyWrite, abs)
		if dir := path.Dir(abs); write.allows(path.Dir(dir)) {
			c.Gap(feature, "a rule applies to the path, not to the file", g.Origin, c.File(verb, abs).String()+" after renaming its directory")
		}
	}
	read.deny, write.deny = append(read.deny, denyRead...), append(write.deny, denyWrite...)
}
