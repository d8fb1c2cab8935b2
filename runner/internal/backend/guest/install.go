// Package guest has what the back ends share that run this binary once more, inside the
// sandbox's file tree. That copy is the guest. It does the work that must happen behind the
// back end's engine: it applies the last layers and executes the command, or it runs a module.
package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/elfinfo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// specFile holds the encoded [Spec].
const specFile = protocol.GuestDir + "/spec"

// Spec is what a guest is told.
type Spec[Config any] struct {
	// Command starts the guest inside the file tree.
	Command  []string
	Config   Config
	Workload confine.Workload
}

// CheckPlan refuses a file tree in which the guest's directory cannot be created.
func CheckPlan(plan *resolve.Plan, backend string) error {
	at := plan.Tree.At(protocol.GuestDir)
	if at.Region().Backing != policy.BackedByNothing || at.Guard().Denies() {
		return fmt.Errorf("%s needs a /dev of its own; name single devices in paths, not all of /dev", backend)
	}
	return nil
}

// IsKernels reports whether a path belongs to the kernel, so that a back end with its own kernel has its own file there.
func IsKernels(abs string) bool {
	return policy.Within(abs, "/proc") || policy.Within(abs, "/sys") || policy.Within(abs, "/dev") && !policy.Within(abs, "/dev/shm")
}

// RealPath follows the links in a path, if it exists.
func RealPath(name string) string {
	resolved, _ := filepath.EvalSymlinks(name)
	return cmp.Or(resolved, name)
}

// Visibility says whether Landlock lets the confined process use the guest's files.
type Visibility bool

// A guest that confines itself and then executes the command has Hidden files. A guest
// that is itself the confined process needs them Visible.
const (
	Hidden  Visibility = false
	Visible Visibility = true
)

// Install adds to a launch the mounts of this binary, of the libraries that it has loaded,
// and of its [Spec]. The spec also becomes the launch's back-end configuration.
func Install[Config any](launch *protocol.Launch, config Config, visibility Visibility) error {
	files := &launch.Files
	command, err := ownCommand(func(source, target string) {
		files.Mounts = append(files.Mounts, protocol.Mount{
			Path: target, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, Source: source, File: true, Closed: visibility == Hidden,
		})
		if files.Programs != nil && visibility == Visible {
			files.Programs = append(files.Programs, target)
		}
	})
	if err != nil {
		return err
	}
	launch.Backend.Config = protocol.Encode(&Spec[Config]{Command: append(command, launch.Backend.Name), Config: config, Workload: *confine.WorkloadOf(launch)})
	files.Mounts = append(files.Mounts, protocol.Mount{
		Path: specFile, Backing: policy.BackedByRunner, Rights: policy.MayRead, File: true, Content: launch.Backend.Config, Closed: visibility == Hidden,
	})
	return nil
}

// SpecOf returns the spec that [Install] left in a launch. Init uses it.
func SpecOf[Config any](launch *protocol.Launch) (*Spec[Config], error) {
	return protocol.Decode[Spec[Config]](launch.Backend.Config)
}

// ReadSpec returns the spec from its file. The guest uses it.
func ReadSpec[Config any]() (*Spec[Config], error) {
	data, err := os.ReadFile(specFile)
	if err != nil {
		return nil, err
	}
	return protocol.Decode[Spec[Config]](data)
}

// CommandWith returns the command that starts the guest with arguments for its RunGuest.
func (s *Spec[Config]) CommandWith(args ...string) []string { return slices.Concat(s.Command, args) }

// ownCommand calls mount for each file that this program needs, and returns the command
// that starts it from those mounts.
func ownCommand(mount func(source, target string)) ([]string, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program's file: %w", err)
	}
	mount(program, protocol.GuestProgram)
	loader := elfinfo.Loader(program)
	if loader == "" {
		return []string{protocol.GuestProgram}, nil
	}
	loader, err = filepath.EvalSymlinks(loader)
	mapped, mapErr := elfinfo.MappedCode()
	if err := errors.Join(err, mapErr); err != nil {
		return nil, fmt.Errorf("cannot find this program's libraries: %w", err)
	}
	var libraries []string
	for _, file := range mapped {
		if file != program && !sameFile(file, loader) {
			libraries = append(libraries, path.Join(protocol.GuestDir, path.Base(file)))
			mount(file, libraries[len(libraries)-1])
		}
	}
	const guestLoader = protocol.GuestDir + "/ld.so"
	mount(loader, guestLoader)
	return []string{guestLoader, "--preload", strings.Join(libraries, " "), protocol.GuestProgram}, nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
