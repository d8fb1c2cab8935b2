// Package pool admits runs to a pool that processes share through one file. A run's
// place is a lock on its slot of that file, so the kernel frees it when the run dies.
package pool

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// slot is a run that waits or has been admitted. It counts only while it is locked.
type slot struct {
	// Ticket orders the runs that wait.
	Ticket  uint64
	Memory  int64
	Running bool
	_       [7]byte
}

const (
	slotSize = 24
	// turnByte is locked while the slots are read or changed. No slot reaches it.
	turnByte = math.MaxInt32
	// turnPatience is how long a run waits for a process that has stopped in its turn.
	turnPatience = 30 * time.Second
)

// Place is a run's place in a pool.
type Place struct {
	file *os.File
	slot slot
	// at is the slot's offset, or negative before it has one.
	at int64
}

// Load is what stands before a run: those that are running, and those that came first.
type Load struct {
	Sandboxes int
	Memory    int64
}

// FullError says that a pool had no room for as long as a run would wait.
type FullError struct{ Load }

func (e *FullError) Error() string { return "the pool is full" }

// Request asks for a place.
type Request struct {
	// Dir holds the pools of one user.
	Dir, Tenant string
	Pool        policy.Pool
	// Memory is the run's quota.
	Memory int64
	// Waiting is called once, if the run has waited for a second.
	Waiting func(Load)
}

// Join takes a place, first come first served.
func Join(ctx context.Context, r Request) (_ *Place, err error) {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return nil, err
	}
	p := &Place{slot: slot{Memory: r.Memory}, at: -1}
	name := fmt.Sprintf("v1-%x", sha256.Sum256(fmt.Appendf(nil, "%q%q", r.Tenant, r.Pool.Name)))
	if p.file, err = os.OpenFile(filepath.Join(r.Dir, name), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Leave()
		}
	}()
	for began := time.Now(); ; {
		load, err := p.try(ctx, r.Pool)
		waited := time.Since(began)
		switch {
		case err != nil:
			return nil, err
		case p.slot.Running:
			return p, nil
		case waited >= r.Pool.Wait:
			return nil, &FullError{load}
		case waited >= time.Second && r.Waiting != nil:
			r.Waiting(load)
			r.Waiting = nil
		}
		// Those far back in the queue need not look as often.
		behind := min(max(load.Sandboxes-r.Pool.Sandboxes, 0)+1, 20)
		if err := sleep(ctx, min(time.Duration(behind)*10*time.Millisecond, r.Pool.Wait-waited)); err != nil {
			return nil, err
		}
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(pause):
		return nil
	}
}

// Leave frees the place.
func (p *Place) Leave() {
	// A child that is between fork and exec shares the lock, so closing is not enough.
	_ = p.lock(unix.F_UNLCK, 0, 0)
	p.file.Close()
}

func (p *Place) lock(kind int16, start, size int64) error {
	return unix.FcntlFlock(p.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: size})
}

func (p *Place) takeTurn(ctx context.Context) error {
	for deadline := time.Now().Add(turnPatience); time.Now().Before(deadline); {
		if err := p.lock(unix.F_WRLCK, turnByte, 1); !errors.Is(err, unix.EAGAIN) {
			return os.NewSyscallError("fcntl", err)
		} else if err := sleep(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("another process has kept %s locked for %s", p.file.Name(), turnPatience)
}

// try queues the run if it is new, and admits it if there is room.
func (p *Place) try(ctx context.Context, bounds policy.Pool) (load Load, err error) {
	if err := p.takeTurn(ctx); err != nil {
		return load, err
	}
	defer func() { _ = p.lock(unix.F_UNLCK, turnByte, 1) }()
	others, free, err := p.others()
	if err != nil {
		return load, err
	}
	if p.at < 0 {
		if err := p.lock(unix.F_WRLCK, free, 1); err != nil {
			return load, os.NewSyscallError("fcntl", err)
		}
		p.at = free
		for _, other := range others {
			p.slot.Ticket = max(p.slot.Ticket, other.Ticket+1)
		}
	}
	for _, other := range others {
		if other.Running || other.Ticket < p.slot.Ticket {
			load.Sandboxes++
			load.Memory += min(other.Memory, math.MaxInt64-load.Memory)
		}
	}
	p.slot.Running = (bounds.Sandboxes == 0 || load.Sandboxes < bounds.Sandboxes) && (bounds.Memory == 0 || load.Memory <= bounds.Memory-p.slot.Memory)
	return load, binary.Write(io.NewOffsetWriter(p.file, p.at), binary.LittleEndian, p.slot)
}

// others returns the slots of the other runs that are alive, and the offset of a free one.
func (p *Place) others() (alive []slot, free int64, err error) {
	data, err := io.ReadAll(io.NewSectionReader(p.file, 0, turnByte))
	if err != nil {
		return nil, 0, err
	}
	free = int64(len(data) - len(data)%slotSize)
	for at := free - slotSize; at >= 0; at -= slotSize {
		// The test passes over this run's own lock.
		holder := unix.Flock_t{Type: unix.F_WRLCK, Start: at, Len: 1}
		if err := unix.FcntlFlock(p.file.Fd(), unix.F_OFD_GETLK, &holder); err != nil {
			return nil, 0, os.NewSyscallError("fcntl", err)
		} else if holder.Type == unix.F_UNLCK {
			free = at
			continue
		}
		var s slot
		if _, err := binary.Decode(data[at:], binary.LittleEndian, &s); err != nil {
			return nil, 0, err
		}
		alive = append(alive, s)
	}
	return alive, free, nil
}
