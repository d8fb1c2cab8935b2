package runner

import (
	"net/netip"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/ebpf"
)

// kernelPrograms are the eBPF programs of one sandbox. They repeat what other layers
// enforce, so a run goes on without them.
type kernelPrograms struct {
	// loaded is nil if nothing is loaded, and closed once the other fields are set.
	loaded   chan struct{}
	programs *ebpf.Programs
	err      error
}

// loadPrograms begins before init starts, and reports whether the sandbox needs a
// cgroup v2 directory for them.
func (s *Sandbox) loadPrograms() bool {
	if len(s.bundle.EBPF.Programs) == 0 || !ebpf.Privileged() {
		return false
	}
	k := &s.programs
	k.loaded = make(chan struct{})
	go func() {
		defer close(k.loaded)
		k.programs, k.err = ebpf.Load(s.bundle.EBPF)
	}()
	return true
}

// attachPrograms runs once the cgroups are made and the files planned, and before
// the launch is sent.
func (s *Sandbox) attachPrograms() error {
	k := &s.programs
	if k.loaded == nil {
		return nil
	}
	// What this machine cannot load is for doctor to explain, and not for every run.
	if <-k.loaded; k.err != nil || s.cgroups.Unified == nil {
		return nil
	}
	if k.err = k.programs.Watch(s.refusedByKernel); k.err == nil {
		k.err = k.programs.Attach(s.cgroups.Unified.Path, s.grantedDevices())
	}
	if s.enforcement.EBPF = k.err == nil; k.err != nil {
		s.events.warn("the run goes on without the second check that eBPF makes: %v", k.err)
	}
	return nil
}

func (s *Sandbox) grantedDevices() ebpf.Devices {
	devices := ebpf.Devices{}
	for _, m := range s.plan.Files.Mounts {
		if m.Devices && slices.ContainsFunc(s.plan.Tree.At(m.Path).Region().Grants, func(g *policy.Grant) bool { return !g.System }) {
			devices.Grant(m.Source, m.Rights.Has(policy.MayWrite))
		}
	}
	for _, fd := range s.streams.descriptors() {
		devices.GrantOpen(fd)
	}
	return devices
}

// refusedByKernel records a connection that never came as far as the proxy.
func (s *Sandbox) refusedByKernel(to netip.AddrPort) {
	access := policy.Access{Verb: policy.Connect, Host: policy.HostOf(to.Addr()), Port: to.Port()}
	decision := s.plan.Decider.Decide(access)
	if decision.Effect != policy.Deny {
		decision.Reason = "the bundle's eBPF program does not grant it, though its policy does; compile the bundle again"
	}
	s.events.deny(access, decision.Reason)
}

// closePrograms runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) closePrograms() {
	if k := &s.programs; k.loaded != nil {
		if <-k.loaded; k.programs != nil {
			k.programs.Close()
		}
	}
}
