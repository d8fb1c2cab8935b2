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

	"github.com/sbxc/sbxc/policy"
)

const (
	// maxScanned bounds the names that are looked at beneath one directory.
	maxScanned = 100_000
	// maxDenied is the most credentials that a directory may hold and still be granted.
	maxDenied = 8
)

// credentialNames are files and directories that hold keys or logins, wherever they lie.
var credentialNames = []string{
	".ssh", ".aws", ".gnupg", ".kube", ".env", ".env.*", ".netrc", ".pgpass", ".npmrc", ".pypirc", ".git-credentials", ".vault-token", ".htpasswd",
	"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials", "credentials.json", "credentials.toml", "secrets.json", "secrets.y*ml",
	"token", "auth.json", "*.p12", "*.pfx", "*.jks", "*.kdbx", "*.tfstate",
}

// harmlessNames match those patterns, and hold none.
var harmlessNames = []string{".env.example", ".env.sample", ".env.template", ".env.dist"}

// unscanned are directories of other people's code and of tests, whose keys are samples.
var unscanned = []string{".git", "node_modules", "site-packages", "vendor", "test", "tests", "testdata", "fixtures"}

// scan is what a search for credentials found beneath a directory.
type scan struct {
	found    []string
	complete bool
}

// holdsCredentials errs toward yes for a directory that is too large to search.
func (p *proposer) holdsCredentials(abs string) bool {
	return p.nearStore(abs) || len(p.scan(abs).found) > 0 || !p.scan(abs).complete
}

// nearStore reports whether a well-known store lies in a directory, or would if it existed.
func (p *proposer) nearStore(abs string) bool {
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
	// The callback passes over what cannot be read, which the command cannot read either.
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
	named := !slices.Contains(harmlessNames, name) && slices.ContainsFunc(credentialNames, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
	switch extension := path.Ext(name); {
	// Packages of code are called token and credentials too.
	case entry.IsDir():
		return named && name[0] == '.'
	case !entry.Type().IsRegular():
		return false
	case name == ".npmrc":
		return holds(abs, "_auth") || holds(abs, "_password")
	case extension == ".pem" || extension == ".key":
		return holds(abs, "PRIVATE KEY")
	}
	return named
}

func holds(abs, mark string) bool {
	file, err := os.Open(abs)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	return bytes.Contains(head, []byte(mark))
}

// denyCredentials hides those in the directories that had to be granted whole, the workspace
// above all, unless the command used them.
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
			case p.baseHas(name) || !p.decider.Decide(policy.Access{Verb: policy.Read, Path: name}).ReachesHost():
			case slices.ContainsFunc(p.needs, func(n need) bool { return n.Path != "" && policy.Within(p.Layout.Resolve(n.Path), abs) }):
				p.notes = with(p.notes, fmt.Sprintf("%s looks like a credential, and stays readable because the command used it", name))
			case p.try(func(d *draft) { d.grant(policy.PathDeny, name) }) != "":
				p.notes = with(p.notes, fmt.Sprintf("%s looks like a credential, and no rule can name it; move it away", name))
			}
		}
	}
}
