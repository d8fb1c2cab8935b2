package resolve

import (
	"fmt"
	"os"
	"path/filepath"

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
// mount points and state. It is the only function of this package that changes anything.
func (p *Plan) CreateDirs() error {
	for _, dir := range p.missing {
		if err := mkdirAll(dir.path, dir.mode); err != nil {
			return dir.wrap(err)
		}
	}
	return nil
}

// mkdirAll follows no link, since a workload that runs beside this launch could have
// replaced a name with one.
func mkdirAll(abs string, mode uint32) error {
	parent, err := hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
	if os.IsNotExist(err) {
		if err = mkdirAll(filepath.Dir(abs), mode); err == nil {
			parent, err = hostpath.Open(unix.AT_FDCWD, filepath.Dir(abs), unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	if err := unix.Mkdirat(parent, filepath.Base(abs), mode); !os.IsExist(err) {
		return err
	}
	return nil
}
