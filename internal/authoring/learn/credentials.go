package learn

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

const (
	// maxScanned bounds the entries that are examined beneath one directory.
	maxScanned = 100_000
	// maxDenied is the most credentials that a directory may contain and still be granted.
	maxDenied = 8
)

// unscanned are directories of third-party code and of tests, whose keys are samples.
var unscanned = []string{".git", "node_modules", "site-packages", "vendor", "test", "tests", "testdata", "fixtures"}

// scan is what a search for credentials found beneath a directory.
type scan struct {
	found    []string
	complete bool
}

// mayContainCredentials reports whether a directory may contain credentials. It assumes so if the
// directory is too large to search.
func (p *proposer) mayContainCredentials(abs string) bool {
	return p.containsStore(abs) || len(p.scan(abs).found) > 0 || !p.scan(abs).complete
}

// containsStore reports whether the path of a well-known credential store is beneath a directory,
// whether or not the store exists.
func (p *proposer) containsStore(abs string) bool {
	return slices.ContainsFunc(p.presets[secretsPreset].Paths, func(rule policy.PathRule) bool {
		fixed, _ := rule.Path.Fixed()
		return fixed != "" && policy.Within(p.Layout.Resolve(fixed), abs)
	})
}

func (p *proposer) scan(abs string) scan {
	if known, ok := p.scans[abs]; ok {
		return known
	}
	s, left := scan{}, maxScanned
	// The callback skips what cannot be read, which the command cannot read either.
	_ = filepath.WalkDir(abs+"/", func(name string, entry fs.DirEntry, err error) error {
		switch left--; {
		case left < 0:
			return fs.SkipAll
		case err != nil || name == abs+"/":
		case isCredential(name, entry):
			if s.found = append(s.found, name); entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir() && slices.Contains(unscanned, entry.Name()):
			return fs.SkipDir
		}
		return nil
	})
	s.complete = left >= 0
	p.scans[abs] = s
	return s
}

func isCredential(abs string, entry fs.DirEntry) bool {
	name := entry.Name()
	named := knownpaths.IsCredentialName(name)
	switch extension := path.Ext(name); {
	// Source packages are also named token or credentials, so only hidden directories count.
	case entry.IsDir():
		return named && name[0] == '.'
	case !entry.Type().IsRegular():
		return false
	case name == ".npmrc":
		return startContains(abs, "_auth") || startContains(abs, "_password")
	case extension == ".pem" || extension == ".key":
		return startContains(abs, "PRIVATE KEY")
	}
	return named
}

// startContains reports whether the first 64 KiB of a file contain a marker.
func startContains(abs, marker string) bool {
	file, err := os.Open(abs)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return bytes.Contains(head, []byte(marker))
}

// denyCredentials denies the credentials in the workspace and in other directories that had
// to be granted whole, unless the command used them.
func (p *proposer) denyCredentials() {
	var directories []string
	for _, rule := range p.draft.paths {
		if rule.Path.IsFolder() && rule.Kind != policy.PathState {
			directories = with(directories, p.Layout.Resolve(rule.Path))
		}
	}
	if p.Base == nil {
		directories = with(directories, p.Layout.Workspace)
	}
	for _, directory := range directories {
		for _, abs := range p.scan(directory).found {
			name := p.Layout.Abbreviate(abs)
			switch {
			case p.baseAllowsRead(name) || !p.decider.Decide(policy.Access{Verb: policy.Read, Path: name}).ReachesHost():
			case slices.ContainsFunc(p.needs, func(n need) bool { return n.Path != "" && policy.Within(p.Layout.Resolve(n.Path), abs) }):
				p.notes = with(p.notes, fmt.Sprintf("%s looks like a credential, and stays readable because the command used it", name))
			case p.try(func(d *draft) { d.grant(policy.PathDeny, name) }) != "":
				p.notes = with(p.notes, fmt.Sprintf("%s looks like a credential, but no rule can express its path; move it elsewhere", name))
			}
		}
	}
}
