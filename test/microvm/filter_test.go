package microvm

import (
	"os"
	"testing"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/policy"
)

// The runner links no compiler, so the engine's filter is a file.
func TestTheEnginesFilterIsThatOfAPolicy(t *testing.T) {
	const path = "../../runner/internal/backend/microvm/engine.bpf"
	b, err := compile.Compile(&policy.Policy{
		Name: "engine", Capabilities: []policy.CapabilityRule{{Name: policy.SpawnProcess}}, Syscalls: policy.Syscalls{Allow: []policy.SyscallRule{{Name: "chroot"}, {Name: "unshare"}}},
	})
	lab.Check(t, err)
	if os.Getenv("SBXC_UPDATE_DOCS") != "" {
		lab.Check(t, os.WriteFile(path, b.Seccomp[bundle.AMD64], 0o644))
	}
	stored, err := os.ReadFile(path)
	if lab.Check(t, err); !syscallset.Equivalent(stored, b.Seccomp[bundle.AMD64]) {
		t.Error("the engine's filter is out of date; run make engine-filter")
	}
}
