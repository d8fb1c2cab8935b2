package secrets

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode"

	"github.com/sbxc/sbxc/policy"
)

const largestValue = 64 << 10

// Source is the host's side of a run, where secrets come from.
type Source struct {
	Decider *policy.Decider
	Layout  policy.Layout
	// Getenv reads the caller's environment.
	Getenv func(string) string
	// Environ is all of it, for commands.
	Environ []string
}

// read returns a secret's value. The command is nil unless that is its source.
func (s Source) read(ctx context.Context, secret *policy.Secret, command *command) (string, error) {
	var value, from string
	var err error
	switch {
	case command != nil:
		from = "the output of " + secret.Command[0]
		value, err = command.run(ctx)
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
