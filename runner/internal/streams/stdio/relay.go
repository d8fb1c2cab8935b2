package stdio

import (
	"errors"
	"math/bits"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxBatch is the largest size that any user may give a pipe by default.
	maxBatch        = 1 << 20
	maxPollInterval = 20 * time.Millisecond
)

// Relay stands between an anonymous pipe and the workload that reads it. Whoever holds the
// read end of such a pipe can open its write end through /proc/self/fd, and could then feed
// the next reader, such as a shell that takes its script from the pipe.
//
// A Relay removes from the caller's pipe only what the workload has read, so that the rest is
// still there for the next reader. It copies a batch with tee(2), which leaves it in place, and
// removes it as the workload reads it.
type Relay struct {
	// Output is the read end that the workload gets.
	Output *os.File

	from     *Reader
	writeEnd int
}

// NewRelay makes a Relay for a Reader of a pipe.
func NewRelay(from *Reader) (*Relay, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	return &Relay{Output: os.NewFile(uintptr(ends[0]), "input"), from: from, writeEnd: ends[1]}, nil
}

// Run relays until the input ends or the Reader is interrupted.
func (r *Relay) Run() {
	// For the workload, any error is the end of its input.
	_ = control(r.from.source.(*os.File), r.relay)
	r.closeWriteEnd()
}

func (r *Relay) relay(source int) error {
	// Splicing to the null device removes bytes from a pipe without blocking or copying.
	null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(null)
	for {
		if err := errors.Join(r.from.await(source), r.from.awaitEvent(r.writeEnd, unix.POLLOUT)); err != nil {
			return err
		}
		r.fitTo(source)
		count, err := unix.Tee(source, r.writeEnd, maxBatch, unix.SPLICE_F_NONBLOCK)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || count == 0 {
			return err
		}
		if err := r.consume(source, null, count); err != nil {
			return err
		}
	}
}

// fitTo sizes the workload's pipe so that the next batch fills it. The kernel wakes a writer
// only when a pipe that was full is read. If this fails, consume is only slower.
func (r *Relay) fitTo(source int) {
	waiting, _ := unix.IoctlGetUint32(source, unix.TIOCINQ)
	// A pipe's size is a power of two, and at least a page.
	size := 1 << (bits.Len32(min(waiting, maxBatch)|1) - 1)
	_, _ = unix.FcntlInt(uintptr(r.writeEnd), unix.F_SETPIPE_SZ, size)
}

// consume removes a batch from the source as the workload reads it.
func (r *Relay) consume(source, null int, batch int64) error {
	stopped := r.from.awaitEvent(r.writeEnd, unix.POLLOUT)
	// No event says that a pipe is empty, so a batch that is read in parts is polled.
	for start := time.Now(); ; {
		unread, err := Unread(r.Output)
		if err != nil {
			return err
		} else if unread < batch {
			// This fails only if another reader has emptied the pipe meanwhile.
			_, _ = unix.Splice(source, nil, null, nil, int(batch-unread), unix.SPLICE_F_NONBLOCK)
			batch = unread
		}
		if unread == 0 || stopped != nil {
			return stopped
		}
		stopped = r.from.sleep(min(time.Since(start)/8, maxPollInterval))
	}
}

func (r *Relay) closeWriteEnd() {
	if r.writeEnd >= 0 {
		unix.Close(r.writeEnd)
		r.writeEnd = -1
	}
}

// Close releases the Relay. Run must not be in progress.
func (r *Relay) Close() error {
	r.closeWriteEnd()
	return r.Output.Close()
}
