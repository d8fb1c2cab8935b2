package policy

import (
	"slices"
	"strings"
	"sync"
)

// syscallGroup is one @NAME. In calls, a slash joins the variants of one call.
type syscallGroup struct {
	name string
	// standard groups make up the default allowlist.
	standard bool
	calls    string
}

// syscallGroups lists every call of x86-64 and arm64, each in exactly one group.
var syscallGroups = [...]syscallGroup{
	{"@process", true, `execve execveat exit/exit_group clone/clone3 fork/vfork wait4/waitid
		getpid gettid getppid getpgid/getpgrp setpgid getsid setsid pidfd_open prctl arch_prctl personality
		set_tid_address get_thread_area set_thread_area getrlimit setrlimit prlimit64 getrusage times
		uname sysinfo getrandom uretprobe uprobe`},
	{"@threads", true, `futex/futex_wait/futex_waitv/futex_wake/futex_requeue get_robust_list set_robust_list
		rseq/rseq_slice_yield membarrier`},
	{"@memory", true, `brk mmap munmap mremap mprotect/pkey_mprotect madvise mincore msync mseal map_shadow_stack
		mlock/mlock2/mlockall munlock/munlockall pkey_alloc pkey_free memfd_create
		mbind get_mempolicy set_mempolicy/set_mempolicy_home_node`},
	{"@files", true, `open/openat/openat2/creat stat/lstat/fstat/newfstatat/statx statfs/fstatfs
		access/faccessat/faccessat2 getdents/getdents64 getcwd chdir/fchdir mkdir/mkdirat rmdir mknod/mknodat
		link/linkat symlink/symlinkat readlink/readlinkat unlink/unlinkat rename/renameat/renameat2
		truncate/ftruncate fallocate flock umask inotify_init/inotify_init1 inotify_add_watch inotify_rm_watch
		statmount listmount`},
	{"@attributes", true, `chmod/fchmod/fchmodat/fchmodat2 chown/fchown/lchown/fchownat utime/utimes/futimesat/utimensat
		getxattr/lgetxattr/fgetxattr/getxattrat listxattr/llistxattr/flistxattr/listxattrat
		setxattr/lsetxattr/fsetxattr/setxattrat removexattr/lremovexattr/fremovexattr/removexattrat
		file_getattr file_setattr`},
	{"@io", true, `read/readv/pread64/preadv/preadv2 write/writev/pwrite64/pwritev/pwritev2 close/close_range lseek
		dup/dup2/dup3 fcntl ioctl pipe/pipe2 sendfile splice tee vmsplice copy_file_range
		fsync/fdatasync/sync_file_range sync/syncfs fadvise64 readahead cachestat poll/ppoll select/pselect6
		epoll_create/epoll_create1 epoll_ctl epoll_wait/epoll_pwait/epoll_pwait2 eventfd/eventfd2`},
	{"@aio", true, `io_setup io_destroy io_submit io_cancel io_getevents/io_pgetevents`},
	{"@network", true, `socket socketpair bind listen accept/accept4 connect shutdown getsockname getpeername
		getsockopt setsockopt sendto/sendmsg/sendmmsg recvfrom/recvmsg/recvmmsg`},
	{"@signals", true, `rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
		kill/tkill/tgkill/pidfd_send_signal/rt_sigqueueinfo/rt_tgsigqueueinfo signalfd/signalfd4 pause restart_syscall`},
	{"@time", true, `clock_gettime clock_getres gettimeofday time nanosleep/clock_nanosleep alarm getitimer setitimer
		timer_create timer_delete timer_gettime timer_settime timer_getoverrun
		timerfd_create timerfd_gettime timerfd_settime`},
	{"@scheduling", true, `sched_yield sched_getaffinity sched_setaffinity sched_getattr/sched_getparam/sched_getscheduler
		sched_setattr/sched_setparam/sched_setscheduler sched_get_priority_max sched_get_priority_min
		sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set getcpu`},
	{"@identity", true, `getuid/geteuid/getresuid getgid/getegid/getresgid getgroups setgroups capget capset
		setuid/setreuid/setresuid/setfsuid setgid/setregid/setresgid/setfsgid`},
	{"@ipc", true, `shmget shmat shmdt shmctl semget semop/semtimedop semctl msgget msgsnd msgrcv msgctl
		mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`},
	{"@sandbox", true, `seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
		lsm_get_self_attr lsm_list_modules`},

	{"@debug", false, `ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp process_madvise process_mrelease`},
	{"@perf", false, `perf_event_open`},
	{"@io_uring", false, `io_uring_setup/io_uring_enter/io_uring_register`},
	{"@bpf", false, `bpf`},
	{"@mount", false, `mount/fsopen/fsconfig/fsmount/fspick/move_mount/open_tree/open_tree_attr/mount_setattr
		umount2 pivot_root chroot`},
	{"@namespaces", false, `unshare setns`},
	{"@keyring", false, `add_key request_key keyctl`},
	{"@paging", false, `userfaultfd move_pages migrate_pages memfd_secret`},
	{"@handles", false, `name_to_handle_at open_by_handle_at`},
	{"@clock", false, `settimeofday/clock_settime adjtimex/clock_adjtime`},
	{"@modules", false, `init_module/finit_module delete_module kexec_load/kexec_file_load`},
	{"@admin", false, `reboot swapon swapoff acct quotactl/quotactl_fd syslog sethostname setdomainname vhangup
		iopl ioperm fanotify_init fanotify_mark lsm_set_self_attr listns`},
	{"@obsolete", false, `uselib ustat sysfs _sysctl modify_ldt remap_file_pages lookup_dcookie nfsservctl create_module
		get_kernel_syms query_module getpmsg putpmsg afs_syscall tuxcall security vserver epoll_ctl_old epoll_wait_old`},
}

type syscallEntry struct {
	group *syscallGroup
	// family is the first of the call's variants.
	family string
}

type syscallIndex struct {
	names   []string
	entries map[string]syscallEntry
}

var knownSyscalls = sync.OnceValue(func() syscallIndex {
	index := syscallIndex{entries: make(map[string]syscallEntry, 400)}
	for i := range syscallGroups {
		for variants := range strings.FieldsSeq(syscallGroups[i].calls) {
			family, _, _ := strings.Cut(variants, "/")
			for name := range strings.SplitSeq(variants, "/") {
				index.names = append(index.names, name)
				index.entries[name] = syscallEntry{&syscallGroups[i], family}
			}
		}
	}
	return index
})

// SyscallNames lists every system call of x86-64 and arm64, group by group.
func SyscallNames() []string { return slices.Clone(knownSyscalls().names) }

// SyscallGroup returns a call's group, as "@NAME", or "" for an unknown call.
func SyscallGroup(name string) string {
	if entry, ok := knownSyscalls().entries[name]; ok {
		return entry.group.name
	}
	return ""
}

// isExact reports whether the rule is =NAME, which names a call without its variants.
func (r SyscallRule) isExact() bool { return strings.HasPrefix(r.Name, "=") }

// Covers reports whether the rule names the call, a variant of it, or its group.
func (r SyscallRule) Covers(call string) bool {
	if r.isExact() {
		return r.Name[1:] == call
	}
	entries := knownSyscalls().entries
	entry, ok := entries[call]
	return ok && (r.Name == entry.group.name || entries[r.Name].family == entry.family)
}
