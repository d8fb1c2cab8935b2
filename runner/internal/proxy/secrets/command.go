package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

const commandTimeout = 30 * time.Second

// command returns a secret's value. It runs outside the sandbox, also while the
// workload does, so nothing that decides what it runs may be the workload's to change.
type command struct {
	// words begin with the program's absolute path.
	words []string
	env   []string
}

// prepare finds a command's program, once for the whole run, and refuses one that
// the workload could rewrite for this run or the next.
func (s Source) prepare(words []string) (*command, error) {
	words = slices.Clone(words)
	for i, word := range words {
		if strings.HasPrefix(word, "./") || strings.HasPrefix(word, "~/") {
			words[i] = s.Layout.Expand(policy.Path(word))
		}
	}
	var host hostpath.Resolver
	all := slices.DeleteFunc(filepath.SplitList(s.Getenv("PATH")), func(directory string) bool { return !filepath.IsAbs(directory) })
	// An active virtual environment or node_modules/.bin puts the workspace on PATH.
	safe := slices.DeleteFunc(slices.Clone(all), func(directory string) bool {
		return s.changeable(host.Resolve(filepath.Join(directory, "any program"))) != ""
	})
	path := cmp.Or(strings.Join(safe, ":"), "/usr/bin:/bin")
	program, err := lookPath(words[0], append(filepath.SplitList(path), all...))
	if err != nil {
		return nil, err
	}
	words[0] = program
	// Data that a command reads, such as a token file, is not the sandbox's to change either.
	for _, word := range words {
		if !filepath.IsAbs(word) {
			continue
		}
		if file := host.Resolve(word); file.Err == nil && !file.IsFolder() {
			if part := s.changeable(file); part != "" {
				return nil, fmt.Errorf("its command runs on the host and uses %s, which the sandbox can change; add it to paths.protect", part)
			}
		}
	}
	return &command{words: words, env: append(slices.Clone(s.Environ), "PATH="+path, "PWD=/")}, nil
}

func lookPath(name string, directories []string) (string, error) {
	if strings.Contains(name, "/") {
		return filepath.Join("/", name), nil
	}
	for _, directory := range directories {
		if program, err := exec.LookPath(filepath.Join(directory, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH", name)
}

// changeable returns a link on the way to a file, or the file, that the sandbox can write.
func (s Source) changeable(file hostpath.Resolved) policy.Path {
	for _, link := range append(file.Links, hostpath.Link{Path: file.Path}) {
		if path := s.Layout.Abbreviate(link.Path); s.Decider.Decide(policy.Access{Verb: policy.Write, Path: path}).ReachesHost() {
			return path
		}
	}
	return ""
}

// run starts the command in the root directory, since many programs load code or settings
// from the current one. Its standard error is dropped: it may hold the value.
func (c *command) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var output capped
	process := exec.CommandContext(ctx, c.words[0], c.words[1:]...)
	process.Dir, process.Env, process.Stdout, process.WaitDelay = "/", c.env, &output, time.Second
	if err := process.Run(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return "", fmt.Errorf("%s gave no value within %s", c.words[0], commandTimeout)
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(output) <= largestValue {
		return "", fmt.Errorf("%s failed (%w); run it by itself to see why", c.words[0], err)
	}
	return string(output), nil
}

// capped collects output until it is plainly too long.
type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	if *c = append(*c, p...); len(*c) > largestValue {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}
