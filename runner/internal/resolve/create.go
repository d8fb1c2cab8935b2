package resolve

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// missingDir is a directory that the plan counts on and that may not exist yet.
type missingDir struct {
	path string
	mode uint32
	// context starts the message of an error, and fix, if set, ends it.
	context, fix string
}

func (d missingDir) wrap(err error) error {
	if d.fix != "" {
		return fmt.Errorf("%s: %w; %s", d.context, err, d.fix)
	}
	return fmt.Errorf("%s: %w", d.context, err)
}

// planDir records a directory for [Plan.CreateDirs], and resolves from now on as if it existed.
func (p *planner) planDir(abs string, mode uint32, context string) error {
	dir := missingDir{path: abs, mode: mode, context: context}
	if err := p.host.AssumeDir(abs); err != nil {
		return dir.wrap(err)
	}
	p.missing = append(p.missing, dir)
	return nil
}

// CreateDirs creates the directories that the plan counts on: missing write directories,
// mount points and state. Only this file, seedState and [Plan.ClaimState] change anything on the host.
func (p *Plan) CreateDirs() error {
	if _, err := createDirs(p.missing); err != nil {
		return err
	}
	return seedState(p)
}

// CreateDataDirs creates only those of the directories that are sbxc's own.
func (p *Plan) CreateDataDirs() error {
	if _, err := createDirs(slices.DeleteFunc(slices.Clone(p.missing), func(d missingDir) bool { return d.mode != privateMode })); err != nil {
		return err
	}
	return seedState(p)
}

// StageDirs offers each of the other directories to stage, and creates those that it declines.
// It returns what it created on the host, parents first, even with an error.
func (p *Plan) StageDirs(stage func(abs string) (bool, error)) (created []string, err error) {
	var declined []missingDir
	for _, dir := range p.missing {
		if dir.mode == privateMode {
			continue
		}
		if staged, err := stage(dir.path); err != nil {
			return nil, dir.wrap(err)
		} else if !staged {
			declined = append(declined, dir)
		}
	}
	return createDirs(declined)
}

// privateMode is the mode of the directories that are sbxc's own.
const privateMode = 0o700

func createDirs(dirs []missingDir) (created []string, err error) {
	for _, dir := range dirs {
		if err := mkdirAll(dir.path, dir.mode, &created); err != nil {
			return created, dir.wrap(err)
		}
	}
	return created, nil
}

// mkdirAll follows no link, since a workload that runs beside this launch could have
// replaced a name with one.
func mkdirAll(abs string, mode uint32, created *[]string) error {
	parent, err := hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if os.IsNotExist(err) {
		if err = mkdirAll(filepath.Dir(abs), mode, created); err == nil {
			parent, err = hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	if err := unix.Mkdirat(parent, filepath.Base(abs), mode); err == nil {
		*created = append(*created, abs)
	} else if !os.IsExist(err) {
		return err
	}
	return nil
}
