package pool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sbxc/sbxc/policy"
)

func TestConcurrentRunsStayWithinTheLimits(t *testing.T) {
	dir, limits := t.TempDir(), policy.Pool{Name: "p", Sandboxes: 4, Memory: 10, Wait: time.Minute}
	var sandboxes, memory atomic.Int64
	var runs sync.WaitGroup
	for i := range int64(40) {
		runs.Go(func() {
			need := 1 + i%5
			place, err := Join(t.Context(), Request{Dir: dir, Pool: limits, Memory: need})
			if err != nil {
				t.Error(err)
				return
			}
			defer place.Leave()
			if n, m := sandboxes.Add(1), memory.Add(need); n > 4 || m > 10 {
				t.Errorf("%d sandboxes hold %d bytes", n, m)
			}
			time.Sleep(5 * time.Millisecond)
			sandboxes.Add(-1)
			memory.Add(-need)
		})
	}
	runs.Wait()
}

func TestASmallRunDoesNotOvertakeALargeOne(t *testing.T) {
	dir := t.TempDir()
	request := func(memory int64, wait time.Duration) Request {
		return Request{Dir: dir, Pool: policy.Pool{Name: "p", Memory: 10, Wait: wait}, Memory: memory}
	}
	first, err := Join(t.Context(), request(5, 0))
	if err != nil {
		t.Fatal(err)
	}
	defer first.Leave()
	ctx, cancel := context.WithCancel(t.Context())
	large := request(10, time.Minute)
	large.Waiting = func(Load) {
		if _, err := Join(ctx, request(1, 0)); !errors.As(err, new(*FullError)) {
			t.Errorf("the small run got %v", err)
		}
		cancel()
	}
	if _, err := Join(ctx, large); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	small, err := Join(t.Context(), request(1, 0))
	if err != nil {
		t.Fatalf("a run that gave up still holds its slot: %v", err)
	}
	small.Leave()
}
