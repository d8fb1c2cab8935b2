package policy

import (
	"os"
	"strings"
	"testing"
)

func syscallPolicy(spawn bool, allow, deny string) *Policy {
	p := &Policy{}
	if spawn {
		p.Capabilities = []CapabilityRule{{Name: SpawnProcess}}
	}
	for name := range strings.FieldsSeq(allow) {
		p.Syscalls.Allow = append(p.Syscalls.Allow, SyscallRule{Name: name})
	}
	for name := range strings.FieldsSeq(deny) {
		p.Syscalls.Deny = append(p.Syscalls.Deny, SyscallRule{Name: name})
	}
	return p
}

func TestDecideSyscall(t *testing.T) {
	for _, c := range []struct {
		spawn             bool
		allow, deny, call string
		want              Effect
		reason            string
	}{
		{false, "", "", "read", Allow, "the default allowlist"},
		{false, "", "", "ptrace", Deny, "which is in @debug"},
		{false, "@debug", "", "process_vm_readv", Allow, `syscalls.allow "@debug"`},
		{false, "ptrace", "@debug", "ptrace", Deny, `syscalls.deny "@debug"`},
		{false, "", "chmod", "fchmodat2", Deny, `syscalls.deny "chmod"`},
		{false, "", "fsetxattr", "setxattrat", Deny, `syscalls.deny "fsetxattr"`},
		{false, "", "chmod", "chown", Allow, ""},
		{false, "clone3", "", "clone3", Deny, "ENOSYS"},
		{false, "fork", "", "vfork", Deny, "lacks spawn_process"},
		{false, "clone", "", "clone", Allow, "for threads only"},
		{true, "", "", "fork", Allow, "spawn_process"},
		{true, "", "fork", "clone", Allow, "for threads only"},
		{true, "", "clone", "fork", Deny, `syscalls.deny "clone"`},
		{false, "unshare", "", "unshare", Allow, "without namespace flags"},
		{false, "ioctl", "", "ioctl", Allow, "without TIOCSTI"},
		{false, "@io_uring", "socket", "socket", Allow, "without passing through the seccomp filter"},
		{false, "@io_uring", "socket io_uring_enter", "socket", Deny, ""},
		{false, "@io_uring", "", "ptrace", Deny, ""},
	} {
		got := syscallPolicy(c.spawn, c.allow, c.deny).decideSyscall(c.call)
		if got.Effect != c.want || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%+v: got %s, %s", c, got.Effect, got.Reason)
		}
	}
}

func TestIOUringDoesNotChangeTheFilter(t *testing.T) {
	verdicts, err := syscallPolicy(false, "@io_uring", "socket").SyscallFilter()
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range verdicts {
		if v.Name == "socket" && v.Action != SyscallRefused {
			t.Errorf("got %+v", v)
		}
	}
}

func TestSyscallNamesAreChecked(t *testing.T) {
	for name, want := range map[string]string{
		"ptrase":     `did you mean "ptrace"?`,
		"SYS_PTRACE": `did you mean "ptrace"?`,
		"sigaction":  `did you mean "rt_sigaction"?`,
		"debug":      `did you mean "@debug"?`,
		"@io-uring":  `did you mean "@io_uring"?`,
		"@whatever":  "the groups are @process, ",
		"":           "is not a system call",
		"execve":     "no program can run",
		"exit_group": "no program can run",
		"@memory":    "denies mmap",
	} {
		if err := checkSyscallDeny(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
	if checkSyscallRule("execve") != nil || checkSyscallDeny("@network") != nil || checkSyscallName("@debug") == nil {
		t.Error("a rule takes names and groups, and an access only names")
	}
}

func TestManualListsEveryGroup(t *testing.T) {
	manual, err := os.ReadFile("../docs/syscalls.md")
	if err != nil {
		t.Fatal(err)
	}
	allowed, refused, _ := strings.Cut(string(manual), "## Refused by default")
	for _, group := range syscallGroups {
		row := "| `" + group.name + "` | `" + strings.Join(strings.Fields(group.calls), "`, `") + "` |\n"
		section := refused
		if group.standard {
			section = allowed
		}
		if !strings.Contains(section, row) {
			t.Errorf("docs/syscalls.md lacks the row\n%s", row)
		}
	}
}
