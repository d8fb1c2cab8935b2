package bundle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// check rejects content that sbxc never writes and that the runner could not apply
// safely. SHA256SUMS does not rule such content out, because anyone can compute it.
func (b *Bundle) check() error {
	switch {
	case b.Manifest.Format != Format:
		return fmt.Errorf("%s: unknown format %d", manifestFile, b.Manifest.Format)
	case b.Manifest.Policy == nil:
		return fmt.Errorf("%s holds no policy", manifestFile)
	case b.Cgroup.Version != Format:
		return fmt.Errorf("cgroup.json: unknown version %d", b.Cgroup.Version)
	case b.EBPF.Version != Format:
		return fmt.Errorf("ebpf.json: unknown version %d", b.EBPF.Version)
	}
	if problems := b.Manifest.Policy.Validate(); len(problems) > 0 {
		return fmt.Errorf("%s: %w", manifestFile, problems[0])
	}
	for name := range b.Cgroup.Files {
		// The runner writes to files of these names.
		controller, _, _ := strings.Cut(name, ".")
		if !slices.Contains([]string{"memory", "pids", "cpu", "io"}, controller) || strings.Contains(name, "/") {
			return fmt.Errorf("cgroup.json: %q is not a file of the memory, pids, cpu or io controller", name)
		}
	}
	if err := b.Network.check(); err != nil {
		return fmt.Errorf("network.json: %w", err)
	}
	return b.Manifest.Files.check()
}

func (f FilePlan) check() error {
	for _, mount := range f.Mounts {
		if err := checkPath(mount.Path); err != nil {
			return err
		}
	}
	for _, guard := range f.Guards {
		if err := checkPath(guard.Path); err != nil {
			return err
		}
	}
	return nil
}

func checkPath(path policy.Path) error {
	clean, err := policy.ParsePath(string(path))
	if err != nil {
		return fmt.Errorf("%s: %w", manifestFile, err)
	}
	if clean != path {
		return fmt.Errorf("%s: path %q is not clean", manifestFile, path)
	}
	return nil
}
