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

// resolveFrom follows a path that may be relative to the workspace.
func (p *Plan) resolveFrom(name string) hostpath.Resolved {
	if !path.IsAbs(name) {
		name = p.Layout.Workspace + "/" + name
	}
	return p.host.Resolve(name)
}

func (p *Plan) executable(abs string) bool {
	c := p.Tree.At(abs)
	return !denied(c) && c.Region().Rights.Has(policy.MayExecute)
}

// filterPath keeps the directories of PATH that hold something executable inside.
func (p *Plan) filterPath() {
	for _, directory := range p.hostPath() {
		at := p.resolveFrom(directory)
		// A directory of the host's that scratch hides is not the directory that PATH means.
		keep := p.executable(at.Path) && p.Tree.At(at.Path).Region().Backing != policy.BackedByScratch
		keep = keep || slices.ContainsFunc(p.Tree.Regions(), func(r *policy.Region) bool {
			return r.Backing == policy.BackedByHost && r.Rights.Has(policy.MayExecute) && path.Dir(r.Path) == at.Path
		})
		if keep && !slices.Contains(p.Path, directory) {
			p.Path = append(p.Path, directory)
			p.need(at)
		}
	}
}

// find returns every program of a name in the directories, as the host sees them.
func (p *Plan) find(name string, directories []string) (found []string) {
	for _, directory := range directories {
		entry := path.Join(p.resolveFrom(directory).Path, name)
		if at := p.host.Resolve(entry); at.Err == nil && at.Type == unix.S_IFREG && unix.Access(p.host.Source(at.Path), unix.X_OK) == nil && !slices.Contains(found, entry) {
			found = append(found, entry)
		}
	}
	return found
}

// OnHost returns the file that a command starts outside the sandbox, if any.
func (p *Plan) OnHost(command string) string {
	if !strings.Contains(command, "/") {
		found := p.find(command, p.hostPath())
		if len(found) == 0 {
			return ""
		}
		return found[0]
	}
	if at := p.resolveFrom(command); at.Err == nil {
		return at.Path
	}
	return ""
}

// CompareCommand warns if a command is another program inside than on the host, and
// has the links to it made.
func (p *Plan) CompareCommand(command string) {
	if strings.Contains(command, "/") {
		if at := p.resolveFrom(command); p.executable(at.Path) {
			p.addLinks(at)
		}
		return
	}
	if p.request.Image != "" {
		return
	}
	host, inside := p.OnHost(command), p.find(command, p.Path)
	if len(inside) > 0 && p.host.Resolve(host).Path != p.host.Resolve(inside[0]).Path {
		p.warn("%s is %s in the sandbox, but %s on the host; to use that one, extend its preset or add its directory to paths.execute", command, inside[0], host)
	}
}

func (p *Plan) addLinks(at hostpath.Resolved) {
	for _, link := range at.Links {
		if c := p.Tree.At(link.Path); !denied(c) && c.Region().Backing == policy.BackedByNothing {
			p.Files.Links = append(p.Files.Links, protocol.Link(link))
		}
	}
}

// limitPrograms empties the bin directories, puts the listed programs back, and names
// the files that Landlock is to let be executed.
func (p *Plan) limitPrograms() {
	names := p.request.Manifest.Files.Programs
	if names == nil {
		return
	}
	p.Files.Programs = []string{}
	directories := slices.Clone(p.Path)
	for i, m := range p.Files.Mounts {
		if p.inBinDir(m.Path) && p.Tree.At(m.Path).Region().Path == m.Path {
			p.Files.Mounts[i] = protocol.Mount{Path: m.Path, Backing: policy.BackedByNothing, Rights: policy.MayRead}
			directories = append(directories, m.Path)
		}
	}
	for _, name := range names {
		entries := p.find(name, directories)
		if strings.Contains(name, "/") {
			abs := p.Layout.Expand(policy.Path(name))
			entries = p.find(path.Base(abs), []string{path.Dir(abs)})
		}
		listed := 0
		for _, entry := range entries {
			if p.listProgram(entry) {
				listed++
			}
		}
		if listed == 0 {
			p.warn("programs lists %s, which is in no directory that the sandbox may execute", name)
		}
	}
}

func (p *Plan) inBinDir(abs string) bool { return p.Tree.IsBinFolder(p.Tree.At(abs).Region()) }

func (p *Plan) listProgram(entry string) bool {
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
