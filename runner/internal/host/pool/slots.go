package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// ErrFull is wrapped by the error for a run that found no free slot.
var ErrFull = errors.New("pool is full")

// Slots are a session's slots, one in each pool of its policy.
type Slots []*Slot

// Acquire takes a slot in each of a policy's pools. It calls warn if it has to wait.
func Acquire(ctx context.Context, p *policy.Policy, stateDir, tenant string, warn func(string)) (slots Slots, err error) {
	// Every run takes its slots in the same order, so that no two wait for each other.
	for _, pool := range slices.SortedFunc(slices.Values(p.Pools), func(a, b policy.Pool) int { return cmp.Compare(a.Name, b.Name) }) {
		slot, err := acquire(ctx, p, Request{Dir: filepath.Join(stateDir, "pools"), Tenant: tenant, Pool: pool}, warn)
		if err != nil {
			slots.Close()
			return nil, err
		}
		slots = append(slots, slot)
	}
	return slots, nil
}

func acquire(ctx context.Context, p *policy.Policy, r Request, warn func(string)) (*Slot, error) {
	name := fmt.Sprintf("pool %q (%s)", r.Pool.Name, r.Pool.Origin)
	r.Memory = math.MaxInt64
	if limit := p.Quota(policy.QuotaMemory); !limit.Unlimited {
		r.Memory = limit.Value
	}
	if r.Pool.Memory != 0 && r.Memory > r.Pool.Memory {
		return nil, fmt.Errorf("%s is more than all the memory of %s; lower the one or raise the other", p.DescribeQuota(policy.QuotaMemory), name)
	}
	describe := func(load Load) string {
		if r.Pool.Sandboxes != 0 && load.Sandboxes >= r.Pool.Sandboxes {
			return fmt.Sprintf("%d running or waiting, and it takes %d", load.Sandboxes, r.Pool.Sandboxes)
		}
		return fmt.Sprintf("%d of its %d MiB are taken, and this run needs %d", load.Memory>>20, r.Pool.Memory>>20, r.Memory>>20)
	}
	r.Waiting = func(load Load) { warn(fmt.Sprintf("waiting up to %s for %s: %s", r.Pool.Wait, name, describe(load))) }
	slot, err := Join(ctx, r)
	switch full, isFull := errors.AsType[*FullError](err); {
	case isFull:
		return nil, fmt.Errorf("%w: %s: %s; try again later, or give the pool a longer wait", ErrFull, name, describe(full.Load))
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, fmt.Errorf("cannot join %s: %w; set XDG_STATE_HOME to a directory that can be written", name, err)
	}
	return slot, nil
}

// Close frees the slots.
func (s Slots) Close() {
	for _, slot := range s {
		slot.Leave()
	}
}
