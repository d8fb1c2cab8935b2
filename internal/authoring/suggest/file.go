package suggest

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/policy"
)

func (d *draft) grantFile(a policy.Access) {
	layout := d.decider.Tree().Layout()
	if d.decider.Decide(a).Cause == policy.CausePrograms {
		name := cmp.Or(a.Name, string(a.Path))
		if a.Path != "" && slices.Contains(policy.BinFolders(), policy.Path(path.Dir(layout.Resolve(a.Path)))) {
			name = path.Base(name)
		}
		if d.add("programs", name) {
			d.Programs = with(d.Programs, policy.Program{Name: name})
		}
		return
	}
	switch a.Verb {
	case policy.Read:
		d.grantPath(policy.PathRead, a.Path, policy.FileRead)
	case policy.Exec:
		d.grantPath(policy.PathExecute, cmp.Or(a.Path, policy.Path("/usr/bin/"+a.Name)), policy.FileRead)
	case policy.Write:
		if d.grantPath(policy.PathWrite, a.Path, policy.FileWrite) && !a.Path.IsFolder() {
			d.edit.Caveats = append(d.edit.Caveats, fmt.Sprintf("a file must exist at launch to be granted; to create it, grant %s instead", hclquote.Quote(string(dirOf(a.Path, layout)))))
		}
	case policy.Delete:
		// Deleting changes the directory, and a granted file is a mount point, which cannot be removed.
		directory := dirOf(a.Path, layout)
		if !d.require(policy.FileDelete) {
			d.grantPath(policy.PathWrite, directory, policy.FileWrite)
		}
	}
}

func (d *draft) grantPath(kind policy.PathKind, p policy.Path, c policy.Capability) bool {
	// No grant can express a name that contains a *, so its directory is the narrowest grant.
	if p.IsGlob() {
		p, _ = p.Fixed()
	}
	if !d.add("paths."+string(kind), string(p)) {
		return false
	}
	d.Paths = with(d.Paths, policy.PathRule{Kind: kind, Path: p})
	d.require(c)
	return true
}

func dirOf(p policy.Path, layout policy.Layout) policy.Path {
	directory := layout.Abbreviate(path.Dir(layout.Expand(p)))
	return policy.Path(strings.TrimSuffix(string(directory), "/") + "/")
}
