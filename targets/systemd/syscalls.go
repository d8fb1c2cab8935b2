package systemd

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// recent are the calls that libseccomp 2.5.4 has no name for. systemd would warn about
// each one. Leaving them out makes them fail with ENOSYS, as on an older kernel.
const recent = ` cachestat fchmodat2 file_getattr file_setattr futex_requeue futex_wait futex_wake getxattrat listmount listns
	listxattrat lsm_get_self_attr lsm_list_modules lsm_set_self_attr map_shadow_stack mseal open_tree_attr removexattrat
	rseq_slice_yield setxattrat statmount uprobe uretprobe `

// implied are the calls of systemd's @default, which it adds to every allowlist.
const implied = `brk clock_getres clock_gettime clock_nanosleep futex futex_waitv get_robust_list get_thread_area getegid geteuid
	getgid getgroups getpgid getpgrp getpid getppid getrandom getresgid getresuid getrlimit getsid gettid gettimeofday getuid
	lsm_get_self_attr lsm_list_modules membarrier mprotect mseal munmap nanosleep pause prlimit64 restart_syscall rseq
	sched_getaffinity sched_yield set_robust_list set_thread_area set_tid_address time uretprobe
	seccomp landlock_add_rule landlock_create_ruleset landlock_restrict_self`

func (u *unit) syscalls() error {
	verdicts, err := u.Policy.SyscallFilter()
	if err != nil {
		return err
	}
	unknown, always := strings.Fields(recent), strings.Fields(implied)
	var groups []string
	allowed, checks := map[string][]string{}, map[string]policy.ArgumentCheck{}
	var removed []string
	for _, v := range verdicts {
		switch group := policy.SyscallGroup(v.Name); {
		case v.Action != policy.SyscallAllowed && slices.Contains(always, v.Name):
			removed = append(removed, v.Name)
		case v.Action != policy.SyscallAllowed:
		case slices.Contains(unknown, v.Name):
			u.Loss(export.Syscalls, "older versions of systemd do not know these calls, so they fail with ENOSYS", policy.Origin{}, "make the system calls added since Linux 6.5")
		default:
			if allowed[group] == nil {
				groups = append(groups, group)
			}
			allowed[group], checks[v.Name] = append(allowed[group], v.Name), v.Check
		}
	}
	var lines []string
	for _, group := range groups {
		for names := range slices.Chunk(allowed[group], 8) {
			lines = append(lines, strings.Join(names, " "))
		}
	}
	if removed != nil {
		lines = append(lines, "~"+strings.Join(removed, " "))
	}

	u.section("System calls")
	// With any other error the C library would not fall back from clone3.
	u.set("SystemCallErrorNumber=ENOSYS")
	u.list("SystemCallArchitectures", "native")
	u.list("SystemCallFilter", lines...)
	u.list("RestrictAddressFamilies", "AF_UNIX AF_INET AF_INET6 AF_NETLINK")
	u.set("RestrictSUIDSGID=yes")
	if check, ok := checks["unshare"]; !ok || check != policy.AnyArguments {
		u.set("RestrictNamespaces=yes")
	}
	u.SpawnUnrestricted("systemd cannot distinguish a new thread from a new process")
	const unchecked = "systemd does not check that argument"
	for _, call := range [][2]string{{"socket", "for netlink beyond routes"}, {"prlimit64", "on another process"}, {"ioctl", "with TIOCSTI"}} {
		if _, ok := checks[call[0]]; ok {
			u.Gap(export.Syscalls, unchecked, policy.Origin{}, "syscall "+call[0]+" "+call[1])
		}
	}
	return nil
}
