package stdio

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// sizeInterval is how often the outer terminal's size is polled. That terminal is not the
// controlling terminal of any session, so a resize sends no SIGWINCH.
const sizeInterval = 50 * time.Millisecond

func modesOf(file *os.File) (modes *unix.Termios, err error) {
	err = control(file, func(fd int) (err error) { modes, err = unix.IoctlGetTermios(fd, unix.TCGETS); return err })
	return modes, err
}

func setModes(file *os.File, modes *unix.Termios) error {
	return control(file, func(fd int) error { return unix.IoctlSetTermios(fd, unix.TCSETS, modes) })
}

// IsTerminal reports whether a file is a terminal.
func IsTerminal(file *os.File) bool {
	_, err := modesOf(file)
	return err == nil
}

// Terminal is a pseudo-terminal between the workload and an outer terminal. It copies the
// outer terminal's modes and follows its size, while the outer terminal is in raw mode.
type Terminal struct {
	// Master is the master side, and Slave the slave side, which the workload gets.
	Master, Slave *os.File

	outer   *os.File
	modes   *unix.Termios
	done    chan struct{}
	resizer sync.WaitGroup
}

// Interpose opens a Terminal. The caller closes Slave.
func Interpose(outer *os.File) (t *Terminal, err error) {
	t = &Terminal{outer: outer, done: make(chan struct{})}
	if t.modes, err = modesOf(outer); err != nil {
		return nil, err
	}
	if t.Master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, err
	}
	raw := *t.modes
	raw.Iflag, raw.Oflag, raw.Lflag, raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 0, 0, 0, 1, 0
	if err = setModes(t.Master, t.modes); err == nil {
		err = setModes(outer, &raw)
	}
	if err == nil {
		err = control(t.Master, t.openSlave)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	t.resize()
	t.resizer.Go(func() {
		for tick := time.Tick(sizeInterval); ; t.resize() {
			select {
			case <-t.done:
				return
			case <-tick:
			}
		}
	})
	return t, nil
}

func (t *Terminal) openSlave(master int) error {
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	t.Slave = os.NewFile(fd, "terminal")
	return nil
}

// resize ignores errors, which mean that a terminal is gone. The kernel signals the
// workload only if the size has changed.
func (t *Terminal) resize() {
	_ = control(t.outer, func(fd int) error {
		size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
		if err != nil {
			return err
		}
		return control(t.Master, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	})
}

// Close restores the outer terminal's modes.
func (t *Terminal) Close() error {
	close(t.done)
	t.resizer.Wait()
	t.Master.Close()
	return setModes(t.outer, t.modes)
}
