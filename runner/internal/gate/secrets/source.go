package secrets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/sbxc/sbxc/policy"
)

const (
	largestValue   = 64 << 10
	commandTimeout = 30 * time.Second
)

// Source is the host's side of a run, where secrets come from.
type Source struct {
	Decider *policy.Decider
	Layout  policy.Layout
	// Getenv reads the caller's environment.
	Getenv func(string) string
}

// check refuses a command that the workload could rewrite, for this run or the
// next, since the command runs outside the sandbox.
func (s Source) check(secret *policy.Secret) error {
	for i, word := range s.arguments(secret) {
		if found, err := exec.LookPath(word); i == 0 && err == nil {
			word = found
		}
		// Data that a command reads, such as a token file, is not the sandbox's to change either.
		resolved, err := filepath.EvalSymlinks(word)
		if !filepath.IsAbs(word) || err != nil {
			continue
		}
		if info, err := os.Stat(resolved); err != nil || !info.Mode().IsRegular() {
			continue
		}
		for _, file := range []string{word, resolved} {
			if path := s.Layout.Abbreviate(file); s.Decider.Decide(policy.Access{Verb: policy.Write, Path: path}).ReachesHost() {
				return fmt.Errorf("its command runs on the host and uses %s, which the sandbox can change; add it to paths.protect", path)
			}
		}
	}
	return nil
}

func (s Source) arguments(secret *policy.Secret) []string {
	words := make([]string, len(secret.Command))
	for i, word := range secret.Command {
		if words[i] = word; strings.HasPrefix(word, "./") || strings.HasPrefix(word, "~/") {
			words[i] = s.Layout.Expand(policy.Path(word))
		}
	}
	return words
}

func (s Source) read(ctx context.Context, secret *policy.Secret) (string, error) {
	var value, from string
	var err error
	switch {
	case len(secret.Command) > 0:
		from = "the output of " + secret.Command[0]
		value, err = run(ctx, s.arguments(secret))
	case secret.File != "":
		from = string(secret.File)
		value, err = readFile(s.Layout.Expand(secret.File))
	default:
		from, value = "the variable "+secret.Env, s.Getenv(secret.Env)
	}
	switch trimmed := strings.TrimSpace(value); {
	case err != nil:
		return "", err
	case len(value) > largestValue:
		return "", fmt.Errorf("%s is longer than %d KiB", from, largestValue>>10)
	case trimmed == "" && secret.Env != "":
		return "", fmt.Errorf("%s is not set; export it before the run", from)
	case trimmed == "":
		return "", fmt.Errorf("%s is empty", from)
	case strings.ContainsFunc(trimmed, unicode.IsControl):
		return "", fmt.Errorf("%s has several lines or a control character; give the value alone", from)
	default:
		return trimmed, nil
	}
}

func readFile(name string) (string, error) {
	// Opening a FIFO that has no writer must not hang the run.
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largestValue+1))
	return string(text), err
}

// run starts a command in the root folder, since many programs load code or settings
// from the current one. Its standard error is dropped: it may hold the value.
func run(ctx context.Context, words []string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var output capped
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Dir, command.Stdout, command.WaitDelay = "/", &output, time.Second
	if err := command.Run(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return "", fmt.Errorf("%s gave no value within %s", words[0], commandTimeout)
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) && len(output) <= largestValue {
		return "", fmt.Errorf("%s failed (%w); run it by itself to see why", words[0], err)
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
