package live

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
)

// fault makes one generator misread the policy, while the others read it correctly.
type fault struct {
	name    string
	misread func(*policy.Policy)
	// install puts the faulty generator's artifact in the bundle.
	install func(b, faulty *bundle.Bundle)
	// effect is what the sandbox then does, contrary to the policy.
	effect policy.Effect
}

func changeKind(from, to policy.PathKind) func(*policy.Policy) {
	return func(p *policy.Policy) {
		for i := range p.Paths {
			if p.Paths[i].Kind == from {
				p.Paths[i].Kind = to
			}
		}
	}
}

func withCapability(c policy.Capability) func(*policy.Policy) {
	return func(p *policy.Policy) { p.Capabilities = append(p.Capabilities, policy.CapabilityRule{Name: c}) }
}

func eachRule(edit func(*policy.Egress)) func(*policy.Policy) {
	return func(p *policy.Policy) {
		for i := range p.Egress {
			edit(&p.Egress[i])
		}
	}
}

func faults() []fault {
	files := func(b, faulty *bundle.Bundle) { b.Manifest.Files = faulty.Manifest.Files }
	filter := func(b, faulty *bundle.Bundle) { b.Seccomp = faulty.Seccomp }
	network := func(b, faulty *bundle.Bundle) { b.Network = faulty.Network }
	proxy := func(b, faulty *bundle.Bundle) { b.Manifest.Policy = faulty.Manifest.Policy }
	movePorts := eachRule(func(e *policy.Egress) {
		e.Ports = []policy.PortRange{{First: e.Ports[0].First + 9000, Last: e.Ports[0].First + 9000}}
	})
	return []fault{
		{"mounts: read is writable", changeKind(policy.PathRead, policy.PathWrite), files, policy.Allow},
		{"mounts: read is executable", changeKind(policy.PathRead, policy.PathExecute), files, policy.Allow},
		{"mounts: scratch is the host's", changeKind(policy.PathScratch, policy.PathWrite), files, policy.Allow},
		{"mounts: write is read-only", changeKind(policy.PathWrite, policy.PathRead), files, policy.Deny},
		{"guards: deny only protects", changeKind(policy.PathDeny, policy.PathProtect), files, policy.Allow},
		{"guards: protect is dropped", func(p *policy.Policy) {
			p.Paths = slices.DeleteFunc(p.Paths, func(r policy.PathRule) bool { return r.Kind == policy.PathProtect })
		}, files, policy.Allow},
		{"Landlock: write may delete", withCapability(policy.FileDelete), files, policy.Allow},
		{"Landlock: programs is dropped", func(p *policy.Policy) { p.Programs = nil }, files, policy.Allow},
		{"seccomp: any may spawn", withCapability(policy.SpawnProcess), filter, policy.Allow},
		{"seccomp: deny is dropped", func(p *policy.Policy) { p.Syscalls.Deny = nil }, filter, policy.Allow},
		{"nftables: wrong ports", movePorts, network, policy.Deny},
		{"nftables: nothing is published", func(p *policy.Policy) { p.Network.Listen = nil }, network, policy.Deny},
		{"eBPF: wrong ports", movePorts, func(b, faulty *bundle.Bundle) { b.EBPF = faulty.EBPF }, policy.Deny},
		{"proxy: paths are dropped", eachRule(func(e *policy.Egress) { e.Paths = nil }), proxy, policy.Allow},
		{"proxy: approval is dropped", eachRule(func(e *policy.Egress) { e.Approve = false }), proxy, policy.Allow},
		{"environment: all is passed", func(p *policy.Policy) { p.Env.Pass = []policy.EnvPattern{{Pattern: "*"}} },
			func(b, faulty *bundle.Bundle) { b.Manifest.Env = faulty.Manifest.Env }, policy.Allow},
	}
}

func TestAFaultyGeneratorIsCaught(t *testing.T) {
	for _, f := range faults() {
		t.Run(f.name, func(t *testing.T) {
			if f.name == "eBPF: wrong ports" && os.Geteuid() != 0 {
				lab.Skip(t, "only root attaches eBPF programs")
			}
			t.Parallel()
			for seed := 1; seed <= 300; seed++ {
				if o, caught := f.try(t, randomTrial(seed)); caught {
					t.Logf("seed %d: %s", seed, o)
					return
				}
			}
			t.Error("300 random policies did not show the fault")
		})
	}
}

// try replays those of a trial's accesses that the fault could change.
func (f fault) try(t *testing.T, trial Trial) (Outcome, bool) {
	misread := randpolicy.Clone(trial.Policy)
	f.misread(misread)
	right, wrong := trial.Policy.Decider(trial.Layout), misread.Decider(trial.Layout)
	trial.Accesses = slices.DeleteFunc(trial.Accesses, func(a policy.Access) bool {
		should, would := right.Decide(a), wrong.Decide(a)
		return should.Effect == would.Effect && should.Private == would.Private
	})
	if len(trial.Accesses) == 0 || misread.Validate() != nil {
		return Outcome{}, false
	}
	disagreement := func() (Outcome, bool) {
		outcomes, err := Replay(t.Context(), trial)
		if !errors.As(err, new(testbed.Refusal)) {
			lab.Check(t, err)
		}
		for _, o := range outcomes {
			if o.Verdict == Disagreed && o.Observed == f.effect {
				return o, true
			}
		}
		return Outcome{}, false
	}
	if o, found := disagreement(); found {
		t.Fatalf("without the fault: %s", o)
	}
	trial.tamper = func(b *bundle.Bundle) {
		misread := randpolicy.Clone(b.Manifest.Policy)
		f.misread(misread)
		faulty, err := compile.ForLaunch(misread)
		lab.Check(t, err)
		f.install(b, faulty)
	}
	return disagreement()
}
