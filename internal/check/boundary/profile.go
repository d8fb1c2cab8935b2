package boundary

import (
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/go-json-experiment/json"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/internal/base/syscallset"
	"github.com/sbxc/sbxc/policy"
)

// profileCalls returns the calls that an OCI seccomp profile may let through. It takes
// no account of the entries that refuse, which can only make the result larger.
func profileCalls(s *syscallset.Space, arch architecture, text []byte) (syscallset.Set, error) {
	var profile specs.LinuxSeccomp
	if err := json.Unmarshal(text, &profile, json.RejectUnknownMembers(true)); err != nil {
		return syscallset.None, err
	}
	plain := specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: profile.DefaultErrnoRet, Syscalls: profile.Syscalls}
	if !reflect.DeepEqual(profile, plain) {
		return syscallset.None, errors.New("it has a default action or a setting that sbxc does not generate")
	}
	allowed := map[string]syscallset.Set{}
	for _, entry := range profile.Syscalls {
		if entry.Action == specs.ActErrno {
			continue
		}
		arguments, err := matchingArguments(s, entry.Args)
		if err != nil {
			return syscallset.None, err
		}
		for _, name := range entry.Names {
			if policy.SyscallGroup(name) == "" {
				return syscallset.None, fmt.Errorf("it allows the unknown system call %q", name)
			}
			allowed[name] = s.Or(allowed[name], arguments)
		}
	}
	return arch.calls(s, func(name string) syscallset.Set { return allowed[name] }), nil
}

func matchingArguments(s *syscallset.Space, conditions []specs.LinuxSeccompArg) (syscallset.Set, error) {
	matching := syscallset.All
	var tested [6]bool
	for _, c := range conditions {
		// runc takes two conditions on one argument as alternatives.
		if c.Index >= uint(len(tested)) || tested[c.Index] {
			return syscallset.None, fmt.Errorf("it has an invalid or repeated condition on argument %d", c.Index)
		}
		tested[c.Index] = true
		switch c.Op {
		case specs.OpEqualTo:
			matching = s.And(matching, argumentIs(s, c.Index, c.Value))
		case specs.OpNotEqual:
			matching = s.Without(matching, argumentIs(s, c.Index, c.Value))
		case specs.OpMaskedEqual:
			// libseccomp applies the mask to the wanted value too.
			matching = s.And(matching, maskedArgumentIs(s, c.Index, c.Value, c.ValueTwo&c.Value))
		default:
			return syscallset.None, fmt.Errorf("it allows a call by the operator %q, which sbxc does not", c.Op)
		}
	}
	return matching, nil
}

// argumentIs compares all 64 bits of an argument.
func argumentIs(s *syscallset.Space, index uint, value uint64) syscallset.Set {
	return maskedArgumentIs(s, index, math.MaxUint64, value)
}

func maskedArgumentIs(s *syscallset.Space, index uint, mask, value uint64) syscallset.Set {
	return s.And(s.Masked(syscallset.Low(index), uint32(mask), uint32(value)), s.Masked(syscallset.High(index), uint32(mask>>32), uint32(value>>32)))
}
