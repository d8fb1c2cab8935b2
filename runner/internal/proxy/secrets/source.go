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

const maxValueSize = 64 << 10

// Source describes the host from which secrets are read.
type Source struct {
	Decider *policy.Decider
	Layout  policy.Layout
	// Getenv reads the caller's environment.
	Getenv func(string) string
	// Environ is the caller's whole environment, for commands.
	Environ []string
}

// read returns a secret's value. command is nil unless the secret comes from one.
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
	case len(value) > maxValueSize:
		return "", fmt.Errorf("%s is longer than %d KiB", from, maxValueSize>>10)
	case trimmed == "" && secret.Env != "":
		return "", fmt.Errorf("%s is not set; export it before the run", from)
	case trimmed == "":
		return "", fmt.Errorf("%s is empty", from)
	case strings.ContainsFunc(trimmed, unicode.IsControl):
		return "", fmt.Errorf("%s has several lines or a control character; it must contain only the value", from)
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
	text, err := io.ReadAll(io.LimitReader(file, maxValueSize+1))
	return string(text), err
}
