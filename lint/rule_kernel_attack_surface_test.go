package lint_test

import "testing"

func TestKernelAttackSurface(t *testing.T) {
	r := ruleTest{t, "kernel-attack-surface"}
	r.fires("syscall bpf", `syscalls { allow = ["bpf"] }`)
	r.fires("syscall io_uring_setup", `syscalls { allow = ["@io_uring"] }`)
	r.fires("syscall mount", `syscalls { allow = ["@mount"] }`)
	r.fires("syscall unshare", `syscalls { allow = ["@namespaces"] }`)
	r.quiet("")
	r.quiet(`syscalls { allow = ["@bpf"]; deny = ["bpf"] }`)
}
