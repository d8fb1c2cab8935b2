package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/pool"
)

// ErrPoolFull is in the error for a run that found no place in a pool. A later try may.
var ErrPoolFull = errors.New("there is no room")

// admission is what a run holds from being let in.
type admission struct {
	places []*pool.Place
}

// checkIn makes the input checks and takes a place in each pool, before anything starts.
func (s *Sandbox) checkIn(ctx context.Context) error {
	if s.policy.Input == nil && len(s.policy.Pools) == 0 {
		return nil
	}
	if err := s.checkInput(ctx); err != nil {
		return err
	}
	// In one order for all, so that no two runs wait for each other.
	for _, p := range slices.SortedFunc(slices.Values(s.policy.Pools), func(a, b policy.Pool) int { return cmp.Compare(a.Name, b.Name) }) {
		if err := s.join(ctx, p); err != nil {
			return err
		}
	}
	// Waiting is no part of what the workload used.
	s.began = time.Now()
	return nil
}

func (s *Sandbox) join(ctx context.Context, p policy.Pool) error {
	name := fmt.Sprintf("pool %q (%s)", p.Name, p.Origin)
	memory := cmp.Or(limitOf(s.policy, policy.QuotaMemory), math.MaxInt64)
	if p.Memory != 0 && memory > p.Memory {
		return fmt.Errorf("%s is more than all the memory of %s; lower the one or raise the other", s.policy.DescribeQuota(policy.QuotaMemory), name)
	}
	describe := func(load pool.Load) string {
		if p.Sandboxes != 0 && load.Sandboxes >= p.Sandboxes {
			return fmt.Sprintf("%d running or waiting, and it takes %d", load.Sandboxes, p.Sandboxes)
		}
		return fmt.Sprintf("%d of its %d MiB are taken, and this run needs %d", load.Memory>>20, p.Memory>>20, memory>>20)
	}
	place, err := pool.Join(ctx, pool.Request{
		Dir: filepath.Join(caller(s.options.Env).dataDir(), "pools"), Tenant: s.options.Tenant, Pool: p, Memory: memory,
		Waiting: func(load pool.Load) { s.events.warn("waiting up to %s for %s: %s", p.Wait, name, describe(load)) },
	})
	switch full, isFull := errors.AsType[*pool.FullError](err); {
	case isFull:
		return fmt.Errorf("%w in %s: %s; try again later, or give the pool a longer wait", ErrPoolFull, name, describe(full.Load))
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("cannot join %s: %w; set XDG_STATE_HOME to a directory that can be written", name, err)
	}
	s.admission.places = append(s.admission.places, place)
	return nil
}

// checkOut runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) checkOut() {
	for _, place := range s.admission.places {
		place.Leave()
	}
	s.admission.places = nil
}
