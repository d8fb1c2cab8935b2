package resolve

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// image is an unpacked image laid over the machine. Mount points cannot be created in
// it, so a directory that is a parent of one of the sandbox's paths is mounted entry by entry.
type image struct {
	root string
	// reserved are the sandbox's own paths, and parents are the directories above them.
	reserved, parents map[string]bool
	// mounted are the entries taken whole from the image, and split the directories above those.
	mounted, split map[string]bool
	grants         []policy.Grant
	links          []string
}

// applyImage swaps the host's files in the system base for the image's.
func (p *planner) applyImage(grants []policy.Grant) ([]policy.Grant, error) {
	if p.request.Image == "" {
		return grants, nil
	}
	if p.request.Manifest.Policy.NoSystem {
		return nil, errors.New("an image takes the place of the system base, which system = false drops; remove one of the two")
	}
	root := p.machine.Resolve(p.request.Image)
	if !root.IsDir() || root.Path == "/" {
		return nil, fmt.Errorf("the image %s is not a directory, or is /; unpack an image there, as docker export and tar do", p.request.Image)
	}
	grants = slices.DeleteFunc(slices.Clone(grants), func(g policy.Grant) bool {
		return g.System && g.Backing == policy.BackedByHost && !policy.Within(string(g.Path), "/dev") && !policy.Within(string(g.Path), "/sys")
	})
	m := &image{root: root.Path, reserved: map[string]bool{}, parents: map[string]bool{}, mounted: map[string]bool{}, split: map[string]bool{}}
	p.reservePaths(m, grants)
	if err := m.mountEntries("/"); err != nil {
		return nil, fmt.Errorf("cannot read the image: %w", err)
	}
	p.host.Redirect = m.source
	p.host.Forget()
	for _, link := range m.links {
		p.requireLinks(p.host.Resolve(link))
	}
	return append(grants, m.grants...), nil
}

func (p *planner) reservePaths(m *image, grants []policy.Grant) {
	for _, own := range []string{p.Layout.Home, p.Layout.Workspace, "/sys"} {
		m.reserve(own)
	}
	for link := range p.Layout.Links {
		m.reserve(link)
	}
	for _, g := range grants {
		if g.System {
			m.reserve(p.Layout.Resolve(g.Path))
			continue
		}
		at := p.machine.Resolve(p.Layout.Expand(g.Path))
		if at.Err == nil || g.Backing != policy.BackedByHost || g.Rights.Has(policy.MayWrite) {
			m.reserve(at.Path)
		}
		for _, link := range at.Links {
			m.reserve(link.Path)
		}
	}
	// The bin directories must be mounts of their own, for programs to empty them.
	for _, dir := range policy.BinFolders() {
		m.addParents(string(dir))
	}
}

func (m *image) reserve(abs string) {
	m.reserved[abs] = true
	m.addParents(abs)
}

func (m *image) addParents(abs string) {
	for ; abs != "/"; abs = path.Dir(abs) {
		m.parents[path.Dir(abs)] = true
	}
}

func (m *image) mountEntries(dir string) error {
	entries, err := os.ReadDir(m.root + dir)
	for _, entry := range entries {
		switch abs, kind := path.Join(dir, entry.Name()), entry.Type(); {
		case m.reserved[abs] || strings.Contains(abs, "*"):
		case m.parents[abs] && kind.IsDir():
			m.split[abs] = true
			if err := m.mountEntries(abs); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		case m.parents[abs]:
		case kind == fs.ModeSymlink:
			m.mounted[abs], m.links = true, append(m.links, abs)
		case kind.IsDir() || kind.IsRegular():
			m.mounted[abs] = true
			m.grants = append(m.grants, policy.Grant{Path: policy.Path(abs), Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, System: true})
		}
	}
	return err
}

func (m *image) source(abs string) string {
	inImage := m.split[abs]
	for above := abs; above != "/" && !inImage; above = path.Dir(above) {
		inImage = m.mounted[above]
	}
	if inImage {
		return m.root + abs
	}
	return abs
}
