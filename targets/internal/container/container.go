// Package container has the code that the OCI, Docker and Kubernetes exports share.
package container

import (
	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/gaps"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// DefaultImage is used when the options name no image.
const DefaultImage = "debian:stable-slim"

// Path is the value of PATH when no image supplies one.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// RecordCommonGaps records the differences from the policy that every container has.
func RecordCommonGaps(rec *gaps.Recorder, isolation policy.Isolation) {
	rec.Isolation(isolation)
	rec.SupervisorFeatures()
	rec.ProgramsUnrestricted("every program in the image can be executed")
	rec.Note("the image replaces the system base: the workload can read and run all of it, so keep secrets out of it")
	switch isolation {
	case policy.GVisor:
		rec.SyscallsUnrestricted("runsc applies the seccomp profile only if it runs with --oci-seccomp")
	case policy.MicroVM:
		rec.SyscallsUnrestricted("Kata applies the seccomp profile only if disable_guest_seccomp is false")
	}
}

// RecordSysfsGap records that the runtime mounts all of /sys.
func RecordSysfsGap(rec *gaps.Recorder) {
	rec.GapIfDenied(export.System, "all of /sys can be read, and it describes the host", policy.Origin{}, gaps.Accesses("read /sys/class/dmi/id/product_name")...)
}

// Profile returns the seccomp profile as a file.
func Profile(p *policy.Policy) ([]byte, error) {
	profile, err := seccomp.Profile(p)
	if err != nil {
		return nil, err
	}
	return bundle.EncodeJSON(profile)
}

// Limit returns a quota's value, and whether it is limited.
func Limit(p *policy.Policy, name policy.QuotaName) (int64, bool) {
	const maxProcesses, maxMillicores = 4 << 20, 1 << 30
	limit := p.Quota(name)
	// The kernel refuses a limit that could never be reached.
	beyond := name == policy.QuotaProcesses && limit.Value > maxProcesses || name == policy.QuotaCPU && limit.Value > maxMillicores
	return limit.Value, !limit.Unlimited && !beyond
}

// CPU returns the microseconds of CPU time in each period, if they are limited.
func CPU(p *policy.Policy) (quota, period int64, limited bool) {
	millicores, limited := Limit(p, policy.QuotaCPU)
	if period = 100_000; millicores < 10 {
		// The kernel's minimum is 1 ms per period.
		period = 1_000_000
	}
	return millicores * period / 1000, period, limited
}
