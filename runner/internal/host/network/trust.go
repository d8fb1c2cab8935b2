package network

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// trustPaths finds a directory for the run's certificates that holds none of the host's files.
// It also finds the system's bundle of root certificates, if the sandbox can only read that.
func trustPaths(tree *policy.Tree, image string) (place trust.Location) {
	place.Dir = resolve.RunnerDir(tree)
	root, err := filepath.EvalSymlinks(cmp.Or(image, "/"))
	if err != nil {
		return place
	}
	root = strings.TrimSuffix(root, "/")
	for _, name := range trust.SystemBundles() {
		// A link that leads out of an image is not followed.
		if file, err := filepath.EvalSymlinks(root + name); err == nil && strings.HasPrefix(file, root+"/") {
			at := tree.At(file[len(root):])
			if region := at.Region(); at.Guard() == nil && region.Backing == policy.BackedByHost && region.Rights&^policy.MayExecute == policy.MayRead {
				place.Bundle = file[len(root):]
			}
			break
		}
	}
	return place
}

// addBrowserPolicies makes the browsers of std/browser trust the run's certificates. Each file
// needs a mount, so other policies do without.
func addBrowserPolicies(plan *resolve.Plan, place trust.Location, files map[string][]byte, warn func(string)) {
	if !resolve.Extends(plan.Decider.Policy(), "std/browser") {
		return
	}
	text := trust.BrowserPolicy(place, files)
	if text == nil {
		return
	}
	var covered []string
	for _, name := range trust.BrowserPolicyFiles() {
		if !plan.AddListedFile(name, text) {
			covered = append(covered, name)
		}
	}
	if covered != nil {
		warn("a browser will not trust the run's certificates, because a rule or an image covers " +
			strings.Join(covered, ", ") + "; narrow the rule")
	}
}
