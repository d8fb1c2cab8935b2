package resolve

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/elfinfo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func (p *Plan) hostPath() []string {
	if p.request.Path == "" {
		return strings.Split(defaultPath, ":")
	}
	return strings.Split(p.request.Path, ":")
}

// resolveFromWorkspace follows a path that may be relative to the workspace.
func (p *Plan) resolveFromWorkspace(name string) hostpath.Resolved {
	if !path.IsAbs(name) {
		name = p.Layout.Workspace + "/" + name
	}
	return p.host.Resolve(name)
}

func (p *Plan) executable(abs string) bool {
	c := p.Tree.At(abs)
	return !denied(c) && c.Region().Rights.Has(policy.MayExecute)
}

// filterPath keeps the directories of PATH that contain something executable in the sandbox.
func (p *planner) filterPath() {
	for _, dir := range p.hostPath() {
		at := p.resolveFromWorkspace(dir)
		// A directory of the host's that scratch hides is not the directory that PATH means.
		keep := p.executable(at.Path) && p.Tree.At(at.Path).Region().Backing != policy.BackedByScratch
		keep = keep || slices.ContainsFunc(p.Tree.Regions(), func(r *policy.Region) bool {
			return r.Backing == policy.BackedByHost && r.Rights.Has(policy.MayExecute) && path.Dir(r.Path) == at.Path
		})
		if linked := addProgramLinks(p, at); (keep || linked) && !slices.Contains(p.Path, dir) {
			p.Path = append(p.Path, dir)
			p.requireLinks(at)
		}
	}
}

// addProgramLinks copies the links in a directory of PATH that the sandbox lacks, if they lead to programs that
// it may execute. Package managers install a tool that way, as a link from bin into lib.
func addProgramLinks(p *planner, dir hostpath.Resolved) (added bool) {
	// Other names are left out because some of those directories are huge and slow, such as Windows' under WSL.
	if path.Base(dir.Path) != "bin" || !dir.IsDir() || p.request.Image != "" || p.Tree.At(dir.Path).Region().Backing != policy.BackedByNothing {
		return false
	}
	_ = new(hostpath.DirReader).List(dir.Path, func(name string, kind uint8) {
		link := path.Join(dir.Path, name)
		if at := p.Tree.At(link); kind != unix.DT_LNK && kind != unix.DT_UNKNOWN || denied(at) || at.Region().Backing != policy.BackedByNothing {
			return
		}
		if target := p.host.Resolve(link); target.Err == nil && target.Type == unix.S_IFREG && p.executable(target.Path) &&
			p.Tree.At(target.Path).Region().Backing == policy.BackedByHost {
			p.links[link], added = target.Path, true
		}
	})
	return added
}

// checkVirtualEnvironment warns of a virtual environment whose interpreter is missing inside. uv deletes such a one.
func checkVirtualEnvironment(p *planner) {
	dir := p.Layout.Workspace + "/.venv"
	if at := p.Tree.At(dir); at.Guard() != nil || !at.Region().Rights.Has(policy.MayDelete|policy.MayExecute) {
		return
	}
	if python := p.host.Resolve(dir + "/bin/python"); python.Err == nil && (!p.executable(python.Path) || p.Tree.At(python.Path).Region().Private()) {
		p.warn("./.venv uses %s, which the sandbox cannot execute, so uv would delete and rebuild it; add that Python's directory to paths.execute",
			p.Layout.Abbreviate(python.Path))
	}
}

// findPrograms returns every program of a name in the directories, as the host sees them.
func (p *Plan) findPrograms(name string, dirs []string) (found []string) {
	for _, dir := range dirs {
		entry := path.Join(p.resolveFromWorkspace(dir).Path, name)
		if at := p.host.Resolve(entry); at.Err == nil && at.Type == unix.S_IFREG && unix.Access(p.host.Source(at.Path), unix.X_OK) == nil && !slices.Contains(found, entry) {
			found = append(found, entry)
		}
	}
	return found
}

// limitPrograms empties the bin directories, puts the listed programs back, and names
// the files that Landlock allows to be executed.
func (p *planner) limitPrograms() {
	names := p.request.Manifest.Files.Programs
	if names == nil {
		return
	}
	p.Files.Programs = []string{}
	dirs := slices.Clone(p.Path)
	for i, m := range p.Files.Mounts {
		if p.inBinDir(m.Path) && p.Tree.At(m.Path).Region().Path == m.Path {
			p.Files.Mounts[i] = protocol.Mount{Path: m.Path, Backing: policy.BackedByNothing, Rights: policy.MayRead}
			dirs = append(dirs, m.Path)
		}
	}
	for _, name := range names {
		p.listEntry(name, dirs)
	}
}

// listEntry lists the files that one entry of programs names.
func (p *planner) listEntry(name string, dirs []string) {
	base, isPath := name, strings.Contains(name, "/")
	if isPath {
		abs := p.Layout.Expand(policy.Path(name))
		base, dirs = path.Base(abs), []string{path.Dir(abs)}
	}
	listed, warned := false, false
	for _, entry := range p.findPrograms(base, dirs) {
		spelt := entry
		if isPath {
			spelt = path.Join(dirs[0], base)
		}
		if at := p.host.Resolve(spelt); p.linkWidensPrograms(spelt, at) {
			p.warn("programs lists %s, but a link in the workspace leads from there to %s, which is not listed; list that by its own name", name, p.Layout.Abbreviate(at.Path))
			warned = true
		} else if p.listProgram(entry) {
			listed = true
		}
	}
	if !listed && !warned {
		p.warn("programs lists %s, which is in no directory that the sandbox may execute", name)
	}
}

// linkWidensPrograms reports whether a link in the workspace leads from a listed name to a
// program that the policy does not allow. A link to another file of the workspace, as in
// node_modules/.bin, does not: the clone could have put that file in the link's place.
func (p *planner) linkWidensPrograms(spelt string, at hostpath.Resolved) bool {
	inWorkspace := func(abs string) bool { return policy.Within(abs, p.Layout.Workspace) }
	if policy.Within(p.Layout.Home, p.Layout.Workspace) || !slices.ContainsFunc(at.Links, func(l hostpath.Link) bool { return inWorkspace(l.Path) }) {
		return false
	}
	if inWorkspace(at.Path) && p.executable(spelt) {
		return false
	}
	names := []string{at.Path}
	for _, link := range at.Links {
		if link.Target == at.Path && !inWorkspace(link.Path) {
			names = append(names, link.Path)
		}
	}
	return !slices.ContainsFunc(names, func(abs string) bool {
		return p.Decider.Decide(policy.Access{Verb: policy.Exec, Path: policy.Path(abs)}).Effect == policy.Allow
	})
}

func (p *Plan) inBinDir(abs string) bool { return p.Tree.IsBinFolder(p.Tree.At(abs).Region()) }

func (p *planner) listProgram(entry string) bool {
	at := p.host.Resolve(entry)
	file := at.Path
	if !p.executable(file) || denied(p.Tree.At(entry)) || p.Tree.At(file).Region().Backing != policy.BackedByHost {
		return false
	}
	switch {
	case p.inBinDir(file):
		// The file comes back under its listed name alone, where that is possible.
		if p.inBinDir(entry) {
			file = entry
		}
		if !slices.Contains(p.Files.Programs, file) {
			p.Files.Mounts = append(p.Files.Mounts, protocol.Mount{
				Path: file, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, Source: p.host.Source(at.Path), File: true,
			})
		}
	case p.inBinDir(entry):
		p.Files.Links = append(p.Files.Links, protocol.Link{Path: entry, Target: file})
	}
	p.Files.Programs = append(p.Files.Programs, file)
	// The kernel checks the dynamic loader as it does the program. A program can name
	// any file as its loader, so the policy decides.
	if loader := p.host.Resolve(elfinfo.Loader(p.host.Source(at.Path))); loader.Err == nil && loader.Type == unix.S_IFREG &&
		p.Decider.Decide(policy.Access{Verb: policy.Exec, Path: policy.Path(loader.Path)}).ReachesHost() {
		p.Files.Programs = append(p.Files.Programs, loader.Path)
	}
	return true
}
