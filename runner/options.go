package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// Options says what to run, and where.
type Options struct {
	// Args is the command and its arguments.
	Args []string
	// Workspace is what ./ means. The default is the current directory.
	Workspace string
	// Env is the caller's environment, from which the policy takes what it passes. It
	// also returns the home directory and PATH. Nil means this process's.
	Env []string

	// A nil stream is /dev/null. An [os.File] is handed to the workload as it is, and
	// anything else is copied through a pipe.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal makes Stdin the workload's controlling terminal. It must be a
	// pseudo-terminal that no session has.
	Terminal bool

	// Protect lists files and directories that the run must not change, such as those
	// that its policy came from.
	Protect []string
	// Deny lists files and directories that the run must not reach, such as an audit log.
	Deny []string
	// Strict refuses the run unless the kernel enforces every quota.
	Strict bool
	// AllowHome lets a grant cover the whole home directory, as ./ does when the
	// workspace is the home directory.
	AllowHome bool
	// CgroupParent is the directory of a cgroup beneath which to make the sandbox's.
	CgroupParent string
	// Runtime is looked up on the caller's PATH. Without one the runner starts the command
	// itself, unless the policy's isolation needs [Runsc].
	Runtime Runtime
	// RootFS is an unpacked image that takes the place of the system base.
	RootFS string
	// Tenant keeps this run's pools apart from those of other tenants.
	Tenant string

	// Resolve replaces the lookup of these host names. The addresses are checked like
	// any others.
	Resolve map[string][]netip.Addr
	// Roots holds certificates in PEM that upstream servers may be signed by, beside
	// the system's.
	Roots []byte
	// Approve answers for an egress rule that asks. Without it the answer is no.
	Approve func(context.Context, policy.Access) bool

	// Trace reports refused files and system calls too. It slows the workload.
	Trace bool
	// Observe is told of each distinct access that a traced workload makes.
	Observe func(Observation)
	// DryRun stages writes and throws them away, and refuses requests that change things.
	DryRun bool
	// Review stages writes, and applies them if it answers yes once the command has ended.
	Review func(context.Context, []Change) bool

	// Notify is told of events as they happen, one at a time. It must not block.
	Notify func(Event)
}

// caller is the environment of whoever asked for the run.
type caller []string

func (c caller) get(name string) string {
	for _, variable := range slices.Backward(c) {
		if n, value, _ := strings.Cut(variable, "="); n == name {
			return value
		}
	}
	return ""
}

// dataDir returns the directory of sbxc's own data.
func (c caller) dataDir() string {
	if state := c.get("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "sbxc")
	}
	return filepath.Join(c.get("HOME"), ".local/state/sbxc")
}

// complete fills in the defaults, and checks what it can without the policy.
func (o *Options) complete() (err error) {
	if o.Env == nil {
		o.Env = os.Environ()
	}
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	switch home := caller(o.Env).get("HOME"); {
	case len(o.Args) == 0 || o.Args[0] == "":
		return errors.New("there is no command to run")
	case slices.ContainsFunc(o.Args, hasNUL) || slices.ContainsFunc(o.Env, hasNUL):
		return errors.New("an argument or a variable holds a NUL byte, which no program can receive")
	case !filepath.IsAbs(home):
		return fmt.Errorf("HOME is %q, so ~/ has no meaning; set it to the home directory", home)
	}
	if o.Workspace, err = filepath.Abs(cmp.Or(o.Workspace, ".")); err != nil {
		return fmt.Errorf("cannot find the workspace: %w", err)
	}
	o.Protect, o.Deny = slices.Clone(o.Protect), slices.Clone(o.Deny)
	if o.RootFS != "" {
		if o.RootFS, err = filepath.Abs(o.RootFS); err != nil {
			return err
		}
		o.Protect = append(o.Protect, o.RootFS)
	}
	for _, list := range [][]string{o.Protect, o.Deny} {
		for i := range list {
			if list[i], err = filepath.Abs(list[i]); err != nil {
				return err
			}
		}
	}
	return nil
}
