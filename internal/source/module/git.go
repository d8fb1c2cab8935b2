package module

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/modlock"
)

// clone is a temporary bare repository. Nothing is checked out, so no filter runs.
type clone struct {
	ctx context.Context
	dir string
	url string
}

// errNoCommit means that the repository answered, but does not have what was asked for.
var errNoCommit = errors.New("the repository has no such tag, branch or commit")

// download returns the files of a module at a commit, or if that is empty at the module's ref.
func download(ctx context.Context, source modlock.Source, commit string) (*vendored, error) {
	dir, err := os.MkdirTemp("", "sbxc-get-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	c := &clone{ctx: ctx, dir: dir, url: source.URL}
	if commit, err = c.fetch(cmp.Or(commit, source.Ref)); err != nil {
		return nil, err
	}
	files, err := c.readTree(commit)
	if err != nil {
		return nil, err
	}
	sums := modlock.NewSums(files)
	files[modlock.SumsName] = sums
	return &vendored{Entry: modlock.Entry{Source: source, Commit: commit, Digest: sums.Digest(), Directory: source.DirectoryName()}, files: files}, nil
}

// fetch fetches a tag, a branch or a commit, and returns the commit's full name.
func (c *clone) fetch(ref string) (commit string, err error) {
	object, format := ref, ref
	if !modlock.IsCommit(ref) {
		if object, format, err = c.lookUp(ref); err != nil {
			return "", err
		}
	}
	initialise := []string{"init", "--quiet", "--bare", "--template=", "--object-format=sha1"}
	if len(format) == 64 {
		initialise[len(initialise)-1] = "--object-format=sha256"
	}
	if _, err := c.run(initialise...); err != nil {
		return "", err
	}
	fetch := []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules"}
	if modlock.IsCommit(object) {
		_, err = c.run(append(fetch, "--depth=1", "--", c.url, object)...)
	}
	// No server hands out a commit by an abbreviated name, and some do not by its full name.
	if !modlock.IsCommit(object) || err != nil {
		if _, err := c.run(append(fetch, "--", c.url, "+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")...); err != nil {
			return "", err
		}
	}
	commit, err = c.run("rev-parse", "--verify", "--quiet", object+"^{commit}")
	if err != nil || modlock.IsCommit(ref) && commit != ref {
		return "", cmp.Or(c.ctx.Err(), errNoCommit)
	}
	return commit, nil
}

// lookUp returns the object that a ref names, or the ref itself if it can be an abbreviated commit.
// A tag wins over a branch, as in git. example is any object name, and shows the repository's hash.
func (c *clone) lookUp(ref string) (object, example string, err error) {
	names := []string{"refs/tags/" + ref, "refs/heads/" + ref}
	if ref == modlock.DefaultRef || strings.HasPrefix(ref, "refs/") {
		names = []string{ref}
	}
	listing, err := c.run(append([]string{"ls-remote", "--", c.url, "HEAD"}, names...)...)
	if err != nil {
		return "", "", err
	}
	objects := map[string]string{}
	for line := range strings.Lines(listing) {
		if object, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); modlock.IsCommit(object) {
			objects[name] = object
		}
	}
	for _, name := range names {
		if object := objects[name]; object != "" {
			return object, object, nil
		}
	}
	if len(ref) >= 7 && strings.Trim(ref, "0123456789abcdef") == "" {
		return ref, objects["HEAD"], nil
	}
	return "", "", errNoCommit
}

// repositoryVariables would point git at the caller's repository, as they do in a hook.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_NAMESPACE", "GIT_SHALLOW_FILE", "GIT_GRAFT_FILE", "GIT_QUARANTINE_PATH", "GIT_PREFIX",
}

// command prepares the user's git, with the user's configuration, but no hooks and no remote helper.
func (c *clone) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx, "git", append([]string{
		"--git-dir=" + c.dir, "--no-replace-objects", "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false",
		"-c", "gc.auto=0", "-c", "maintenance.auto=false",
	}, args...)...)
	// An ssh control master may keep git's standard error open after git has ended.
	cmd.Dir, cmd.WaitDelay = c.dir, time.Second
	transports := []string{"https", "http", "ssh", "file"}
	if allowed, ok := os.LookupEnv("GIT_ALLOW_PROTOCOL"); ok {
		transports = slices.DeleteFunc(transports, func(name string) bool { return !slices.Contains(strings.Split(allowed, ":"), name) })
	}
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(repositoryVariables, name)
	})
	// A lazy fetch by the repository behind a file URL would run what that repository's configuration names.
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL="+strings.Join(transports, ":"), "GIT_NO_LAZY_FETCH=1")
	return cmd
}

func (c *clone) run(args ...string) (string, error) {
	out, err := c.command(args...).Output()
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case c.ctx.Err() != nil:
		return "", c.ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("fetching needs git; install it, or put it on PATH")
	case exit != nil && len(exit.Stderr) > 0:
		return "", fmt.Errorf("git %s: %s", args[0], bytes.TrimSpace(bytes.ReplaceAll(exit.Stderr, []byte("\r"), nil)))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("git %s: %w", args[0], err)
	}
	return strings.TrimSpace(string(out)), nil
}
