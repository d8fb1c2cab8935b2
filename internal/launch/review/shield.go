package review

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Shield keeps a workload from answering its own questions, or running code on the host
// through the approver's command. It takes the directories that the policy can write off
// the command's PATH, and returns the files to protect: those that its first two words
// name, which are a program, or an interpreter and its script.
func (a *Approver) Shield(decider *policy.Decider) (protect []string) {
	for _, directory := range filepath.SplitList(os.Getenv("PATH")) {
		real, err := filepath.EvalSymlinks(directory)
		if err == nil && filepath.IsAbs(directory) && !writable(decider, directory) && !writable(decider, real) {
			a.path = append(a.path, directory)
		}
	}
	if a.path == nil {
		// An empty PATH would mean the current directory.
		a.path = []string{"/usr/bin", "/bin"}
	}
	words := strings.Fields(a.Command)
	for _, word := range words[:min(len(words), 2)] {
		word = strings.Trim(word, `"';`)
		if rest, ok := strings.CutPrefix(word, "~/"); ok {
			word = filepath.Join(os.Getenv("HOME"), rest)
		}
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() {
			protect = append(protect, word)
		}
	}
	return protect
}

func writable(decider *policy.Decider, directory string) bool {
	return decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(filepath.Join(directory, "program"))}).ReachesHost()
}
