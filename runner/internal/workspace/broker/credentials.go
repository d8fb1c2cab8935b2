package broker

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// The broker has the workload's user and groups, since init has. It makes changes with no capability
// that bears on files: CAP_SYS_PTRACE only lets it read its callers. It takes the others to look at
// what a renamed directory contains, and to copy a file.
const (
	callerCapabilities  = 1 << unix.CAP_SYS_PTRACE
	inspectCapabilities = callerCapabilities | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
)

// setCapabilities sets the calling thread's effective capabilities.
func setCapabilities(effective uint32) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective, sets[1].Effective = effective, 0
	return unix.Capset(&header, &sets[0])
}

// OverridingModes runs a function to which the modes of the user's own files are no obstacle.
// It must be called on the broker's thread, and not from within itself.
func OverridingModes(work func() error) error {
	if err := setCapabilities(inspectCapabilities); err != nil {
		return err
	}
	defer func() {
		if err := setCapabilities(callerCapabilities); err != nil {
			// No change may be made with these capabilities. The end of init ends the sandbox.
			os.Exit(1)
		}
	}()
	return work()
}

// umaskLifetime is how long a caller's umask is remembered. Any call of umask forgets them all, so this
// only covers a thread id that is reused, and a umask that another thread was still setting.
const umaskLifetime = 5 * time.Millisecond

type umasks struct {
	byThread map[uint32]int
	since    time.Time
}

func (u *umasks) forget() { u.byThread = nil }

// callerUmask returns the caller's umask. Reading it takes longer than most changes do.
func (c *call) callerUmask() (mask int, err error) {
	u := &c.broker.umasks
	if u.byThread == nil || time.Since(u.since) > umaskLifetime {
		u.byThread, u.since = map[uint32]int{}, time.Now()
	}
	mask, known := u.byThread[c.tid]
	if !known {
		if mask, err = c.status("Umask", 8); err == nil {
			u.byThread[c.tid] = mask
		}
	}
	return mask, err
}

// adoptUmask gives the broker's thread the caller's umask, so that the kernel applies it, or a default ACL.
func (c *call) adoptUmask() error {
	mask, err := c.callerUmask()
	unix.Umask(mask)
	return err
}
