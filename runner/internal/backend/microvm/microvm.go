// Package microvm is the back end that gives a sandbox a kernel of its own.
//
// A virtual machine monitor and a virtiofs server, together the engine, run in the native sandbox as a command would. So the
// guest can reach only what the policy grants, whoever controls its kernel. In the guest, this binary builds the same file tree
// again from that share, and applies the layers that concern only a kernel's own processes: Landlock, seccomp and the limits.
package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/elfinfo"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// The engine's files in the sandbox.
const (
	monitorFile = protocol.GuestDir + "/monitor"
	serverFile  = protocol.GuestDir + "/virtiofsd"
	kernelFile  = protocol.GuestDir + "/kernel"
	initrdFile  = protocol.GuestDir + "/initrd"
	// The guest's initrd runs bootFile.
	bootFile = protocol.GuestDir + "/boot"
)

const (
	// The guest's kernel and this binary need kernelMemory in the guest, and the engine needs engineMemory outside it.
	kernelMemory, engineMemory = 128 << 20, 192 << 20
	engineThreads              = 256
)

// monitor is a virtual machine monitor.
type monitor interface {
	name() string
	// program is the name of its file.
	program() string
	// command returns the arguments and the environment that start a machine. See [machine] for what they must provide.
	command(machine) (args, env []string)
}

// machine is what a monitor has to provide. It finds at firstShareFD and after it a connection to the virtiofs server of each
// of the shares, and at channelFD the socket that is the guest's channelDevice. It writes the guest's console to its standard output,
// and exits when the guest reboots.
type machine struct {
	Memory int64
	CPUs   int
	KVM    bool
	// Network is nil for a machine that needs no interface.
	Network *network
}

const (
	channelFD, firstShareFD = 3, 4
	channelDevice           = "/dev/vport*p1"
)

// Backend implements [backend.Backend] for one monitor.
type Backend struct{ monitor monitor }

// QEMU runs the guest in QEMU's microvm machine.
var QEMU = Backend{qemu{}}

type config struct {
	Machine machine
	// Sources has the host's path of each of the engine's files.
	Sources []source
	// LocalScratch lists the scratch directories that the guest keeps in its own memory.
	LocalScratch []string
	// ServerFiles is how many descriptors a file server can have.
	ServerFiles uint64
	// Files is the guest's tree, and Budgets are the limits of its cgroup.
	Files   protocol.Files
	Budgets protocol.CgroupBudgets
}

type source struct{ Host, Sandbox string }

// Traits implements [backend.Backend].
func (b Backend) Traits() backend.Traits {
	return backend.Traits{Name: b.monitor.name(), Isolation: policy.MicroVM, Runtime: true, MapToRoot: true, FileServerRoot: "/", ServesInodes: true}
}

// guestMemory also leaves room for the kernel's table of pages.
func guestMemory(limit int64) int64 {
	limit = min(limit, math.MaxInt64/2)
	return (limit + limit/32 + kernelMemory) >> 20 << 20
}

// Budget implements [backend.Backend].
func (Backend) Budget(quota policy.QuotaName, limit int64) int64 {
	switch quota {
	case policy.QuotaMemory:
		return guestMemory(limit) + engineMemory
	case policy.QuotaProcesses:
		return engineThreads
	}
	return limit
}

// Check implements [backend.Backend].
func (b Backend) Check(r backend.Request) (_ []byte, err error) {
	p := r.Policy
	if err := cmp.Or(checkPolicy(r), guest.CheckPlan(r.Plan, "a microVM")); err != nil {
		return nil, err
	}
	c := config{Budgets: protocol.CgroupBudgets{Memory: quota.Limit(p, policy.QuotaMemory), Processes: quota.Limit(p, policy.QuotaProcesses)}}
	if c.Sources, err = findEngine(b.monitor, r); err != nil {
		return nil, err
	} else if c.Machine.KVM, err = usesKVM(r.Accel); err != nil {
		return nil, err
	} else if c.Machine.Network, err = planNetwork(r.Plan.Decider); err != nil {
		return nil, err
	}
	var host unix.Sysinfo_t
	var files unix.Rlimit
	if err := cmp.Or(unix.Sysinfo(&host), unix.Getrlimit(unix.RLIMIT_NOFILE, &files)); err != nil {
		return nil, err
	}
	c.ServerFiles = files.Max
	c.Machine.Memory = guestMemory(min(cmp.Or(c.Budgets.Memory, math.MaxInt64), int64(host.Totalram)*int64(host.Unit)))
	c.Machine.CPUs = int(min((cmp.Or(quota.Limit(p, policy.QuotaCPU), math.MaxInt32)+999)/1000, int64(runtime.NumCPU())))
	for _, region := range r.Plan.Tree.Regions() {
		// A guard is enforced outside, and so a directory with one must be there.
		at := r.Plan.Tree.At(region.Path)
		if names, anywhere := at.Beneath(); region.Backing == policy.BackedByScratch && at.Guard() == nil && at.Approval() == nil && !anywhere && len(names) == 0 {
			c.LocalScratch = append(c.LocalScratch, region.Path)
		}
	}
	if c.Machine.KVM {
		r.Plan.AddEngineDevice(kvmDevice)
	}
	return protocol.Encode(&c), nil
}

func checkPolicy(r backend.Request) error {
	p := r.Policy
	switch {
	case runtime.GOARCH != "amd64":
		return errors.New("a microVM needs an x86-64 host; export the policy for Kubernetes, where it asks for Kata")
	case p.NoSystem || r.HasImage:
		return errors.New("a microVM's engine runs from the host's system base; remove system = false, and use no image")
	case len(p.Network.Sockets) > 0:
		return fmt.Errorf("a microVM cannot connect to a Unix socket of the host (%s); grant a port of localhost instead", p.Network.Sockets[0].Origin)
	}
	for _, rule := range p.Paths {
		if abs := r.Plan.Layout.Resolve(rule.Path); guest.IsKernels(abs) {
			return fmt.Errorf("a microVM has a /proc, /sys and /dev of its own, so it cannot enforce %s (%s); remove that entry", rule, rule.Origin)
		}
	}
	return nil
}

// Prepare implements [backend.Backend].
func (b Backend) Prepare(launch *protocol.Launch) error {
	c, err := protocol.Decode[config](launch.Backend.Config)
	if err != nil {
		return err
	}
	files := &launch.Files
	c.Files = guestFiles(files, c.LocalScratch)
	if err := guest.Install(launch, *c, guest.Visible); err != nil {
		return err
	}
	spec, err := guest.SpecOf[config](launch)
	if err != nil {
		return err
	}
	for _, s := range c.Sources {
		files.Mounts = append(files.Mounts, protocol.Mount{Path: s.Sandbox, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, Source: s.Host, File: true})
		if loader := elfinfo.Loader(s.Host); files.Programs != nil && loader != "" {
			files.Programs = slices.Concat(files.Programs, []string{s.Sandbox, guest.RealPath(loader)})
		}
	}
	files.Mounts = append(files.Mounts, protocol.Mount{
		Path: bootFile, Backing: policy.BackedByRunner, Rights: policy.MayRead, File: true, Content: bootScript(spec.CommandWith("agent"), c.Machine.Network),
	})
	return nil
}
