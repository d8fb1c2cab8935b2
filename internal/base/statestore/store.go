// Package statestore keeps the directories behind paths.state, and says whose they are.
//
// Each owner has a directory state/ID in sbxc's own. It holds a directory for each state path, and a file that
// names the owner. A directory without that file is from version 1, which kept neither tenants apart nor policy
// files that have the same name.
package statestore

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

const (
	ownerFile    = "owner.json"
	ownerVersion = 2
)

// Owner is who a state directory is private to.
type Owner struct {
	// File is the path of the policy's file or bundle. If that is not known, it is the file's name alone.
	File   string `json:"file"`
	Policy string `json:"policy"`
	// Workspace contains no link.
	Workspace string `json:"workspace"`
	Tenant    string `json:"tenant,omitempty"`
}

// NewOwner returns the owner of a run's state. file may be empty.
func NewOwner(p *policy.Policy, file, workspace, tenant string) Owner {
	return Owner{File: cmp.Or(file, p.Origin.File), Policy: p.Name, Workspace: workspace, Tenant: tenant}
}

type ownerRecord struct {
	Version int `json:"version"`
	Owner
}

// Uses reports whether a policy keeps any state.
func Uses(p *policy.Policy) bool {
	return slices.ContainsFunc(p.Paths, func(rule policy.PathRule) bool { return rule.Kind == policy.PathState })
}

// ID returns the name of the owner's directory.
func (o Owner) ID() string {
	return digest(fmt.Sprintf("v%d%q%q%q%q", ownerVersion, o.File, o.Policy, o.Workspace, o.Tenant), 12)
}

// Version1ID returns the name that version 1 gave to the directory of a policy in a workspace.
func Version1ID(p *policy.Policy, workspace string) string {
	return digest(p.Origin.File+"\x00"+p.Name+"\x00"+workspace, 12)
}

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:size])
}

// Store is sbxc's own directory.
type Store string

func (s Store) dir(id string) string { return filepath.Join(string(s), "state", id) }

// Dir returns the directory behind one of an owner's state paths, which is absolute.
func (s Store) Dir(o Owner, path string) string { return filepath.Join(s.dir(o.ID()), digest(path, 8)) }

// Claim makes sure that an owner's directory exists. A new owner without a tenant adopts the directory of
// version 1 that has the given id. For a new owner with a tenant, Claim reports whether there is one.
func (s Store) Claim(o Owner, version1ID string) (left bool, err error) {
	dir := s.dir(o.ID())
	if exists(filepath.Join(dir, ownerFile)) {
		return false, nil
	}
	if o.Tenant == "" {
		// Another run may have adopted it a moment ago.
		if err := os.Rename(s.dir(version1ID), dir); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return false, err
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return false, err
	}
	return exists(s.dir(version1ID)), writeOwner(dir, o)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func writeOwner(dir string, o Owner) error {
	text, err := json.Marshal(ownerRecord{ownerVersion, o})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, ownerFile), append(text, '\n'), 0o600)
}

// Entry is one owner's directory.
type Entry struct {
	ID  string `json:"id"`
	Dir string `json:"directory"`
	// Owner is nil if the directory is assigned to nobody.
	Owner *Owner `json:"owner"`
}

// List returns the directories, ordered by their ids.
func (s Store) List() ([]Entry, error) {
	found, err := os.ReadDir(s.dir(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries := []Entry{}
	for _, f := range found {
		if !f.IsDir() {
			continue
		}
		e := Entry{ID: f.Name(), Dir: s.dir(f.Name())}
		var record ownerRecord
		if text, err := os.ReadFile(filepath.Join(e.Dir, ownerFile)); err == nil && json.Unmarshal(text, &record) == nil {
			e.Owner = &record.Owner
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Assign gives a directory to an owner. If the owner had one, that is kept without an owner, under the
// id that Assign returns.
func (s Store) Assign(id string, to Owner) (displaced string, err error) {
	dir := s.dir(to.ID())
	if id != to.ID() {
		if exists(dir) {
			displaced = digest(rand.Text(), 12)
			if err := os.Rename(dir, s.dir(displaced)); err != nil {
				return "", err
			} else if err := os.RemoveAll(filepath.Join(s.dir(displaced), ownerFile)); err != nil {
				return displaced, err
			}
		}
		if err := os.Rename(s.dir(id), dir); err != nil {
			return displaced, err
		}
	}
	return displaced, writeOwner(dir, to)
}
