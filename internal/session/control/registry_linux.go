// Package control keeps sessions that no client owns, and finds them by name. It is sbxc start, exec, ps and stop.
//
// Each session has a supervisor process, and a directory sessions/NAME in sbxc's state directory. That holds a
// description, and a socket that speaks the protocol of package rpc. The supervisor keeps the directory
// locked, so one that can be locked was left by a supervisor that was killed.
package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/statedir"
)

const descriptionName = "session.json"

// Description is what sbxc ps shows of a session.
type Description struct {
	Name      string `json:"name"`
	Session   string `json:"session"`
	Policy    string `json:"policy"`
	Workspace string `json:"workspace"`
	Tenant    string `json:"tenant,omitempty"`
	// PID is the supervisor's.
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Expires is zero if quota.timeout is unlimited.
	Expires time.Time `json:"expires,omitzero"`
	// Ports has the host's address for each port of network.listen.
	Ports map[uint16]string `json:"ports"`
}

type descriptionFile struct {
	Version int `json:"version"`
	Description
}

func checkName(name string) error {
	if len(name) > 64 || !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`).MatchString(name) {
		return fmt.Errorf("%.80q cannot name a session; use up to 64 letters, digits, dots, dashes and underscores, and start with a letter or a digit", name)
	}
	return nil
}

func registryDir() (string, error) {
	dir, err := statedir.Find(os.Getenv)
	return filepath.Join(dir, "sessions"), err
}

func flock(file *os.File, how int) (err error) {
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	return err
}

func openLocked(name string, how int) (*os.File, error) {
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	} else if err := flock(dir, how); err != nil {
		dir.Close()
		return nil, &fs.PathError{Op: "lock", Path: name, Err: err}
	}
	return dir, nil
}

// sweep removes what killed supervisors have left, and then calls a function with the names that
// remain. No name is claimed meanwhile.
func sweep(registry string, then func(names []string) error) error {
	dir, err := openLocked(registry, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	return then(slices.DeleteFunc(names, func(name string) bool {
		stale, err := openLocked(filepath.Join(registry, name), unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			return false
		}
		defer stale.Close()
		return os.RemoveAll(stale.Name()) == nil
	}))
}

// entry is a session's open directory.
type entry struct{ *os.File }

// claim makes the directory for a name, and locks it.
func claim(name string) (e entry, err error) {
	registry, err := registryDir()
	if err != nil {
		return e, err
	} else if err := os.MkdirAll(registry, 0o700); err != nil {
		return e, fmt.Errorf("cannot keep the session's socket: %w; set XDG_STATE_HOME to a directory that can be written", err)
	}
	err = sweep(registry, func([]string) error {
		dir := filepath.Join(registry, name)
		if err = os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("a session named %s is running; choose another name, or end it with sbxc stop %[1]s", name)
		} else if err == nil {
			e.File, err = openLocked(dir, unix.LOCK_EX)
		}
		return err
	})
	return e, err
}

// socket returns a path to the socket that is short enough for sun_path, however long the directory's own is.
func (e entry) socket() string { return fmt.Sprintf("/proc/self/fd/%d/socket", e.Fd()) }

func (e entry) describe(d Description) error {
	text, err := json.Marshal(descriptionFile{1, d})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(e.Name(), descriptionName), text, 0o600)
}

// release frees the name. If the removal fails, the next sweep repeats it.
func (e entry) release() {
	_ = os.RemoveAll(e.Name())
	e.Close()
}

// List returns the sessions that are ready, from the oldest.
func List() ([]Description, error) {
	registry, err := registryDir()
	if err != nil {
		return nil, err
	}
	sessions := []Description{}
	err = sweep(registry, func(names []string) error {
		for _, name := range names {
			// A session that is still starting has no whole description.
			var file descriptionFile
			if text, err := os.ReadFile(filepath.Join(registry, name, descriptionName)); err == nil && json.Unmarshal(text, &file) == nil {
				sessions = append(sessions, file.Description)
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	slices.SortFunc(sessions, func(a, b Description) int { return a.Started.Compare(b.Started) })
	return sessions, nil
}
