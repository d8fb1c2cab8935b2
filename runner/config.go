package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/internal/base/statedir"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/registry"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
)

// config is a bundle and options that have been checked, with the defaults filled in.
type config struct {
	// takesOrders is set for a session.
	takesOrders bool
	Options
	bundle      *bundle.Bundle
	policy      *policy.Policy
	seccomp     []byte
	backend     backend.Backend
	landlockABI int
	stateDir    string
}

// newConfig makes the checks that need neither a command nor a sandbox.
func newConfig(b *bundle.Bundle, options Options) (c *config, err error) {
	if b == nil || b.Manifest.Policy == nil {
		return nil, errors.New("there is no bundle to run")
	}
	c = &config{Options: options, bundle: b, policy: b.Manifest.Policy, seccomp: b.Seccomp[bundle.Arch(runtime.GOARCH)], landlockABI: landlock.ABI()}
	if c.Env == nil {
		c.Env = os.Environ()
	}
	switch home := c.getenv("HOME"); {
	case len(c.seccomp) == 0:
		return nil, fmt.Errorf("the bundle has no seccomp filter for %s", runtime.GOARCH)
	case c.landlockABI == 0:
		return nil, errors.New("this kernel has no Landlock; it needs Linux 5.13 or later, with landlock in the lsm= boot option, and no seccomp filter that hides it")
	case !filepath.IsAbs(home):
		return nil, fmt.Errorf("HOME is %q, so ~/ has no meaning; set it to the home directory", home)
	case c.DryRun && c.Review != nil:
		return nil, errors.New("a dry run throws writes away, and a review applies them; choose one")
	}
	if c.stateDir, err = statedir.Find(c.getenv); err != nil {
		return nil, err
	}
	if err := c.makePathsAbsolute(); err != nil {
		return nil, err
	}
	if c.backend, err = registry.Choose(c.policy, string(c.Runtime)); err != nil {
		return nil, err
	}
	if traits := c.backend.Traits(); c.traced() && !traits.Native {
		return nil, optionerr.Wrap(fmt.Errorf("a workload under %s cannot be traced; trace it under a policy with the default isolation, and without a runtime", traits.Name), optionerr.Runtime)
	}
	return c, nil
}

func (c *config) makePathsAbsolute() (err error) {
	if c.Workspace, err = filepath.Abs(cmp.Or(c.Workspace, ".")); err != nil {
		return fmt.Errorf("cannot find the workspace: %w", err)
	}
	for _, name := range []*string{&c.PolicyFile, &c.Guest} {
		if *name != "" {
			if *name, err = filepath.Abs(*name); err != nil {
				return err
			}
		}
	}
	c.Protect, c.Deny = slices.Clone(c.Protect), slices.Clone(c.Deny)
	if c.RootFS != "" {
		if c.RootFS, err = filepath.Abs(c.RootFS); err != nil {
			return err
		}
		c.Protect = append(c.Protect, c.RootFS)
	}
	for _, list := range [][]string{c.Protect, c.Deny} {
		for i := range list {
			if list[i], err = filepath.Abs(list[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// getenv reads the caller's environment.
func (c *config) getenv(name string) string {
	for _, variable := range slices.Backward(c.Env) {
		if n, value, _ := strings.Cut(variable, "="); n == name {
			return value
		}
	}
	return ""
}

// program returns the command's first argument. A session has none.
func (c *config) program() string {
	if len(c.Args) == 0 {
		return ""
	}
	return c.Args[0]
}

func (c *config) traced() bool { return c.Trace || c.Observe != nil }
