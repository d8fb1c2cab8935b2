package review

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// This file keeps a workload from approving its own requests, and from running code on the
// host through the approver's command.

// CommandFiles returns the files that a run must protect for an approver's command: those
// that its first two words name, which are a program, or an interpreter and its script.
func CommandFiles(command string) (files []string) {
	words := strings.Fields(command)
	for _, word := range words[:min(len(words), 2)] {
		word = strings.Trim(word, `"';`)
		if rest, ok := strings.CutPrefix(word, "~/"); ok {
			word = filepath.Join(os.Getenv("HOME"), rest)
		}
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() {
			files = append(files, word)
		}
	}
	return files
}

// Bind tells the approver which sandbox it answers for. It takes the directories that the
// sandbox can write off the command's PATH.
func (a *Approver) Bind(resolution *runner.Resolution) {
	a.layout = resolution.Layout
	if a.Workspace = resolution.Layout.Workspace; a.Command == "" {
		return
	}
	writable := func(dir string) bool {
		return resolution.Decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(filepath.Join(dir, "program"))}).ReachesHost()
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if real, err := filepath.EvalSymlinks(dir); err == nil && filepath.IsAbs(dir) && !writable(dir) && !writable(real) {
			a.path = append(a.path, dir)
		}
	}
	if a.path == nil {
		// An empty PATH would mean the current directory.
		a.path = []string{"/usr/bin", "/bin"}
	}
}
