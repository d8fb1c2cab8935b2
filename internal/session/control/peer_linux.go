package control

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// checkPeer refuses a connection whose other end belongs to another user. It returns the peer's process id.
func checkPeer(conn *net.UnixConn) (pid int32, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = cmp.Or(controlErr, err); err != nil {
		return 0, err
	} else if int(peer.Uid) != os.Geteuid() {
		return 0, errors.New("the session belongs to another user; run this as the user who started it")
	}
	return peer.Pid, nil
}

// checkClient also refuses a client in another PID namespace, which every sandbox has. No sandbox reaches its own state
// directory, but one that was started with another XDG_STATE_HOME can be granted this one.
func checkClient(conn *net.UnixConn) error {
	pid, err := checkPeer(conn)
	if err != nil {
		return err
	}
	// The id is 0 unless the client is in this namespace or in one beneath it.
	if depth := namespaceDepth(fmt.Sprint(pid)); depth == 0 || depth != namespaceDepth("self") {
		return errors.New("a session takes no commands from a sandbox or another container; run this where sbxc start ran")
	}
	return nil
}

// namespaceDepth returns the number of PID namespaces in which a process has an id, or 0 if that is unknown.
func namespaceDepth(pid string) int {
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	// The kernel escapes a newline in the process's name, so that cannot forge this line.
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	ids, _, _ := strings.Cut(rest, "\n")
	return len(strings.Fields(ids))
}
