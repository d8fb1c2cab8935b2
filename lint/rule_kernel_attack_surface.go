package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var kernelAttackSurface = rule{
	Rule: Rule{
		Name:     "kernel-attack-surface",
		Severity: High,
		Summary:  "Allows system calls that most kernel exploits start from.",
		Why:      "One kernel bug ends every other limit. io_uring also does its work out of the sight of seccomp.",
		Fix:      "Remove the entry from syscalls.allow, or put a second kernel in between with isolation = \"gvisor\".",
	},
	check: checkKernelAttackSurface,
}

// kernelFeature is something that a few system calls open.
type kernelFeature struct {
	what  string
	calls []string
}

var ioUring = kernelFeature{"io_uring", []string{"io_uring_setup", "io_uring_enter", "io_uring_register"}}

var riskyFeatures = []kernelFeature{
	{"mounts", []string{"mount", "umount2", "pivot_root", "fsopen", "fsmount", "move_mount", "open_tree", "mount_setattr"}},
	{"new namespaces", []string{"unshare", "setns"}},
	{"eBPF", []string{"bpf"}},
	ioUring,
	{"kernel modules", []string{"init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"}},
	{"userfaultfd", []string{"userfaultfd"}},
	{"perf events", []string{"perf_event_open"}},
	{"the kernel's keyring", []string{"keyctl", "add_key", "request_key"}},
	{"file handles", []string{"open_by_handle_at"}},
}

func syscall(name string) policy.Access { return policy.Access{Verb: policy.Syscall, Name: name} }

// opens finds a call of the feature that the policy allows.
func (r *reach) opens(feature kernelFeature) (policy.Access, bool) {
	if len(r.policy.Syscalls.Allow) > 0 {
		for _, name := range feature.calls {
			if r.allows(syscall(name)) {
				return syscall(name), true
			}
		}
	}
	return policy.Access{}, false
}

// featureFaults returns one fault for each entry that opens some of the features.
func (r *reach) featureFaults(features []kernelFeature) []fault {
	var s survey
	for _, feature := range features {
		witness, open := r.opens(feature)
		if !open {
			continue
		}
		c := causeOf(r.Decide(witness))
		if i := slices.IndexFunc(s.exposures, func(e exposure) bool { return e.cause == c }); i >= 0 {
			s.exposures[i].whats = append(s.exposures[i].whats, feature.what)
		} else {
			s.exposures = append(s.exposures, exposure{cause: c, witness: witness, whats: []string{feature.what}})
		}
	}
	return s.faults("lets it use")
}

func checkKernelAttackSurface(r *reach) []fault { return r.featureFaults(riskyFeatures) }
