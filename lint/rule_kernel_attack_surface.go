package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var kernelAttackSurface = rule{
	Rule: Rule{
		Name:     "kernel-attack-surface",
		Severity: High,
		Summary:  "The policy allows system calls that kernel exploits commonly use.",
		Why:      "One kernel bug defeats every other limit. Operations submitted through io_uring also bypass seccomp.",
		Fix:      "Remove the entry from syscalls.allow, or put a second kernel in between with isolation = \"gvisor\" and waive this finding.",
	},
	check: checkKernelAttackSurface,
}

// kernelFeature is a kernel subsystem, with the system calls that give access to it.
type kernelFeature struct {
	description string
	calls       []string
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

func syscallAccess(name string) policy.Access { return policy.Access{Verb: policy.Syscall, Name: name} }

// allowedCall returns a system call of the feature that the policy allows, if there is one.
func (a *analysis) allowedCall(feature kernelFeature) (policy.Access, bool) {
	if len(a.policy.Syscalls.Allow) > 0 {
		for _, name := range feature.calls {
			if a.allows(syscallAccess(name)) {
				return syscallAccess(name), true
			}
		}
	}
	return policy.Access{}, false
}

// featureViolations returns one violation for each entry that allows any of the features.
func (a *analysis) featureViolations(features []kernelFeature) []violation {
	s := scanResult{listFormatter: &a.listFormatter}
	for _, feature := range features {
		witness, open := a.allowedCall(feature)
		if !open {
			continue
		}
		c := causeOf(a.Decide(witness))
		if i := slices.IndexFunc(s.exposures, func(e exposure) bool { return e.cause == c }); i >= 0 {
			s.exposures[i].descriptions = append(s.exposures[i].descriptions, feature.description)
		} else {
			s.exposures = append(s.exposures, exposure{cause: c, witness: witness, descriptions: []string{feature.description}})
		}
	}
	return s.violations("lets the workload use")
}

func checkKernelAttackSurface(a *analysis) []violation { return a.featureViolations(riskyFeatures) }
