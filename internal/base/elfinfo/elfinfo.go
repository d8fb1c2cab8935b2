// Package elfinfo finds the files that the kernel and the dynamic loader need in order
// to start a program.
package elfinfo

import (
	"debug/elf"
	"io"
	"os"
	"slices"
	"strings"
)

// pathMax is the kernel's limit on the length of PT_INTERP.
const pathMax = 4096

// Loader returns the dynamic loader that a program names in PT_INTERP. It returns ""
// for a static program and for a file that is not ELF.
func Loader(program string) string {
	file, err := elf.Open(program)
	if err != nil {
		return ""
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			text, _ := io.ReadAll(io.LimitReader(segment.Open(), pathMax))
			name, _, _ := strings.Cut(string(text), "\x00")
			return name
		}
	}
	return ""
}

// MappedCode lists the files that this process has mapped as code: its own program,
// its loader and its shared libraries.
func MappedCode() ([]string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	var files []string
	for line := range strings.Lines(string(maps)) {
		head, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if file := "/" + rest; rest != "" && strings.Contains(head, " r-xp ") && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files, err
}
