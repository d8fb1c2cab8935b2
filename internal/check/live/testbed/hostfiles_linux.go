package testbed

import (
	"debug/elf"
	"os"
	"path"

	"github.com/sbxc/sbxc/internal/base/elfinfo"
)

// RequiredHostFiles lists the host files that a testbed needs: the harmless devices, and the
// files needed to execute this program again as a sandbox's init.
func RequiredHostFiles() []string {
	names := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	if loader := elfinfo.Loader("/proc/self/exe"); loader != "" {
		names = append(append(names, loader, "/etc/ld.so.cache"), ownLibraries()...)
	}
	var present []string
	for _, name := range names {
		if _, err := os.Stat(name); err == nil {
			present = append(present, name)
		}
	}
	return present
}

// ownLibraries returns the loaded libraries, by the names that the loader looks for.
func ownLibraries() (names []string) {
	files, _ := elfinfo.MappedCode()
	for _, file := range files {
		if library, err := elf.Open(file); err == nil {
			if own, _ := library.DynString(elf.DT_SONAME); len(own) > 0 {
				names = append(names, path.Join(path.Dir(file), own[0]))
			}
			library.Close()
		}
	}
	return names
}
