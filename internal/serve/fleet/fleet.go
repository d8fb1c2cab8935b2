//go:build linux

// Package fleet holds a server's sandboxes: their ids, workspaces, lifetimes and commands, and each tenant's bound.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/internal/serve/templates"
	"github.com/sbxc/sbxc/runner"
)

// ErrFull is wrapped by the error for a tenant or a sandbox that is at one of its bounds.
var ErrFull = errors.New("the limit is reached")

// ErrDraining is the error for a sandbox that is asked for after [Fleet.Drain].
var ErrDraining = errors.New("the server is shutting down, and starts no more sandboxes")

// Fleet is safe for concurrent use once its fields are set.
type Fleet struct {
	Workspaces *Workspaces
	Rules      templates.Rules
	// PerTenant bounds the sandboxes of each tenant.
	PerTenant int
	Log       *slog.Logger

	mu   sync.Mutex
	live map[string]*Sandbox
	// held counts each tenant's sandboxes, with those that are starting or being removed. all waits for the same.
	held     map[string]int
	all      sync.WaitGroup
	draining bool
	closed   bool
}

// Spec is what a client chooses of a sandbox.
type Spec struct {
	Tenant   string
	Template templates.Template
	Metadata map[string]string
	// Env has variables for every command.
	Env     map[string]string
	Timeout time.Duration
}

// Create starts a sandbox. The context bounds only the start.
func (f *Fleet) Create(ctx context.Context, spec Spec) (*Sandbox, error) {
	if err := f.reserve(spec.Tenant); err != nil {
		return nil, err
	}
	id, workspace, err := f.Workspaces.Create()
	if err != nil {
		f.release(spec.Tenant)
		return nil, fmt.Errorf("cannot make a workspace: %w", err)
	}
	s := &Sandbox{ID: id, Spec: spec, commands: map[uint32]*Command{}, gone: make(chan struct{})}
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.ending, s.beginEnd = context.WithCancel(lifetime)
	cleanUp := func() {
		cancel()
		if err := f.Workspaces.Remove(workspace); err != nil {
			f.Log.Error("cannot remove a workspace", "sandbox", id, "error", err)
		}
		f.release(spec.Tenant)
		close(s.gone)
	}
	started := context.AfterFunc(ctx, cancel)
	s.Session, err = spec.Template.Open(lifetime, launch.SessionOptions{
		Workspace: workspace, Tenant: spec.Tenant, Labels: audit.Labels{"sandbox": id}, Ports: runner.NoPorts,
	})
	if started(); err != nil {
		cleanUp()
		return nil, err
	}
	// The host's links may have changed since the template was loaded. No command has run yet.
	if err = f.Rules.Check(spec.Template.Policy(), s.Session.Resolution); err == nil {
		s.SetTimeout(spec.Timeout)
		err = f.add(s)
	}
	go func() { f.supervise(s); cleanUp() }()
	if err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

func (f *Fleet) supervise(s *Sandbox) {
	result, err := s.Session.Wait()
	s.stopTimer()
	f.mu.Lock()
	delete(f.live, s.ID)
	f.mu.Unlock()
	if err != nil {
		f.Log.Error("the last audit record of a sandbox was lost", "sandbox", s.ID, "error", err)
	} else if result.Message != "" {
		f.Log.Info("a sandbox was stopped", "sandbox", s.ID, "tenant", s.Tenant, "reason", result.Message)
	}
}

func (f *Fleet) reserve(tenant string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.draining:
		return ErrDraining
	case f.held[tenant] >= f.PerTenant:
		return fmt.Errorf("%w: a tenant may have %d sandboxes at once; kill one first", ErrFull, f.PerTenant)
	case f.held == nil:
		f.held, f.live = map[string]int{}, map[string]*Sandbox{}
	}
	f.held[tenant]++
	f.all.Add(1)
	return nil
}

func (f *Fleet) release(tenant string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held[tenant]--
	f.all.Done()
}

func (f *Fleet) add(s *Sandbox) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return ErrDraining
	}
	f.live[s.ID] = s
	return nil
}

// Find returns a running sandbox of any tenant, or nil.
func (f *Fleet) Find(id string) *Sandbox {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.live[id]
}

// List returns a tenant's running sandboxes, in no order.
func (f *Fleet) List(tenant string) []*Sandbox {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(f.live)), func(s *Sandbox) bool { return s.Tenant != tenant })
}

// Drain refuses new sandboxes from now on.
func (f *Fleet) Drain() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.draining = true
}

// Draining reports whether [Fleet.Drain] has been called.
func (f *Fleet) Draining() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.draining
}

// Close kills every sandbox, and waits until nothing of them is left.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.draining, f.closed = true, true
	for _, s := range f.live {
		s.shutDown.Store(true)
		go s.Kill()
	}
	f.mu.Unlock()
	f.all.Wait()
}
