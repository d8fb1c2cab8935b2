package seccomp

import (
	"slices"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/policy"
)

// Profile returns the filter's rules in OCI form. It lists no architecture, so a
// runtime applies it to its own and refuses the rest.
func Profile(p *policy.Policy) (*specs.LinuxSeccomp, error) {
	verdicts, err := p.SyscallFilter()
	if err != nil {
		return nil, err
	}
	plain := map[bool][]string{}
	var checked []specs.LinuxSyscall
	for _, verdict := range verdicts {
		for _, r := range rulesFor(verdict) {
			if len(r.when) == 0 {
				plain[r.allow] = append(plain[r.allow], verdict.Name)
			} else {
				checked = append(checked, profileEntry(r, verdict.Name))
			}
		}
	}
	profile := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(enosys))}
	for _, r := range []rule{allow(), refuse()} {
		if names := plain[r.allow]; names != nil {
			slices.Sort(names)
			profile.Syscalls = append(profile.Syscalls, profileEntry(r, names...))
		}
	}
	profile.Syscalls = append(profile.Syscalls, checked...)
	return profile, nil
}

func profileEntry(r rule, names ...string) specs.LinuxSyscall {
	if r.allow {
		return specs.LinuxSyscall{Names: names, Action: specs.ActAllow, Args: r.when}
	}
	return specs.LinuxSyscall{Names: names, Action: specs.ActErrno, ErrnoRet: new(uint(eperm)), Args: r.when}
}
