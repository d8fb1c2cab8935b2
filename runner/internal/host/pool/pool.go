// Package pool admits runs to a pool, which processes share through one file of slots. Each
// run holds an open file description lock on its slot, so the kernel frees the slot when the
// run dies.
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

// slot is the on-disk record of a run that is waiting or has been admitted. It counts only
// while its first byte is locked.
type slot struct {
	// Ticket is the run's position in the queue. Lower tickets are admitted first.
	Ticket  uint64
	Memory  int64
	Running bool
	_       [7]byte
}

const (
	slotSize = 24
	// tableLockOffset is the byte that is locked while the slots are read or changed. It is
	// beyond the last possible slot.
	tableLockOffset = math.MaxInt32
	// tableLockTimeout limits the wait for that lock, whose holder may be a stopped process.
	tableLockTimeout = 30 * time.Second
)

// Slot is the slot that a run holds in a pool.
type Slot struct {
	file *os.File
	slot slot
	// offset is the slot's position in the file, or negative until the run has a slot.
	offset int64
}

// Load is the total of the runs that are ahead of a run: those that are running, and those
// that joined the queue earlier.
type Load struct {
	Sandboxes int
	Memory    int64
}

// FullError means that the pool stayed full for the whole of its wait time.
type FullError struct{ Load }

func (e *FullError) Error() string { return "the pool is full" }

// Request describes a run that wants to join a pool.
type Request struct {
	// Dir is the directory of the user's pool files. Each tenant has its own pools.
	Dir, Tenant string
	Pool        policy.Pool
	// Memory is the run's memory quota.
	Memory int64
	// Waiting is called once, if the run has waited for a second.
	Waiting func(Load)
}

// Join waits until the pool admits the run. Runs are admitted in order of arrival.
func Join(ctx context.Context, r Request) (_ *Slot, err error) {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return nil, err
	}
	p := &Slot{slot: slot{Memory: r.Memory}, offset: -1}
	name := fmt.Sprintf("v1-%x", sha256.Sum256(fmt.Appendf(nil, "%q%q", r.Tenant, r.Pool.Name)))
	if p.file, err = os.OpenFile(filepath.Join(r.Dir, name), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Leave()
		}
	}()
	for start := time.Now(); ; {
		load, err := p.tryAdmit(ctx, r.Pool)
		waited := time.Since(start)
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
		// A run that is far back in the queue polls less often.
		backoff := min(max(load.Sandboxes-r.Pool.Sandboxes, 0)+1, 20)
		if err := sleep(ctx, min(time.Duration(backoff)*10*time.Millisecond, r.Pool.Wait-waited)); err != nil {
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

// Leave frees the slot.
func (p *Slot) Leave() {
	// A child that is between fork and exec shares the lock, so closing is not enough.
	_ = p.lock(unix.F_UNLCK, 0, 0)
	p.file.Close()
}

func (p *Slot) lock(kind int16, start, size int64) error {
	return unix.FcntlFlock(p.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: size})
}

func (p *Slot) lockTable(ctx context.Context) error {
	for deadline := time.Now().Add(tableLockTimeout); time.Now().Before(deadline); {
		if err := p.lock(unix.F_WRLCK, tableLockOffset, 1); !errors.Is(err, unix.EAGAIN) {
			return os.NewSyscallError("fcntl", err)
		} else if err := sleep(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("another process has held the lock on %s for %s", p.file.Name(), tableLockTimeout)
}

// tryAdmit adds the run to the queue if it is new, and admits it if the limits allow.
func (p *Slot) tryAdmit(ctx context.Context, limits policy.Pool) (load Load, err error) {
	if err := p.lockTable(ctx); err != nil {
		return load, err
	}
	defer func() { _ = p.lock(unix.F_UNLCK, tableLockOffset, 1) }()
	others, free, err := p.otherSlots()
	if err != nil {
		return load, err
	}
	if p.offset < 0 {
		if err := p.lock(unix.F_WRLCK, free, 1); err != nil {
			return load, os.NewSyscallError("fcntl", err)
		}
		p.offset = free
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
	p.slot.Running = (limits.Sandboxes == 0 || load.Sandboxes < limits.Sandboxes) && (limits.Memory == 0 || load.Memory <= limits.Memory-p.slot.Memory)
	return load, binary.Write(io.NewOffsetWriter(p.file, p.offset), binary.LittleEndian, p.slot)
}

// otherSlots returns the slots of the other runs that are alive, and the offset of a free one.
func (p *Slot) otherSlots() (alive []slot, free int64, err error) {
	data, err := io.ReadAll(io.NewSectionReader(p.file, 0, tableLockOffset))
	if err != nil {
		return nil, 0, err
	}
	free = int64(len(data) - len(data)%slotSize)
	for offset := free - slotSize; offset >= 0; offset -= slotSize {
		// F_OFD_GETLK ignores this run's own lock, so its own slot is not listed.
		holder := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
		if err := unix.FcntlFlock(p.file.Fd(), unix.F_OFD_GETLK, &holder); err != nil {
			return nil, 0, os.NewSyscallError("fcntl", err)
		} else if holder.Type == unix.F_UNLCK {
			free = offset
			continue
		}
		var s slot
		if _, err := binary.Decode(data[offset:], binary.LittleEndian, &s); err != nil {
			return nil, 0, err
		}
		alive = append(alive, s)
	}
	return alive, free, nil
}
