package workspace

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// BrokerLock is the file through which a user's write brokers take turns. Its methods accept nil.
type BrokerLock struct{ file *os.File }

// OpenBrokerLock opens the file in sbxc's state directory.
func OpenBrokerLock(stateDir string) (*BrokerLock, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(stateDir, "broker.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &BrokerLock{file}, nil
}

// ExcludeBrokers keeps the user's sandboxes from changing guarded grants until release is called.
func ExcludeBrokers(stateDir string) (release func()) {
	// A staged run has already written to the state directory.
	l, err := OpenBrokerLock(stateDir)
	for err == nil && errors.Is(unix.Flock(int(l.file.Fd()), unix.LOCK_EX), unix.EINTR) {
		continue
	}
	return l.Close
}

// Descriptors returns the file, for init.
func (l *BrokerLock) Descriptors() protocol.Descriptors {
	if l == nil {
		return nil
	}
	return protocol.Descriptors{{Name: protocol.BrokerLock, FD: int(l.file.Fd())}}
}

// Close closes the supervisor's descriptor.
func (l *BrokerLock) Close() {
	if l != nil {
		l.file.Close()
	}
}
