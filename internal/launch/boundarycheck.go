//go:build linux

package launch

import (
	"reflect"
	"sync"

	"github.com/sbxc/sbxc/internal/source/bundleref"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// boundaryCheck compares one policy with its boundary, again whenever their links have changed.
type boundaryCheck struct {
	compiler Compiler
	source   *bundleref.Source
	limit    *policy.Policy

	mu sync.Mutex
	// passed is the last comparison that passed.
	passed resolvedBoundary
}

type resolvedBoundary struct {
	limit  *policy.Policy
	layout policy.Layout
}

// check accepts everything if the receiver is nil.
func (c *boundaryCheck) check(resolution *runner.Resolution) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var now resolvedBoundary
	if now.limit, now.layout = resolution.ResolveBoundary(c.limit); reflect.DeepEqual(now, c.passed) {
		return nil
	}
	if err := c.compiler.CheckBoundary(c.source, now.limit, now.layout); err != nil {
		return err
	}
	c.passed = now
	return nil
}
