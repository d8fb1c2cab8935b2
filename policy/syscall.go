package policy

import "fmt"

func checkSyscallName(name string) error {
	if !isSyscallWord(name) {
		return fmt.Errorf("%q is not the name of a system call", name)
	}
	return nil
}

func isSyscallWord(name string) bool { return name != "" && name[0] != '@' }

func (p *Policy) decideSyscall(name string) Decision {
	for _, rule := range p.Syscalls.Deny {
		if rule.Name == name {
			return deniedBy(fmt.Sprintf("syscalls.deny %q", name), rule.Origin, LayerSeccomp)
		}
	}
	for _, rule := range p.Syscalls.Allow {
		if rule.Name == name {
			return allowedBy(fmt.Sprintf("syscalls.allow %q", name), rule.Origin, LayerSeccomp)
		}
	}
	return ungranted("the allowlist lacks "+name, LayerSeccomp)
}
