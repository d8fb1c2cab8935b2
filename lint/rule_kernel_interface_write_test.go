package lint_test

import "testing"

func TestKernelInterfaceWrite(t *testing.T) {
	r := ruleTest{t, "kernel-interface-write"}
	r.fires("write /proc/sys/kernel/core_pattern", paths(`write = ["/proc/sys"]`))
	r.fires("write /sys/fs/cgroup", paths(`write = ["/sys/fs/cgroup"]`))
	r.quiet(paths(`read = ["/sys"]`))
	r.quiet(paths(`write = ["/system"]`))
}
