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
