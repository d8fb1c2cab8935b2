package gitrules

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitconfig"
)

// builtInStrategies are the merge strategies that come with git. For any other it runs git-merge-NAME.
var builtInStrategies = []string{"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"}

// checkContent checks what a file with a role holds after the change.
func (c *check) checkContent(p place) error {
	content := c.after.read(p.path)
	if len(content) > MaxFileSize {
		return refuse(p.path, "it is larger than %d MiB", MaxFileSize>>20)
	}
	line := strings.TrimRight(string(content), "\r\n")
	switch p.role {
	case config:
		return c.checkConfig(p)
	case dotGit:
		return c.checkPointer(p, line)
	case commonDir:
		if path.Base(path.Dir(p.gitDir)) != "worktrees" || len(content) > 0 && line != "../.." {
			return refuse(p.path, "it would move git's settings and hooks")
		}
	case hookCopy:
		return c.checkHookCopy(p, c.after.mode(p.path))
	case todo:
		return checkTodo(p, c.before.read(p.path), content)
	case strategy:
		return checkStrategy(p, line)
	case options:
		entries, err := gitconfig.Parse(content)
		if err != nil {
			return refuse(p.path, "%v", err)
		}
		for _, e := range entries {
			if err := checkStrategy(p, e.Value); err != nil && e.Key == "options.strategy" {
				return err
			}
		}
	case hooksDir, hook, oldRemote:
		return refuse(p.path, "git would take it for a part of its settings")
	case ordinary, lock:
	}
	return nil
}

func checkStrategy(p place, name string) error {
	if !slices.Contains(builtInStrategies, name) {
		return refuse(p.path, "the merge strategy %q does not come with git", name)
	}
	return nil
}

// checkTodo refuses a list of steps with an exec line that the old one did not have as often.
func checkTodo(p place, old, content []byte) error {
	left := map[string]int{}
	for _, line := range execLines(old) {
		left[line]++
	}
	for _, line := range execLines(content) {
		if left[line]--; left[line] < 0 {
			return refuse(p.path, "git would run the new step %q", line)
		}
	}
	return nil
}

func execLines(todo []byte) (lines []string) {
	for line := range strings.Lines(string(todo)) {
		// Git writes the short form out in full, or the reverse, when it saves the list.
		line = strings.Trim(line, " \t\r\n")
		for _, word := range []string{"exec", "x"} {
			if command, ok := strings.CutPrefix(line, word); ok {
				lines = append(lines, "exec "+strings.TrimLeft(command, " \t"))
			}
		}
	}
	return lines
}

// checkHookCopy lets git check out, in a new worktree, the hooks that the host's worktree has already.
func (c *check) checkHookCopy(p place, mode uint32) error {
	content := c.after.read(p.path)
	for _, dir := range p.hooks.Originals {
		original := path.Join(dir, p.beneath)
		if have := c.before.mode(original); isRegular(have) && (have&0o111 != 0 || mode&0o111 == 0) && (len(content) == 0 || bytes.Equal(content, c.before.read(original))) {
			return nil
		}
	}
	return refuse(p.path, "%s leads there, and the host's worktree has no such hook", c.describe(p.hooks.Dependency))
}
