package seccomp_test

import (
	"fmt"
	"log"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/seccomp"
)

func ExampleProfile() {
	p := &policy.Policy{Syscalls: policy.Syscalls{Allow: []policy.SyscallRule{{Name: "ptrace"}}}}
	profile, err := seccomp.Profile(p)
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"ptrace", "bpf"} {
		for _, entry := range profile.Syscalls {
			if slices.Contains(entry.Names, name) {
				fmt.Println(name, entry.Action)
			}
		}
	}
	// Output:
	// ptrace SCMP_ACT_ALLOW
	// bpf SCMP_ACT_ERRNO
}
