package scaffold

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/shareddirs"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// This file grants what the user has installed or configured in places that no preset knows.

// toolFinder collects the directories that a policy must let execute.
type toolFinder struct {
	decider *policy.Decider
	dirs    []string
}

// addTools grants the toolchains' commands, and the tools on PATH that are links from bin into lib.
func (p *plan) addTools(ctx context.Context, dir string) error {
	decider, err := p.decider(dir)
	if decider == nil {
		return err
	}
	f := toolFinder{decider: decider}
	for _, t := range toolchains {
		if slices.ContainsFunc(p.found, func(d detected) bool { return d.toolchain == t.name }) {
			for _, command := range t.commands {
				f.addCommand(command)
			}
		}
	}
	if p.agent != nil {
		for _, command := range p.agent.commands {
			f.addCommand(command)
		}
	}
	for _, d := range p.found {
		for _, program := range d.programs {
			f.addProgram(program)
		}
	}
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		f.addLinkedTools(bin)
	}
	for _, abs := range f.dirs {
		if !slices.ContainsFunc(f.dirs, func(other string) bool { return other != abs && policy.Within(abs, other) }) {
			p.execute = append(p.execute, string(decider.Tree().Layout().Abbreviate(abs)))
		}
	}
	// Git skips these if they are missing, and would then add files that the user ignores.
	config, _ := os.UserConfigDir()
	for _, setting := range [][2]string{{"core.excludesFile", config + "/git/ignore"}, {"core.attributesFile", config + "/git/attributes"}, {"commit.template", ""}} {
		// The conditions of includes depend on the directory. The repository's own settings are not read.
		file := cmp.Or(commandOutput(ctx, dir, "git", "config", "--global", "--includes", "--type=path", setting[0]), setting[1])
		if filepath.IsAbs(file) && exists("/", file) && f.lacks(policy.Read, file) {
			p.read = append(p.read, inHome(file))
		}
	}
	return nil
}

// decider returns what the policy allows so far. It is nil if there is no home directory.
func (p *plan) decider(dir string) (*policy.Decider, error) {
	home, _ := os.UserHomeDir()
	layout := policy.Layout{Home: cmp.Or(realPath(home), home), Workspace: realPath(dir)}
	if !filepath.IsAbs(layout.Home) || !filepath.IsAbs(layout.Workspace) {
		return nil, nil
	}
	file, err := lang.Load(FileName, lang.Options{Source: text(p.render())})
	if err != nil {
		return nil, err
	}
	return file.Policies[0].Decider(layout), nil
}

// text is a [lang.Source] in which every file has the same content.
type text []byte

func (text) EvalSymlinks(name string) (string, error) { return name, nil }
func (t text) ReadFile(string) ([]byte, error)        { return t, nil }

// realPath returns "" for a path that leads nowhere.
func realPath(name string) string {
	resolved, _ := filepath.EvalSymlinks(name)
	return resolved
}

// lacks reports whether a grant is all that an access to one of the host's files needs.
func (f *toolFinder) lacks(verb policy.Verb, abs string) bool {
	decision := f.decider.Decide(policy.Access{Verb: verb, Path: policy.Path(abs)})
	return !policy.Path(abs).IsGlob() && (decision.Cause == policy.CauseUngranted || decision.Effect == policy.Allow && decision.Private)
}

func (f *toolFinder) grant(abs string) {
	if !slices.Contains(f.dirs, abs) && !policy.Path(abs).IsGlob() {
		f.dirs = append(f.dirs, abs)
	}
}

// addCommand grants a command, and the directories of programs and libraries that it was installed with.
func (f *toolFinder) addCommand(name string) {
	found, _ := exec.LookPath(name)
	f.addProgram(found)
}

func (f *toolFinder) addProgram(found string) {
	file := realPath(found)
	// A version manager's shim is of no use without the rest of it, which only a preset can know.
	if !filepath.IsAbs(file) || filepath.Base(filepath.Dir(found)) == "shims" || !f.lacks(policy.Exec, file) {
		return
	}
	if packages, _, ok := strings.Cut(file, "/node_modules/"); ok {
		f.grant(packages + "/node_modules")
		return
	}
	prefix := filepath.Dir(filepath.Dir(file))
	if filepath.Base(filepath.Dir(file)) != "bin" || shareddirs.Contains(f.decider.Tree().Layout(), prefix) {
		f.grant(file)
		return
	}
	// Go and a JDK have such a file, and need all of their directory. Any other prefix may hold settings and tokens too.
	if exists(prefix, "VERSION") || exists(prefix, "release") {
		f.grant(prefix)
		return
	}
	for _, name := range []string{"bin", "boot", "include", "lib", "libexec", "pyvenv.cfg"} {
		if exists(prefix, name) {
			f.grant(filepath.Join(prefix, name))
		}
	}
}

func (f *toolFinder) addLinkedTools(bin string) {
	if bin = realPath(bin); !filepath.IsAbs(bin) || filepath.Base(bin) != "bin" {
		return
	}
	lib := filepath.Join(filepath.Dir(bin), "lib") + "/"
	entries, _ := os.ReadDir(bin)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		target := realPath(filepath.Join(bin, entry.Name()))
		if rest, inLib := strings.CutPrefix(target, lib); inLib && f.lacks(policy.Exec, target) {
			name, _, _ := strings.Cut(rest, "/")
			f.grant(lib + name)
		}
	}
}
