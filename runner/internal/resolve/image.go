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

// image is an unpacked image laid over the machine. Its directories cannot be given mount
// points, so one that leads to something of the sandbox's is shown name by name.
type image struct {
	root string
	// claimed are the places of the sandbox's own, and leading the directories above them.
	claimed, leading map[string]bool
	// shown are the names taken whole from the image, and split the directories above those.
	shown, split map[string]bool
	grants       []policy.Grant
	links        []string
}

// layImage swaps the host's files in the system base for the image's.
func (p *Plan) layImage(grants []policy.Grant) ([]policy.Grant, error) {
	if p.request.Image == "" {
		return grants, nil
	}
	if p.request.Manifest.Policy.NoSystem {
		return nil, errors.New("an image takes the place of the system base, which system = false drops; remove one of the two")
	}
	root := p.machine.Resolve(p.request.Image)
	if !root.IsFolder() || root.Path == "/" {
		return nil, fmt.Errorf("the image %s is not a directory of its own; unpack an image there, as docker export and tar do", p.request.Image)
	}
	grants = slices.DeleteFunc(slices.Clone(grants), func(g policy.Grant) bool {
		return g.System && g.Backing == policy.BackedByHost && !policy.Within(string(g.Path), "/dev") && !policy.Within(string(g.Path), "/sys")
	})
	m := &image{root: root.Path, claimed: map[string]bool{}, leading: map[string]bool{}, shown: map[string]bool{}, split: map[string]bool{}}
	p.claimPlaces(m, grants)
	if err := m.show("/"); err != nil {
		return nil, fmt.Errorf("cannot read the image: %w", err)
	}
	p.host.Redirect = m.source
	p.host.Forget()
	for _, link := range m.links {
		p.need(p.host.Resolve(link))
	}
	return append(grants, m.grants...), nil
}

func (p *Plan) claimPlaces(m *image, grants []policy.Grant) {
	for _, own := range []string{p.Layout.Home, p.Layout.Workspace, "/sys"} {
		m.claim(own)
	}
	for link := range p.Layout.Links {
		m.claim(link)
	}
	for _, g := range grants {
		if g.System {
			m.claim(p.Layout.Resolve(g.Path))
			continue
		}
		at := p.machine.Resolve(p.Layout.Expand(g.Path))
		if at.Err == nil || g.Backing != policy.BackedByHost || g.Rights.Has(policy.MayWrite) {
			m.claim(at.Path)
		}
		for _, link := range at.Links {
			m.claim(link.Path)
		}
	}
	// The bin directories must be mounts of their own, for programs to empty them.
	for _, directory := range policy.BinFolders() {
		m.lead(string(directory))
	}
}

func (m *image) claim(abs string) {
	m.claimed[abs] = true
	m.lead(abs)
}

func (m *image) lead(abs string) {
	for ; abs != "/"; abs = path.Dir(abs) {
		m.leading[path.Dir(abs)] = true
	}
}

func (m *image) show(directory string) error {
	entries, err := os.ReadDir(m.root + directory)
	for _, entry := range entries {
		switch abs, kind := path.Join(directory, entry.Name()), entry.Type(); {
		case m.claimed[abs] || strings.Contains(abs, "*"):
		case m.leading[abs] && kind.IsDir():
			m.split[abs] = true
			if err := m.show(abs); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		case m.leading[abs]:
		case kind == fs.ModeSymlink:
			m.shown[abs], m.links = true, append(m.links, abs)
		case kind.IsDir() || kind.IsRegular():
			m.shown[abs] = true
			m.grants = append(m.grants, policy.Grant{Path: policy.Path(abs), Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, System: true})
		}
	}
	return err
}

func (m *image) source(abs string) string {
	inImage := m.split[abs]
	for above := abs; above != "/" && !inImage; above = path.Dir(above) {
		inImage = m.shown[above]
	}
	if inImage {
		return m.root + abs
	}
	return abs
}
