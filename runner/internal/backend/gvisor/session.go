package gvisor

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/relay"
	"github.com/sbxc/sbxc/runner/internal/initproc/commands"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Open starts gVisor with a guest that runs the commands. The guest's standard input carries the relay.
func (Backend) Open(s *backend.Sandbox, report backend.Reporter) (backend.Commands, error) {
	spec, err := guest.SpecOf[config](s.Launch)
	if err != nil {
		return nil, err
	}
	socket, err := startWithSocket(*s, spec)
	if err != nil {
		return nil, err
	}
	return relay.Connect(socket, socket, report)
}

// startWithSocket uses a socket because gVisor would let a command open a pipe again through /proc/1/fd.
func startWithSocket(s backend.Sandbox, spec *guest.Spec[config]) (*os.File, error) {
	null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("opening /dev/null", err)
	}
	defer unix.Close(null)
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(ends[1])
	s.Handles.Stdio = [3]int{ends[1], null, null}
	_, err = startGuest(&s, spec, roleSession)
	return os.NewFile(uintptr(ends[0]), "relay"), err
}

// runSession does under gVisor what init does for a native session. It forks the commands from the calling thread.
func runSession(spec *guest.Spec[config]) int {
	// No command's signal is to end the session. A signal that was ignored would stay so in the commands.
	signal.Notify(make(chan os.Signal, 1))
	g := relay.NewGuest(os.Stdin, os.Stdin)
	table, err := prepareSession(spec, g)
	if err != nil {
		g.Fail(err)
		return 1
	}
	go func() {
		g.Serve(table)
		os.Exit(0)
	}()
	table.Serve()
	return 0
}

func prepareSession(spec *guest.Spec[config], g *relay.Guest) (*commands.Table, error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	proc, err := unix.Open("/proc", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("opening gVisor's /proc", err)
	}
	if !spec.Config.HostNetwork {
		if err := relayTries(g, proc); err != nil {
			return nil, err
		}
	}
	script := confinement(spec)
	confine.SetNoNewPrivs(script)
	confine.PinTag(script)
	if err := script.Run(); err != nil {
		return nil, err
	}
	spec.Workload.Emulated = true
	table, err := commands.OnConfinedThread(&spec.Workload, confine.Handles{Landlock: -1, CgroupDir: -1}, watchdog.Proc(proc), g.Report)
	if err != nil {
		return nil, err
	}
	if c := spec.Config; c.Watchdog != (protocol.Watchdog{}) || c.Memory > 0 {
		arbiter := &watchdog.Arbiter{Proc: watchdog.Proc(proc), Commands: table, Scratch: -1, Limits: c.Watchdog, EmulatedMemory: c.Memory}
		table.Blame, table.Release = arbiter.Blame, arbiter.Release
		go func() { g.End(arbiter.Watch()) }()
	}
	return table, nil
}

// relayTries is [watchNetstack] for a session.
func relayTries(g *relay.Guest, proc int) error {
	resolver, err := netns.StartNullResolver(func(name policy.Host, _ uint16) { g.Lookup(name) })
	var tries int64
	g.BeforeEnd = func() bool {
		resolver.Flush()
		before := tries
		tries = netns.AddressTriesInNetstack(proc)
		return tries > before
	}
	return err
}
