package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/relay"
	"github.com/sbxc/sbxc/runner/internal/initproc/commands"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/initproc/netns"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/initproc/watchdog"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// RunGuest is the agent: it does in the guest what init does for a native session.
func (Backend) RunGuest([]string) int {
	// No command's signal is to end the agent. A signal that was ignored would stay so in the commands.
	signal.Notify(make(chan os.Signal, 1))
	spec, err := guest.ReadSpec[config]()
	var channel *os.File
	if err == nil {
		channel, err = openChannel()
	}
	if err == nil {
		err = setClock(channel)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	g := relay.NewGuest(channel, channel)
	// The main thread is locked to this goroutine, and must stay out of the commands' Landlock domain.
	go func() {
		runtime.LockOSThread()
		table, err := prepareGuest(spec, g)
		if err != nil {
			g.Fail(err)
			return
		}
		go func() {
			g.Serve(table)
			os.Exit(0)
		}()
		table.Serve()
	}()
	// The host ends the machine.
	for {
		time.Sleep(time.Hour)
	}
}

// openChannel waits for the device, which appears when the monitor has announced its port.
func openChannel() (*os.File, error) {
	for deadline := time.Now().Add(bootTimeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if names, _ := filepath.Glob(channelDevice); len(names) > 0 {
			return os.OpenFile(names[0], os.O_RDWR, 0)
		}
	}
	return nil, errors.New("the guest has no " + channelDevice)
}

func prepareGuest(spec *guest.Spec[config], g *relay.Guest) (*commands.Table, error) {
	c := &spec.Config
	cgroup, kernel, err := makeCgroup(c.Budgets)
	if err := cmp.Or(err, tuneKernel(c.Machine.Network), limitCachedNames(c.ServerFiles), netns.LoopbackUp()); err != nil {
		return nil, err
	}
	rules, err := landlock.New()
	if err != nil {
		return nil, err
	}
	// The guest's kernel has other files in /sys than the host's.
	c.Files.Mounts = slices.DeleteFunc(c.Files.Mounts, func(m protocol.Mount) bool {
		return policy.Within(m.Source, "/sys") && unix.Access(m.Source, unix.F_OK) != nil
	})
	// Each of the host's mounts is one here too, so that inode numbers stay distinct. It appears when its directory is first opened.
	for _, m := range c.Files.Mounts {
		if m.Source != "" && !m.File {
			_ = unix.Access(m.Source+"/.", unix.F_OK) // Build reports what is missing.
		}
	}
	root, err := rootfs.Build(&c.Files, rules)
	if err == nil {
		err = cmp.Or(root.Mask(protocol.GuestDir), serveNetwork(c.Machine.Network, g, root.Proc))
	}
	if err != nil {
		return nil, err
	}
	// The cgroup limits the processes, and the guest pipes no core dump.
	spec.Workload.Processes, spec.Workload.PinCoreLimit, spec.Workload.InSession = 0, false, true
	report := func(r *protocol.Report, descriptors ...protocol.Descriptor) {
		if r.Ended != nil && r.Ended.Status != 0 && r.Ended.Quota == "" && c.Files.Scratch > 0 && root.ScratchIsFull() {
			r.Ended.Reached = policy.QuotaScratch
		}
		g.Report(r, descriptors...)
	}
	table, err := commands.OnThisThread(&spec.Workload, confine.Handles{Landlock: rules.FD, CgroupDir: cgroup}, watchdog.Proc(root.Proc), report)
	if err != nil {
		return nil, err
	}
	kernel.WritableProc = root.WritableProc
	arbiter := &watchdog.Arbiter{Proc: watchdog.Proc(root.Proc), Commands: table, Scratch: root.Scratch, Kernel: kernel}
	table.Blame, table.Release = arbiter.Blame, arbiter.Release
	go func() { g.End(arbiter.Watch()) }()
	return table, nil
}

func tuneKernel(n *network) error {
	errs := []error{unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Sethostname([]byte(protocol.Hostname))}
	// The kernel's own default is far below what a quota may allow.
	errs = append(errs, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}))
	// In a small machine the kernel would refuse a large reservation, which the quota does not count.
	errs = append(errs, os.WriteFile("/proc/sys/vm/overcommit_memory", []byte("1"), 0))
	if n != nil && len(n.Published) > 0 && n.Published[0] < 1024 {
		errs = append(errs, os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
	}
	return errors.Join(errs...)
}

// makeCgroup returns the directory of the workload's cgroup, and its budgets.
func makeCgroup(budgets protocol.CgroupBudgets) (dir int, kernel watchdog.Kernel, err error) {
	errs := []error{os.WriteFile(cgroupDir+"/cgroup.subtree_control", []byte("+memory +pids"), 0), os.Mkdir(workloadCgroup, 0o755)}
	open := func(name string) int {
		fd, err := unix.Open(workloadCgroup+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		errs = append(errs, err)
		return fd
	}
	for name, limit := range map[string]int64{"memory.max": budgets.Memory, "pids.max": min(budgets.Processes, 4<<20)} {
		if limit > 0 {
			errs = append(errs, os.WriteFile(workloadCgroup+"/"+name, strconv.AppendInt(nil, limit, 10), 0))
		}
	}
	dir, kernel = open("."), watchdog.Kernel{
		Memory: budgets.Memory, Processes: budgets.Processes,
		OOMKills: watchdog.Counter{FD: open("memory.events"), Key: "oom_kill"}, RefusedForks: watchdog.Counter{FD: open("pids.events"), Key: "max"},
	}
	return dir, kernel, errors.Join(errs...)
}

// serveNetwork forwards the loopback's ports. Without egress it also reports the tries at the network, as init does.
func serveNetwork(n *network, g *relay.Guest, proc int) error {
	if n != nil {
		if err := n.forward(); err != nil || n.Egress || slices.Contains(n.Published, 53) {
			return err
		}
	}
	resolver, err := netns.StartNullResolver(func(name policy.Host, _ uint16) { g.Lookup(name) })
	tries := netns.AddressTries(proc)
	g.BeforeEnd = func() bool {
		resolver.Flush()
		before := tries
		tries = netns.AddressTries(proc)
		return tries > before
	}
	return err
}
