package microvm

import (
	"bytes"
	"crypto/rand"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/relay"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const bootTimeout = 2 * time.Minute

// engineFilter is the seccomp filter of a policy that has spawn_process and allows chroot and unshare. The policy's own filter is for the
// guest. Among other things this one keeps the server from making a setuid file. make engine-filter writes it.
//
//go:embed engine.bpf
var engineFilter []byte

// engine is a running monitor and its file server.
type engine struct {
	*relay.Host
	// pid and pidfd are the monitor's.
	pid, pidfd int

	mu sync.Mutex
	// log has the end of what the engine and the guest's console have printed. logged is closed once they are gone.
	log    []byte
	logged chan struct{}
}

// boot starts the engine inside the sandbox, and waits until the agent takes orders.
func (b Backend) boot(s *backend.Sandbox, report backend.Reporter) (*engine, error) {
	spec, err := guest.SpecOf[config](s.Launch)
	if err != nil {
		return nil, err
	}
	e := &engine{logged: make(chan struct{})}
	channel, err := e.start(s, b.monitor, spec.Config.Machine)
	if err != nil {
		return nil, fmt.Errorf("cannot start the microVM's engine: %s", err.Error())
	}
	timeout := time.AfterFunc(bootTimeout, e.kill)
	defer timeout.Stop()
	_ = tellTime(channel) // Connect fails too.
	if e.Host, err = relay.Connect(channel, channel, report); err != nil {
		if e.kill(); !timeout.Stop() {
			err = fmt.Errorf("it was still booting after %.0f seconds, so try again when the machine is less busy", bootTimeout.Seconds())
		}
		return nil, fmt.Errorf("the microVM did not start: %s%s", err.Error(), e.lastWords())
	}
	return e, nil
}

func (e *engine) kill() { _ = unix.PidfdSendSignal(e.pidfd, unix.SIGKILL, nil, 0) } // It may have exited.

// start returns the host's end of the channel to the agent.
func (e *engine) start(s *backend.Sandbox, m monitor, machine machine) (*os.File, error) {
	var log [2]int
	null, nullErr := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	channel, channelErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err := errors.Join(nullErr, channelErr, machine.Network.admit(), unix.Pipe2(log[:], unix.O_CLOEXEC)); err != nil {
		return nil, err
	}
	for _, fd := range []int{null, channel[1], log[1]} {
		defer unix.Close(fd)
	}
	go e.keepLog(os.NewFile(uintptr(log[0]), "log"))
	handles := s.Handles
	handles.Stdio = [3]int{null, log[1], log[1]}

	// A server holds a descriptor for each file that the guest has cached.
	monitor := *s.Workload
	monitor.Process, monitor.OpenFiles, monitor.Seccomp = protocol.Process{Dir: "/"}, math.MaxUint64, engineFilter
	server := monitor
	// It insists on these two to set itself up, and then drops them. Its root is the sandbox's already.
	server.Seccomp, server.KeepCapabilities = slices.Concat(withoutGroups(), s.AdaptFilter(engineFilter)), []uintptr{unix.CAP_SETPCAP, unix.CAP_SYS_CHROOT}
	inherited, servers := []int{channel[1]}, []unix.PollFd{}
	for _, share := range shares {
		client, pidfd, err := startServer(&server, handles, share)
		if err != nil {
			return nil, err
		}
		defer unix.Close(client)
		inherited, servers = append(inherited, client), append(servers, unix.PollFd{Fd: int32(pidfd), Events: unix.POLLIN})
	}
	// The guest's memory is a file, which quota.file_size must not limit.
	monitor.FileSize = 0
	args, env := m.command(machine)
	var err error
	if e.pid, err = monitor.StartProgram(handles, args[0], args, env, inherited...); err != nil {
		return nil, err
	} else if e.pidfd, err = unix.PidfdOpen(e.pid, 0); err != nil {
		return nil, err
	}
	// Without its servers, the guest would wait for ever.
	go func() {
		for n := 0; n < 1; {
			n, _ = unix.Poll(servers, -1)
		}
		time.AfterFunc(time.Second, e.kill)
	}()
	return os.NewFile(uintptr(channel[0]), "channel"), nil
}

// startServer returns the monitor's connection to a new file server, and the server's pidfd.
func startServer(server *confine.Workload, handles confine.Handles, s share) (client, pidfd int, err error) {
	listener, client, err := connectedListener()
	if err != nil {
		return -1, -1, err
	}
	defer unix.Close(listener)
	pid, err := server.StartProgram(handles, serverFile, []string{
		serverFile, "--fd=3", "--rlimit-nofile=0", "-o", "source=/,sandbox=chroot,cache=auto,announce_submounts,log_level=err," + s.options,
		"-o", "modcaps=-chown:-dac_override:-fowner:-fsetid:-setgid:-setuid:-mknod:-setfcap",
	}, nil, listener)
	if err == nil {
		pidfd, err = unix.PidfdOpen(pid, 0)
	}
	return client, pidfd, err
}

// connectedListener returns a socket that listens, and the one connection that waits on it. The server accepts only one.
func connectedListener() (listener, client int, err error) {
	address := &unix.SockaddrUnix{Name: "@sbxc-" + rand.Text()}
	listener, listenerErr := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	client, clientErr := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return listener, client, errors.Join(listenerErr, clientErr, unix.Bind(listener, address), unix.Listen(listener, 1), unix.Connect(client, address))
}

// withoutGroups returns the start of a filter under which getgroups finds none. The server would try to drop the caller's
// supplementary groups, which a user namespace forbids.
func withoutGroups() []byte {
	code, _ := binary.Append(nil, binary.NativeEndian, []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_GETGROUPS, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO},
	})
	return code
}

func (e *engine) keepLog(pipe *os.File) {
	defer close(e.logged)
	const kept = 8 << 10
	for buffer := make([]byte, kept); ; {
		n, err := pipe.Read(buffer)
		if err != nil {
			return
		}
		e.mu.Lock()
		e.log = append(e.log[max(len(e.log)+n-kept, 0):], buffer[:n]...)
		e.mu.Unlock()
	}
}

// lastWords returns the end of a message about an engine that has stopped: what it printed before any panic of the kernel.
func (e *engine) lastWords() string {
	select {
	case <-e.logged:
	case <-time.After(2 * time.Second):
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	var lines []string
	for line := range bytes.Lines(e.log) {
		// A file server complains of its socket whenever the monitor ends, which says nothing of the cause.
		if line = bytes.TrimSpace(line); len(line) > 0 && !bytes.HasPrefix(line, []byte("virtio_loop: Unexpected poll")) {
			lines = append(lines, plain.Line(string(line[:min(len(line), 200)])))
		}
		if bytes.Contains(line, []byte("Kernel panic")) {
			break
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return "; its last output was: " + strings.Join(lines[max(len(lines)-3, 0):], " | ")
}

// Open implements [backend.Backend].
func (b Backend) Open(s *backend.Sandbox, report backend.Reporter) (backend.Commands, error) {
	e, err := b.boot(s, report)
	if err != nil {
		return nil, err
	}
	return e.Host, nil
}
