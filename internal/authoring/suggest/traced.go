package suggest

import (
	"fmt"
	"path"
	"slices"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/shareddirs"
	"github.com/sbxc/sbxc/policy"
)

// transientDirs hold files that no program expects to find again after a restart.
var transientDirs = []string{"/run", "/var/run", "/var/lock", "/var/log"}

// forTraced is [For] for an access that a program made. A program needs a place for its files, and seldom the
// host's own, so a private directory comes before a write grant. No directory that programs share is proposed.
func forTraced(decider *policy.Decider, access policy.Access) (Edit, error) {
	isWrite := access.Verb == policy.Write
	if access.Verb != policy.Read && !isWrite || access.Path.InWorkspace() || decider.Decide(access).Cause != policy.CauseUngranted {
		return For(decider, access)
	}
	layout := decider.Tree().Layout()
	abs := layout.Resolve(access.Path)
	own, list := shareddirs.OwnDir(layout, abs), policy.PathState
	switch {
	case !isWrite:
		list = policy.PathRead
	case slices.ContainsFunc(transientDirs, func(dir string) bool { return policy.Within(abs, dir) }):
		list = policy.PathScratch
	}
	// A private directory would hide what the policy shows of the host's, or the kernel's.
	fitsPrivate := isWrite && decider.Tree().At(abs).Region().Backing == policy.BackedByNothing && !policy.Within(abs, "/sys") && !policy.Within(abs, "/dev")
	switch {
	case own == "":
		return Edit{}, fmt.Errorf("many programs share %s, so it is too wide a grant; add what this one needs in there to paths.%s", layout.Abbreviate(abs), list)
	case own != abs || access.Path.IsFolder():
	case isWrite && fitsPrivate && path.Dir(abs) == layout.Home:
		// Only a directory can be private, and granted directories still show inside it.
		own = layout.Home
	case isWrite:
		edit, err := For(decider, access)
		edit.Caveats = []string{"the file must exist at launch; to keep it private instead, point the program at a file in a paths.state directory"}
		return edit, err
	}
	if !fitsPrivate {
		return For(decider, access)
	}
	return privateDir(decider, access, policy.PathRule{Kind: list, Path: layout.Abbreviate(own)})
}

// privateDir returns the edit that adds a state or scratch entry, if that allows the access.
func privateDir(decider *policy.Decider, access policy.Access, rule policy.PathRule) (Edit, error) {
	d := &draft{Policy: new(*decider.Policy())}
	d.add("paths."+string(rule.Kind), string(rule.Path))
	d.Paths = with(d.Paths, rule)
	if len(d.Validate()) > 0 || d.Decider(decider.Tree().Layout()).Decide(access).Effect == policy.Deny {
		return For(decider, access)
	}
	d.edit.Result = d.Policy
	d.edit.Caveats = []string{fmt.Sprintf("that is private, and starts empty; to change the host's own instead, add %s to paths.write", hclquote.Quote(string(access.Path)))}
	return d.edit, nil
}
