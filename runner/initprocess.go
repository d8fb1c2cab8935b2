package runner

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/runner/internal/spawn"
	"github.com/sbxc/sbxc/runner/internal/wire"
)

const initAdvice = "a program that embeds the runner must call runner.Init before anything else in main"

// The workload enters a cgroup namespace of its own, once it is in its cgroup.
const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWNET

// initCapabilities are what init holds, in the sandbox's user namespace alone.
var initCapabilities = [...]uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE,
	// The watcher must pass folders that the workload has closed, and the watchdog
	// look at processes that have made themselves undumpable.
	unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_SYS_PTRACE,
}

// initProcess is the supervisor's handle on a sandbox's init.
type initProcess struct {
	channel *wire.Channel

	// mu keeps the id from being signalled after it may have been reused.
	mu  sync.Mutex
	pid int
}

// spare is an init that was started ahead of its sandbox.
var spare struct {
	sync.Mutex
	take func() (*initProcess, error)
}

// Warm starts the next sandbox's init now, so that the next [Start] need not wait for
// it. That sandbox may miss file systems that are mounted meanwhile. An init that is
// never used ends with this process.
func Warm() {
	spare.Lock()
	defer spare.Unlock()
	if spare.take == nil && initialised.Load() {
		spare.take = sync.OnceValues(newInit)
		go spare.take() //nolint:errcheck // Start gets the error
	}
}

func startInit() (*initProcess, error) {
	spare.Lock()
	take := spare.take
	spare.take = nil
	spare.Unlock()
	if take == nil {
		take = newInit
	}
	return take()
}

func newInit() (*initProcess, error) {
	channel, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer unix.Close(theirs)
	pid, err := initScript(theirs).Start(namespaces, -1)
	if err != nil {
		channel.Close()
		if failed, ok := errors.AsType[*spawn.Error](err); ok && failed.Step != spawn.StepExec {
			return nil, explainNamespaces(err)
		}
		return nil, fmt.Errorf("cannot start this program again as the sandbox's init: %w; it needs /proc, and a binary that the user may execute", err)
	}
	return &initProcess{channel: channel, pid: pid}, nil
}

func initScript(control int) *spawn.Script {
	script := new(spawn.Script)
	// Signals from the caller's terminal reach the workload only as the caller passes them on.
	script.Call("start a session", unix.SYS_SETSID)
	if control != wire.ControlFD {
		script.Call("pass the channel", unix.SYS_DUP3, uintptr(control), wire.ControlFD, 0)
	} else {
		script.Call("pass the channel", unix.SYS_FCNTL, wire.ControlFD, unix.F_SETFD, 0)
	}
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, 0, 1, 0)
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, wire.ControlFD+1, uintptr(^uint32(0)), 0)
	// Only ambient capabilities outlast an exec by a user who is not root inside.
	var sets [2]unix.CapUserData
	for _, capability := range initCapabilities {
		sets[0].Permitted |= 1 << capability
	}
	sets[0].Effective, sets[0].Inheritable = sets[0].Permitted, sets[0].Permitted
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	script.Call("keep capabilities", unix.SYS_CAPSET, spawn.Ref(script, header), spawn.Ref(script, &sets))
	for _, capability := range initCapabilities {
		script.Call("keep capabilities", unix.SYS_PRCTL, unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
	}
	script.Unblock()
	script.Exec("/proc/self/exe", []string{wire.InitName}, []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0"})
	return script
}

// order ignores errors: an init that is gone is noticed by the reader of reports.
func (p *initProcess) order(order wire.Order) { _ = wire.Send(p.channel, &order) }

// kill ends init, and with it every process of the sandbox.
func (p *initProcess) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pid != 0 {
		_ = unix.Kill(p.pid, unix.SIGKILL)
	}
}

// end kills init, and waits until the sandbox is gone.
func (p *initProcess) end() {
	p.kill()
	p.mu.Lock()
	defer p.mu.Unlock()
	spawn.Reap(p.pid)
	p.pid = 0
	p.channel.Close()
}
