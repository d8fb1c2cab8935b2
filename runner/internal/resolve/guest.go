package resolve

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/elfinfo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// AddGuest brings this binary into the tree, with the libraries that it has loaded,
// and fills in the command that starts it there.
func (p *Plan) AddGuest(guest *protocol.Guest) error {
	if p.Tree.At(protocol.GuestDir).Region().Backing != policy.BackedByNothing || denied(p.Tree.At(protocol.GuestDir)) {
		return fmt.Errorf("%s needs a /dev of its own; name single devices in paths, not all of /dev", guest.Engine)
	}
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program's file: %w", err)
	}
	add := func(source, inside string) string {
		p.Files.Mounts = append(p.Files.Mounts, protocol.Mount{
			Path: inside, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, Source: source, File: true, Closed: guest.OCI(),
		})
		if p.Files.Programs != nil && !guest.OCI() {
			p.Files.Programs = append(p.Files.Programs, inside)
		}
		return inside
	}
	guest.Command = []string{add(program, protocol.GuestProgram)}
	if guest.OCI() {
		p.Files.Runtime = guest.Engine
		p.Files.Dirs = append(p.Files.Dirs, protocol.GuestPins, protocol.GuestReports)
	}
	loader := elfinfo.Loader(program)
	if loader == "" {
		return nil
	}
	libraries, err := loadedLibraries(program)
	// The loader's own file is no library to preload.
	loader = p.machine.Resolve(loader).Path
	libraries = slices.DeleteFunc(libraries, func(library string) bool { return library == loader })
	for i, library := range libraries {
		libraries[i] = add(library, path.Join(protocol.GuestDir, path.Base(library)))
	}
	guest.Command = []string{add(loader, protocol.GuestDir+"/ld.so"), "--preload", strings.Join(libraries, " "), protocol.GuestProgram}
	return err
}

// loadedLibraries lists the files that this process has mapped as code.
func loadedLibraries(program string) (libraries []string, err error) {
	libraries, err = elfinfo.MappedCode()
	libraries = slices.DeleteFunc(libraries, func(file string) bool { return file == program })
	if len(libraries) == 0 {
		err = errors.Join(err, errors.New("cannot find this program's libraries in /proc/self/maps"))
	}
	return libraries, err
}
