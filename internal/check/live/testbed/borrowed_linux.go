package testbed

import (
	"debug/elf"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Borrowings lists the machine's files that a stage cannot do without: the harmless
// devices, and what it takes to start this program again as a sandbox's init.
func Borrowings() []string {
	names := []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	if loader := ownLoader(); loader != "" {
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

func ownLoader() string {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return ""
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			return unix.ByteSliceToString(name)
		}
	}
	return ""
}

// ownLibraries gives the loaded libraries, by the names that the loader looks for.
func ownLibraries() (names []string) {
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		start := strings.Index(line, " /")
		if start < 0 || !strings.Contains(line[:start], " r-xp ") {
			continue
		}
		file := strings.TrimSpace(line[start:])
		if library, err := elf.Open(file); err == nil {
			if own, _ := library.DynString(elf.DT_SONAME); len(own) > 0 {
				names = append(names, path.Join(path.Dir(file), own[0]))
			}
			library.Close()
		}
	}
	return names
}
