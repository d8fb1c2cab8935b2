// Package seccomp turns a policy's system call rules into a seccomp filter, as classic BPF
// and as an OCI profile.
//
// libseccomp generates the filter's architecture check, argument checks, refusals and
// default action. A prefix of range checks comes before that code and decides two kinds of
// call: those allowed unconditionally, which are so many that the library would spend most
// of a launch on them, and those too recent for the library to know.
package seccomp

import (
	"errors"
	"fmt"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// ErrNoLibrary is the error of [Filter] in a build without libseccomp.
var ErrNoLibrary = errors.New("this build of sbxc lacks libseccomp, so it cannot compile a policy; " +
	"use a Linux build made with CGO_ENABLED=1")

// firstRecent separates the calls that every libseccomp 2.5 knows by name from those that
// only some versions know. The library cannot add a call that it has no name for to
// another architecture's filter.
const firstRecent = 335

// call is one system call of an architecture, with its rules.
type call struct {
	name   string
	number uint32
	rules  []rule
}

func (c call) unchecked() bool { return len(c.rules[0].when) == 0 }

// Filter returns the filter for one architecture, as an array of struct sock_filter.
// A call of another architecture or of x32 kills the process.
func Filter(p *policy.Policy, arch bundle.Arch) ([]byte, error) {
	constants, ok := architectureOf(arch)
	if !ok {
		return nil, fmt.Errorf("there is no seccomp filter for %s; sbxc runs on amd64 and arm64", arch)
	}
	verdicts, err := p.SyscallFilter()
	if err != nil {
		return nil, err
	}
	rules := make(map[string][]rule, len(verdicts))
	for _, verdict := range verdicts {
		rules[verdict.Name] = rulesFor(verdict)
	}
	var inPrefix, forLibrary []call
	for number, name := range constants.each {
		switch c := (call{name, number, rules[name]}); {
		case c.rules == nil:
		case number >= firstRecent, c.unchecked() && c.rules[0].allow:
			inPrefix = append(inPrefix, c)
		default:
			forLibrary = append(forLibrary, c)
		}
	}
	prefix, err := assemblePrefix(constants.audit, inPrefix)
	if err != nil {
		return nil, err
	}
	rest, err := generate(arch, forLibrary)
	if err != nil {
		return nil, err
	}
	return append(prefix, rest...), nil
}
