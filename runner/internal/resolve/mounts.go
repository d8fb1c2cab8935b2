package resolve

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

func (p *planner) listMounts() error {
	if limit := p.request.Manifest.Policy.Quota(policy.QuotaScratch); !limit.Unlimited {
		p.Files.Scratch = max(limit.Value, 1)
	}
	for _, region := range p.Tree.Regions() {
		m := protocol.Mount{Path: region.Path, Backing: region.Backing, Rights: region.Rights, System: len(region.Grants) > 0 && region.Grants[0].System}
		switch region.Backing {
		case policy.BackedByHost:
			p.fromHost(&m, region.Path)
		case policy.BackedByState:
			p.fromState(&m)
		case policy.BackedByRunner:
			p.generate(region)
			continue
		case policy.BackedByCgroup:
			continue
		}
		if err := p.planMountPoint(region); err != nil {
			return err
		}
		p.Files.Mounts = append(p.Files.Mounts, m)
	}
	return p.reserveStateDir()
}

func (p *Plan) fromHost(m *protocol.Mount, source string) {
	kind := p.host.Resolve(source).Type
	m.Source, m.File = p.host.Source(source), kind != unix.S_IFDIR
	m.Special = m.File && kind != unix.S_IFREG
	m.Devices = kind == unix.S_IFCHR || kind == unix.S_IFBLK || policy.Within(source, "/dev")
}

// planMountPoint plans the empty directory that scratch or state needs inside a host grant.
func (p *planner) planMountPoint(region *policy.Region) error {
	if region.Backing == policy.BackedByHost || region.Parent == nil || region.Parent.Backing != policy.BackedByHost || p.host.Resolve(region.Path).IsDir() {
		return nil
	}
	return p.planDir(region.Path, 0o777, fmt.Sprintf("%s needs a directory to be mounted on, inside %s", region.Path, region.Parent.Grants[0].Rule()))
}

// reserveStateDir plans sbxc's own directory where a workload could otherwise create it first.
func (p *planner) reserveStateDir() error {
	at := p.host.Resolve(p.request.StateDir)
	if region := p.Tree.At(at.Path).Region(); at.Missing() && region.Backing == policy.BackedByHost && region.Rights.Has(policy.MayWrite) {
		return p.planDir(at.Path, 0o700, "cannot create "+at.Path)
	}
	return nil
}

// AddFile puts a generated read-only file at a path, over what is there.
// It reports false for a path in a host directory that lacks such a file.
func (p *Plan) AddFile(abs string, content []byte) bool {
	return p.addMount(protocol.Mount{Path: abs, Backing: policy.BackedByRunner, Rights: policy.MayRead, File: true, Content: content})
}

func (p *Plan) addMount(m protocol.Mount) bool {
	if p.Tree.At(path.Dir(m.Path)).Region().Backing == policy.BackedByHost {
		if _, err := os.Lstat(p.host.Source(m.Path)); err != nil {
			return false
		}
	}
	p.Files.Mounts = append(p.Files.Mounts, m)
	return true
}

// AddConsole shows the workload's terminal as /dev/console, so that it has a name.
func (p *Plan) AddConsole(terminal string) {
	if p.Tree.At("/dev/console").Region().Backing == policy.BackedByRunner {
		m := protocol.Mount{Path: "/dev/console", Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayWrite}
		p.fromHost(&m, terminal)
		p.addMount(m)
	}
}

// AddEngineDevice shows a device to a back end's engine. The engine's guest has a /dev of its own.
func (p *Plan) AddEngineDevice(name string) {
	m := protocol.Mount{Path: name, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayWrite, ForEngine: true}
	p.fromHost(&m, name)
	p.addMount(m)
}

// AddCgroups shows the sandbox's own cgroups, keyed by name beneath /sys/fs/cgroup.
func (p *Plan) AddCgroups(views map[string]string) {
	i := slices.IndexFunc(p.Tree.Regions(), func(r *policy.Region) bool { return r.Backing == policy.BackedByCgroup })
	if i < 0 {
		return
	}
	region := p.Tree.Regions()[i]
	added := []protocol.Mount{{Path: region.Path, Backing: policy.BackedByNothing, Rights: policy.MayRead}}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		added = append(added, protocol.Mount{Path: path.Join(region.Path, name), Backing: policy.BackedByCgroup, Rights: policy.MayRead, Source: views[name]})
	}
	insertMounts(&p.Files, region.Path, added...)
}
