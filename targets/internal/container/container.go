// Package container holds what the OCI, Docker and Kubernetes exports share.
package container

import (
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/ledger"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// DefaultImage is the image of an export that names none.
const DefaultImage = "debian:stable-slim"

// Path is PATH where no image supplies one.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Account records how any container differs from the policy.
func Account(l *ledger.Ledger, boundary policy.Isolation) {
	l.Isolation(boundary)
	l.Supervisor()
	l.AnyProgram("every program of the image can start")
	l.Note("the image stands for the system base: the workload can read and run all of it, so keep secrets out of it")
	switch boundary {
	case policy.GVisor:
		l.Unfiltered("runsc applies the seccomp profile only if it runs with --oci-seccomp")
	case policy.MicroVM:
		l.Unfiltered("Kata applies the seccomp profile only if disable_guest_seccomp is false")
	}
}

// ShowsSys records that the runtime mounts all of /sys.
func ShowsSys(l *ledger.Ledger) {
	l.Allows(export.System, "all of /sys can be read, and it describes the host", policy.Origin{}, ledger.Accesses("read /sys/class/dmi/id/product_name")...)
}

// Profile returns the seccomp profile as a file.
func Profile(p *policy.Policy) ([]byte, error) {
	profile, err := seccomp.Profile(p)
	if err != nil {
		return nil, err
	}
	return bundle.EncodeJSON(profile)
}

// Limit returns a quota's value, and whether there is one.
func Limit(p *policy.Policy, name policy.QuotaName) (int64, bool) {
	const mostProcesses, mostMillicores = 4 << 20, 1 << 30
	limit := p.Quota(name)
	// The kernel refuses a limit that could never be reached.
	beyond := name == policy.QuotaProcesses && limit.Value > mostProcesses || name == policy.QuotaCPU && limit.Value > mostMillicores
	return limit.Value, !limit.Unlimited && !beyond
}

// CPU returns the microseconds of CPU time in each period, if they are limited.
func CPU(p *policy.Policy) (quota, period int64, limited bool) {
	millicores, limited := Limit(p, policy.QuotaCPU)
	if period = 100_000; millicores < 10 {
		// The kernel takes no less than 1 ms a period.
		period = 1_000_000
	}
	return millicores * period / 1000, period, limited
}
