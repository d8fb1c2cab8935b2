package ebpf

import (
	"net/netip"
	"slices"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// Backstop is the eBPF programs of one session. They repeat what other layers enforce, so a
// run goes on without them. A nil Backstop has no programs.
type Backstop struct {
	plan bundle.EBPF
	// programs is nil until Attach has loaded them.
	programs *Programs
}

// NewBackstop returns nil if a bundle has no programs, or if the caller may not load any.
func NewBackstop(plan bundle.EBPF) *Backstop {
	if len(plan.Programs) == 0 || !Privileged() {
		return nil
	}
	return &Backstop{plan: plan}
}

// Attach loads the programs, attaches them to a cgroup v2 directory, and reports whether it did. The
// workload keeps the devices that the plan grants and those that its streams are open on.
// denied is called for each connection that the programs refuse.
func (b *Backstop) Attach(cgroup string, plan *resolve.Plan, streams []int, denied func(policy.Access, string)) (bool, error) {
	if b == nil {
		return false, nil
	}
	// sbxc doctor explains why a machine cannot load them. Every run need not.
	var err error
	if b.programs, err = Load(b.plan); err != nil {
		return false, nil
	}
	err = b.programs.Watch(func(to netip.AddrPort) {
		access := policy.Access{Verb: policy.Connect, Host: policy.HostOf(to.Addr()), Port: to.Port()}
		decision := plan.Decider.Decide(access)
		if decision.Effect != policy.Deny {
			decision.Reason = "the bundle's eBPF program does not grant it, though its policy does; compile the bundle again"
		}
		denied(access, decision.Reason)
	})
	if err == nil {
		err = b.programs.Attach(cgroup, grantedDevices(plan, streams))
	}
	return err == nil, err
}

func grantedDevices(plan *resolve.Plan, streams []int) Devices {
	devices := Devices{}
	for _, m := range plan.Files.Mounts {
		if m.ForEngine || m.Devices && slices.ContainsFunc(plan.Tree.At(m.Path).Region().Grants, func(g *policy.Grant) bool { return !g.System }) {
			devices.Grant(m.Source, m.Rights.Has(policy.MayWrite))
		}
	}
	for _, fd := range streams {
		devices.GrantOpen(fd)
	}
	return devices
}

// Close releases the programs. The workload must be gone.
func (b *Backstop) Close() {
	if b != nil && b.programs != nil {
		b.programs.Close()
	}
}
