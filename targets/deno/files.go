package deno

import (
	"path"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

const noBase = "the script gets none of the system base"

// lists are the paths of one permission. In Deno the longest match decides, and a
// deny wins a tie.
type lists struct {
	flag        string
	right       policy.Rights
	allow, deny []string
}

func (l *lists) allows(abs string) bool {
	longest := func(paths []string) (length int) {
		for _, directory := range paths {
			if policy.Within(abs, directory) {
				length = max(length, len(directory))
			}
		}
		return length
	}
	return longest(l.allow) > longest(l.deny)
}

func (c *command) files() error {
	read, write := &lists{flag: "read", right: policy.MayRead}, &lists{flag: "write", right: policy.MayWrite}
	var tops []string
	grants := slices.DeleteFunc(c.Policy.Grants(), func(g policy.Grant) bool { return g.System && g.Backing == policy.BackedByHost })
	for _, r := range policy.Arrange(c.Layout, grants, c.Policy.Guards()).Regions() {
		var rights policy.Rights
		switch {
		case r.Backing == policy.BackedByHost && c.IsSocket(r):
			// Deno wants both on a socket's path, beside the network permission.
			rights = policy.MayRead | policy.MayWrite
			c.Allows(export.Sockets, ledger.Unchecked, ledger.OriginOf(r), c.Inside(policy.Write, r)...)
		case r.Backing == policy.BackedByHost:
			rights, tops = r.Rights, append(tops, r.Path)
			c.account(r)
		case r.Private():
			feature := map[policy.Backing]export.Feature{policy.BackedByScratch: export.Scratch, policy.BackedByState: export.State}[r.Backing]
			c.Refuses(feature, "nothing is private, and the host's directory stays closed", ledger.OriginOf(r), c.File(policy.Write, r.Path, ledger.Example))
		}
		if rights == 0 && !r.Private() && r.Backing != policy.BackedByNothing && read.allows(r.Path) {
			c.Refuses(export.System, noBase, policy.Origin{}, c.File(policy.Read, r.Path))
		}
		for _, l := range []*lists{read, write} {
			if granted := rights.Has(l.right); granted && !l.allows(r.Path) {
				l.allow = append(l.allow, r.Path)
			} else if !granted && l.allows(r.Path) {
				l.deny = append(l.deny, r.Path)
			}
		}
	}
	c.guards(read, write, tops)
	for _, l := range []*lists{read, write} {
		for _, abs := range slices.Concat(l.allow, l.deny) {
			if err := ledger.Unspellable(abs, "a flag of Deno", ","); err != nil {
				return err
			}
		}
		c.list("--allow-"+l.flag, l.allow)
		c.list("--deny-"+l.flag, l.deny)
	}
	if !c.Policy.NoSystem {
		c.Refuses(export.System, noBase, policy.Origin{}, c.File(policy.Read, "/etc/os-release"))
	}
	c.Gap(export.Imports, "a static import needs no permission", policy.Origin{}, "import any JSON or script file of the host")
	return nil
}

// account records what a grant gives along with the rights that it should.
func (c *command) account(r *policy.Region) {
	origin := ledger.OriginOf(r)
	c.Through(r, "Deno follows a link that lies in a granted directory")
	if !r.Rights.Has(policy.MayWrite) {
		return
	}
	if !r.Rights.Has(policy.MayDelete) {
		c.Allows(export.Delete, "the right to write is also the right to remove", origin, c.Inside(policy.Delete, r)...)
	}
	c.Gap(export.Syscalls, "Deno filters no system call", policy.Origin{}, "syscall chmod with setuid bits")
}

func (c *command) guards(read, write *lists, tops []string) {
	open := func(abs string, right policy.Rights) bool {
		return right == policy.MayRead && read.allows(abs) || right == policy.MayWrite && write.allows(abs)
	}
	var unread, unwritten []string
	for _, g := range c.Policy.Guards() {
		feature := ledger.FeatureOf(g)
		if feature == export.Globs {
			if witness, found := c.Breach(g, tops, open); found {
				c.Allows(feature, "Deno has no globs", g.Origin, witness)
			}
			continue
		}
		abs, verb := c.Layout.Resolve(g.Path), policy.Write
		if g.Kind == policy.PathDeny && read.allows(abs) {
			unread, verb = append(unread, abs), policy.Read
		}
		if !write.allows(abs) {
			continue
		}
		unwritten = append(unwritten, abs)
		if directory := path.Dir(abs); write.allows(path.Dir(directory)) {
			c.Gap(feature, "a rule follows the path, and not the file", g.Origin, c.File(verb, abs).String()+" after renaming its directory")
		}
	}
	read.deny, write.deny = append(read.deny, unread...), append(write.deny, unwritten...)
}
