package workspace

import (
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/resolve"
	"github.com/sbxc/sbxc/runner/internal/workspace/git/gitconfig"
)

// People keep their identity for some directories in a file that ~/.gitconfig includes. Git skips a file that it
// cannot find, and would commit under the wrong name. Such a file may hold tokens too, so it stays hidden, and git
// gets copies that have only its preferences. Git itself then evaluates the conditions of the includes.

// These bound the files that are copied.
const maxGitConfigs, maxGitConfigSize = 64, 1 << 20

var globalGitConfigs = []policy.Path{"~/.config/git/config", "~/.gitconfig"}

// gitConfigCopier writes the copies, which are named by their numbers in dir.
type gitConfigCopier struct {
	*resolve.Plan
	host   hostpath.Resolver
	dir    string
	copies [][]byte
	// numbers has the number of each file's copy.
	numbers map[string]int
	// hidesInclude says that an included file cannot be read in the sandbox.
	hidesInclude bool
}

// CopyGitIncludes adds the copies to a plan, if they are needed, and returns the variables that lead git to them.
// configHome is the caller's XDG_CONFIG_HOME.
func CopyGitIncludes(plan *resolve.Plan, configHome string) map[string]string {
	c := &gitConfigCopier{Plan: plan, dir: resolve.RunnerDir(plan.Tree), copies: [][]byte{nil}, numbers: map[string]int{}}
	if c.dir == "" {
		return nil
	}
	c.addConfigHome(path.Clean(configHome))
	for _, name := range globalGitConfigs {
		abs := c.Layout.Expand(name)
		// git config --global would change the copy, so a file that may be written is left as it is.
		if c.reaches(policy.Write, abs) {
			return nil
		} else if c.reaches(policy.Read, abs) {
			text := c.translate(abs, true)
			c.copies[0] = append(c.copies[0], text...)
		}
	}
	if !c.hidesInclude {
		return nil
	}
	for i, text := range c.copies {
		plan.AddFile(c.pathOf(i), append([]byte("# sbxc copied these settings. It copies only the preferences of a file that the policy does not grant.\n"), text...))
	}
	return map[string]string{"GIT_CONFIG_GLOBAL": c.pathOf(0)}
}

// addConfigHome includes the settings that git reads from elsewhere than ~/.config outside the sandbox, if the
// policy would let it read them there.
func (c *gitConfigCopier) addConfigHome(dir string) {
	isUsual := func(rule policy.PathRule) bool {
		return rule.Kind == policy.PathRead && rule.Path == globalGitConfigs[0]
	}
	if !path.IsAbs(dir) || c.host.Resolve(dir).Path == c.Layout.Resolve("~/.config") || !slices.ContainsFunc(c.Decider.Policy().Paths, isUsual) {
		return
	}
	entries := []gitconfig.Entry{
		{Key: "core.excludesfile", Value: dir + "/git/ignore"}, {Key: "core.attributesfile", Value: dir + "/git/attributes"},
	}
	if copied := c.include(dir, dir+"/git/config"); copied != "" {
		entries = append(entries, gitconfig.Entry{Key: "include.path", Value: copied})
	}
	for _, e := range entries {
		c.copies[0] = e.AppendTo(c.copies[0])
	}
	c.hidesInclude = true
}

// reaches reports whether the policy allows an access to a file of the host's, by its name and at its target.
func (c *gitConfigCopier) reaches(verb policy.Verb, abs string) bool {
	allows := func(abs string) bool {
		return c.Decider.Decide(policy.Access{Verb: verb, Path: policy.Path(abs)}).ReachesHost()
	}
	return allows(path.Clean(abs)) && allows(c.host.Resolve(abs).Path)
}

func (c *gitConfigCopier) pathOf(number int) string {
	return c.dir + "/gitconfig/" + strconv.Itoa(number)
}

// translate returns a file's settings, with its includes leading to their copies.
func (c *gitConfigCopier) translate(abs string, whole bool) (text []byte) {
	for _, e := range readGitConfig(c.host.Resolve(abs).Path) {
		if pattern := e.Pattern(); pattern == "include.path" || pattern == "includeif.*.path" {
			// Git takes ./ in a condition for the directory of the file.
			for _, condition := range []string{"includeif.gitdir:", "includeif.gitdir/i:"} {
				if rest, ok := strings.CutPrefix(e.Key, condition+"./"); ok {
					e.Key = condition + path.Dir(c.host.Resolve(abs).Path) + "/" + rest
				}
			}
			if e.Value = c.include(abs, e.Value); e.Value != "" {
				text = e.AppendTo(text)
			}
		} else if whole || e.IsPreference() {
			text = e.AppendTo(text)
		}
	}
	return text
}

// include returns the path that takes the place of an included file, or "" to leave it out.
func (c *gitConfigCopier) include(from, name string) string {
	abs := name
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		abs = c.Layout.Home + "/" + rest
	} else if !path.IsAbs(name) {
		abs = path.Dir(from) + "/" + name
	}
	at := c.host.Resolve(abs)
	if at.Err != nil || at.Type != unix.S_IFREG {
		return abs
	}
	readable := c.reaches(policy.Read, abs)
	// The workload may change such a file, or its includes, so git must read it for itself.
	if readable && c.reaches(policy.Write, at.Path) {
		return abs
	}
	if c.hidesInclude = c.hidesInclude || !readable; c.Tree.At(at.Path).Guard().Denies() || c.Tree.At(path.Clean(abs)).Guard().Denies() {
		return ""
	}
	number, known := c.numbers[abs]
	if !known && len(c.copies) < maxGitConfigs {
		number = len(c.copies)
		c.copies, c.numbers[abs] = append(c.copies, nil), number
		text := c.translate(abs, readable)
		c.copies[number] = text
	} else if !known {
		return abs
	}
	return c.pathOf(number)
}

// readGitConfig returns the settings before any error, which git reports outside too. It follows no link, since
// the path was judged as it is.
func readGitConfig(abs string) []gitconfig.Entry {
	fd, err := hostpath.Open(unix.AT_FDCWD, abs, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), abs)
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxGitConfigSize))
	entries, _ := gitconfig.Parse(text)
	return entries
}
