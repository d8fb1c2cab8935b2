package confine

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// LookPath finds the command on the workload's PATH, in the sandbox's file tree.
func (w *Workload) LookPath() (string, error) {
	name := w.Args[0]
	isPath := strings.Contains(name, "/")
	dirs := []string{""}
	if !isPath {
		dirs = nil
		for _, variable := range w.Env {
			if list, ok := strings.CutPrefix(variable, "PATH="); ok {
				dirs = strings.Split(list, ":")
			}
		}
	}
	for _, dir := range dirs {
		program := name
		if dir != "" {
			program = path.Join(dir, name)
		}
		abs := program
		if !path.IsAbs(abs) {
			abs = w.Dir + "/" + program
		}
		var stat unix.Stat_t
		if unix.Stat(abs, &stat) == nil && (isPath || stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0) {
			return program, nil
		}
	}
	return "", &protocol.Failure{Stage: protocol.StageLookup, Message: name + " was not found"}
}
