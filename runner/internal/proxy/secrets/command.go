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

// command is a program that prints a secret's value. It runs outside the sandbox, possibly
// while the workload runs, so the workload must not be able to change what it executes.
type command struct {
	// args starts with the program's absolute path.
	args []string
	env  []string
}

// prepare finds a command's program, once for the whole run, and refuses one that
// the workload could rewrite for this run or the next.
func (s Source) prepare(args []string) (*command, error) {
	args = slices.Clone(args)
	for i, arg := range args {
		if strings.HasPrefix(arg, "./") || strings.HasPrefix(arg, "~/") {
			args[i] = s.Layout.Expand(policy.Path(arg))
		}
	}
	var host hostpath.Resolver
	all := slices.DeleteFunc(filepath.SplitList(s.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	// An active virtual environment or node_modules/.bin puts the workspace on PATH.
	safe := slices.DeleteFunc(slices.Clone(all), func(dir string) bool {
		return s.writablePath(host.Resolve(filepath.Join(dir, "any program"))) != ""
	})
	path := cmp.Or(strings.Join(safe, ":"), "/usr/bin:/bin")
	program, err := lookPath(args[0], append(filepath.SplitList(path), all...))
	if err != nil {
		return nil, err
	}
	args[0] = program
	// The sandbox must not be able to change a file that the command reads either, such as a
	// token file.
	for _, arg := range args {
		if !filepath.IsAbs(arg) {
			continue
		}
		if file := host.Resolve(arg); file.Err == nil && !file.IsDir() {
			if part := s.writablePath(file); part != "" {
				return nil, fmt.Errorf("its command runs on the host and uses %s, which the sandbox can change; add it to paths.protect", part)
			}
		}
	}
	return &command{args: args, env: append(slices.Clone(s.Environ), "PATH="+path, "PWD=/")}, nil
}

func lookPath(name string, dirs []string) (string, error) {
	if strings.Contains(name, "/") {
		return filepath.Join("/", name), nil
	}
	for _, dir := range dirs {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH", name)
}

// writablePath returns the file, or a symbolic link in its path, if the sandbox can write it.
// Otherwise it returns "".
func (s Source) writablePath(file hostpath.Resolved) policy.Path {
	for _, link := range append(file.Links, hostpath.Link{Path: file.Path}) {
		if path := s.Layout.Abbreviate(link.Path); s.Decider.Decide(policy.Access{Verb: policy.Write, Path: path}).ReachesHost() {
			return path
		}
	}
	return ""
}

// run runs the command in the root directory, because many programs load code or settings from
// the current one. Its standard error is discarded, because it may contain the value.
func (c *command) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var output limitedBuffer
	process := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	process.Dir, process.Env, process.Stdout, process.WaitDelay = "/", c.env, &output, time.Second
	if err := process.Run(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return "", fmt.Errorf("%s printed no value within %s", c.args[0], commandTimeout)
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(output) <= maxValueSize {
		return "", fmt.Errorf("%s failed (%w); run it by itself to see why", c.args[0], err)
	}
	return string(output), nil
}

// limitedBuffer collects output, and fails once that exceeds maxValueSize.
type limitedBuffer []byte

func (c *limitedBuffer) Write(p []byte) (int, error) {
	if *c = append(*c, p...); len(*c) > maxValueSize {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}
