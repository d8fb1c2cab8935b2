package gitrev

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// git prepares a command that only reads objects. With every transport off, a
// partial clone cannot fetch, which would run what the repository's config names.
func git(root string, args ...string) *exec.Cmd {
	cmd := exec.Command("git", append([]string{"--no-replace-objects", "-c", "core.fsmonitor=false"}, args...)...)
	cmd.Dir = root
	// A hook's environment names its repository by paths that are valid only in the hook's working directory.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE"}, name)
	})
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0", "LC_ALL=C")
	return cmd
}

// gitLine runs a git command that prints one line, and returns that line.
func gitLine(root string, args ...string) (string, error) {
	out, err := git(root, args...).Output()
	var exit *exec.ExitError
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("reading a revision needs git; install it, or put it on PATH")
	case errors.As(err, &exit) && len(exit.Stderr) > 0:
		return "", fmt.Errorf("git: %s", bytes.TrimSpace(exit.Stderr))
	}
	return strings.TrimSpace(string(out)), err
}

// objects reads a repository's objects through one git process.
type objects struct {
	cmd     *exec.Cmd
	request io.WriteCloser
	reply   *bufio.Reader
	// small keeps the objects that many policies may read again, such as a shared parent.
	small map[string][]byte
}

// maxObjectBytes is above the size limits on a policy and on a bundle's files.
const maxObjectBytes = 256 << 20

const maxKeptBytes = 64 << 10

func openObjects(root string, options ...string) (*objects, error) {
	cmd := git(root, append(options, "cat-file", "--batch")...)
	request, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	reply, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &objects{cmd, request, bufio.NewReader(reply), map[string][]byte{}}, cmd.Start()
}

var errNoObject = errors.New("this clone lacks its content; fetch it, or clone without --filter")

func (o *objects) read(id string) ([]byte, error) {
	if data, ok := o.small[id]; ok {
		return slices.Clone(data), nil
	}
	if _, err := fmt.Fprintln(o.request, id); err != nil {
		return nil, errNoObject
	}
	header, _ := o.reply.ReadString('\n')
	var kind string
	var size int64
	if _, err := fmt.Sscanln(header, &id, &kind, &size); err != nil {
		return nil, errNoObject
	}
	if size > maxObjectBytes {
		_, err := io.CopyN(io.Discard, o.reply, size+1)
		return nil, errors.Join(fmt.Errorf("it is larger than %d MiB", maxObjectBytes>>20), err)
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(o.reply, data); err != nil {
		return nil, errNoObject
	}
	if size <= maxKeptBytes {
		o.small[id] = slices.Clone(data[:size])
	}
	return data[:size], nil
}

func (o *objects) close() error {
	return errors.Join(o.request.Close(), o.cmd.Wait())
}
