package microvm

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sbxc/sbxc/internal/base/fileat"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// streams copies between a run's standard streams and the relay. The relay makes its descriptors non-blocking, so it gets pipes,
// and not the caller's own.
type streams struct {
	// outside has copies of the run's streams. inside has our end for each, or nil if another carries it.
	outside, inside [3]*os.File
	guestEnds       protocol.Descriptors
	// hasTerminal means that standard input is a terminal, and isTerminal that the guest gets one of its own for all three streams.
	hasTerminal, isTerminal bool
	order                   func(protocol.Order)
	output                  sync.WaitGroup
}

func duplicate(fd int) (*os.File, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return os.NewFile(uintptr(own), "stream"), os.NewSyscallError("dup", err)
}

// openStreams also says in the command whether it gets a terminal.
func openStreams(stdio [3]int, command *protocol.Process, order func(protocol.Order)) (s *streams, err error) {
	s = &streams{order: order, hasTerminal: command.Terminal, isTerminal: command.Terminal && fileat.SameFile(stdio[0], stdio[1]) && fileat.SameFile(stdio[0], stdio[2])}
	for i, fd := range stdio {
		if s.outside[i], err = duplicate(fd); err != nil {
			return nil, err
		}
	}
	if s.hasTerminal {
		if err := confine.SetControllingTerminal(stdio[0]); err != nil {
			return nil, err
		}
	}
	if command.Terminal = s.isTerminal; s.isTerminal {
		command.Size = s.size()
		_, err = term.MakeRaw(stdio[0])
		return s, err
	}
	for i, name := range []protocol.DescriptorName{protocol.Stdin, protocol.Stdout, protocol.Stderr} {
		// The first is ours. One pipe for two streams keeps their order.
		var ends [2]int
		if i == 2 && fileat.SameFile(stdio[1], stdio[2]) {
			ends[1], err = unix.FcntlInt(uintptr(s.guestEnds[1].FD), unix.F_DUPFD_CLOEXEC, 0)
		} else if ends, err = hostPipe(i == 0); err == nil {
			s.inside[i] = os.NewFile(uintptr(ends[0]), "pipe")
		}
		if err != nil {
			return nil, os.NewSyscallError("opening the command's streams", err)
		}
		s.guestEnds = append(s.guestEnds, protocol.Descriptor{Name: name, FD: ends[1]})
	}
	return s, nil
}

func hostPipe(writes bool) (ends [2]int, err error) {
	if err = unix.Pipe2(ends[:], unix.O_CLOEXEC); writes {
		ends[0], ends[1] = ends[1], ends[0]
	}
	return ends, err
}

func (s *streams) size() protocol.Size {
	columns, rows, _ := term.GetSize(int(s.outside[0].Fd()))
	return protocol.Size{Rows: uint16(rows), Columns: uint16(columns)}
}

// takeTerminal copies the relay's end of the guest's terminal, if there is one.
func (s *streams) takeTerminal(fd int) error {
	if fd < 0 {
		return nil
	}
	var errs [2]error
	s.inside[0], errs[0] = duplicate(fd)
	s.inside[1], errs[1] = duplicate(fd)
	return errors.Join(errs[:]...)
}

// start passes on the end of each stream, and its failure, by closing the other side.
func (s *streams) start() {
	pass := func(to, from *os.File) {
		// The wrappers keep io.Copy from splice(2), which does not work on every pair of files.
		_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
		to.Close()
		from.Close()
	}
	if s.hasTerminal {
		go s.passSignals()
	}
	go pass(s.inside[0], s.outside[0])
	for i, inside := range s.inside[1:] {
		if inside == nil {
			s.outside[i+1].Close()
		} else {
			s.output.Go(func() { pass(s.outside[i+1], inside) })
		}
	}
}

// passSignals forwards what the terminal sends to its foreground process, which is init.
func (s *streams) passSignals() {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGWINCH, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP)
	for received := range signals {
		if received == unix.SIGWINCH && s.isTerminal {
			s.order(protocol.Order{Resize: new(s.size())})
		} else {
			s.order(protocol.Order{Signal: received.(unix.Signal), Group: true})
		}
	}
}

// drain waits until the output has been delivered.
func (s *streams) drain() { s.output.Wait() }
