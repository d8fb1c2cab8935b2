// Package resolve lays a bundle's policy over this machine. It follows the links in the
// policy's paths, refuses those that would widen a grant, and returns the one Decider and
// the mounts for a run. [Make] creates nothing, so anything may call it.
package resolve

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Request says where a bundle is to run. Its paths are absolute.
type Request struct {
	Manifest        *bundle.Manifest
	Home, Workspace string
	// StateDir is sbxc's own directory.
	StateDir string
	// PolicyFile and Tenant say whose state the run has. Each may be empty.
	PolicyFile, Tenant string
	// Protect lists host paths that the run must not change, such as its policy.
	Protect []string
	// Deny lists host paths of sbxc's own that the run must not reach.
	Deny      []string
	AllowHome bool
	// Path is the caller's PATH.
	Path string
	// MaskSockets says that the kernel cannot refuse connections by path.
	MaskSockets bool
	// AsRoot says that the caller appears as root inside.
	AsRoot bool
	// Staged says that the writes go to overlays, in which only the write broker can rename a directory.
	Staged bool
	// Image is an unpacked image that takes the place of the system base, if not empty.
	Image string
}

// Plan is a bundle's files on this machine.
type Plan struct {
	Layout policy.Layout
	Tree   *policy.Tree
	// Decider answers for the policy as it applies on this machine.
	Decider *policy.Decider
	Files   protocol.Files
	// Guards is nil when no guard is inside a grant, and nothing else needs a write broker.
	Guards *protocol.Guards
	// Path is the caller's PATH, without the directories that are not executable inside.
	Path     []string
	Warnings []string

	request Request
	// host sees the machine with the image laid over it, and machine sees it without.
	host, machine hostpath.Resolver
	guards        []policy.Guard
	missing       []missingDir
	keepsState    bool
}

// planner is a plan that is being made.
type planner struct {
	*Plan
	grants []policy.Grant
	// links are the links on the paths to what the sandbox contains.
	links map[string]string
}

// Make resolves a request. The error says why the run is refused.
func Make(request Request) (*Plan, error) {
	p := &planner{Plan: &Plan{request: request}, links: map[string]string{}}
	if err := p.locate(); err != nil {
		return nil, err
	}
	p.resolveGuards()
	if err := p.resolveGrants(); err != nil {
		return nil, err
	}
	denyLinkTargets(p)
	if err := p.checkHome(); err != nil {
		return nil, err
	}
	if err := p.checkWorkspaceReachable(); err != nil {
		return nil, err
	}
	p.Decider = request.Manifest.Policy.DeciderOn(p.Tree)
	if err := p.checkTests(); err != nil {
		return nil, err
	}
	if err := p.listMounts(); err != nil {
		return nil, err
	}
	addAgentSettings(p)
	p.filterPath()
	p.limitPrograms()
	checkVirtualEnvironment(p)
	p.listLinks()
	p.listGuards()
	return p.Plan, nil
}

func (p *planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) locate() error {
	workspace, home := p.host.Resolve(p.request.Workspace), p.host.Resolve(p.request.Home)
	if workspace.Err != nil {
		return fmt.Errorf("cannot use the workspace %s: %w", p.request.Workspace, workspace.Err)
	} else if !workspace.IsDir() {
		return fmt.Errorf("the workspace %s is not a directory", p.request.Workspace)
	}
	for _, dir := range []string{workspace.Path, home.Path} {
		if !utf8.ValidString(dir) {
			return fmt.Errorf("the name of %q is not UTF-8; rename the directory", dir)
		}
	}
	p.Layout = policy.Layout{Home: home.Path, Workspace: workspace.Path, Links: map[string]string{}}
	p.Files.Dirs, p.Files.Root = []string{workspace.Path}, os.Geteuid() == 0
	p.requireLinks(workspace)
	p.requireLinks(home)
	return nil
}

// addLinks makes a layout follow the links on a path.
func addLinks(layout policy.Layout, r hostpath.Resolved) {
	for _, link := range r.Links {
		layout.Links[link.Path] = link.Target
	}
}

// requireLinks also has the links created in the sandbox.
func (p *planner) requireLinks(r hostpath.Resolved) {
	addLinks(p.Layout, r)
	for _, link := range r.Links {
		p.links[link.Path] = link.Target
	}
}

// listLinks keeps the links that no mount of the host's files brings along.
func (p *planner) listLinks() {
	for _, link := range slices.Sorted(maps.Keys(p.links)) {
		c := p.Tree.At(link)
		if region := c.Region(); !denied(c) && (region.Backing == policy.BackedByNothing || region.Private()) {
			p.Files.Links = append(p.Files.Links, protocol.Link{Path: link, Target: p.links[link]})
		}
	}
}

func denied(c policy.Cursor) bool { return c.Guard().Denies() }

// RunnerDir returns a directory for the runner's own files that holds none of the host's, or "".
func RunnerDir(tree *policy.Tree) string {
	for _, dir := range []string{"/run/sbxc", "/dev/sbxc", "/tmp/.sbxc"} {
		at := tree.At(dir)
		if backing := at.Region().Backing; at.Guard() == nil && (backing == policy.BackedByNothing || backing == policy.BackedByScratch) {
			return dir
		}
	}
	return ""
}

// TempDir returns a scratch directory with no grant beneath it, where files can be
// removed whatever the policy says of the workspace.
func (p *Plan) TempDir() string {
	for _, dir := range []policy.Path{"/tmp", "/var/tmp", "/dev/shm"} {
		abs := p.Layout.Resolve(dir)
		c := p.Tree.At(abs)
		if c.Guard() == nil && c.Region().Backing == policy.BackedByScratch && !slices.ContainsFunc(p.Tree.Regions(), func(r *policy.Region) bool {
			return r.Backing == policy.BackedByHost && policy.Within(r.Path, abs)
		}) {
			return abs
		}
	}
	return "/tmp"
}
