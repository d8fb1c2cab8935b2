package lint_test

import "testing"

func TestProcessInspection(t *testing.T) {
	r := ruleTest{t, "process-inspection"}
	r.fires("syscall ptrace", `syscalls { allow = ["@debug"] }`)
	r.fires("read /proc/1/1", paths(`read = ["/proc"]`))
	r.fires("read /proc/42/environ", paths(`read = ["/proc/42/environ"]`))
	r.quiet(paths(`read = ["/proc/cpuinfo", "/proc/sys"]`))
	r.quiet(paths(`read = ["/"]`))
}
