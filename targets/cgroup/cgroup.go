// Package cgroup turns a policy's quotas into cgroup v2 settings.
package cgroup

import (
	"fmt"
	"strconv"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// These are the kernel's upper bounds. A larger quota could never be reached.
const (
	maxProcesses  = 4 << 20
	maxMillicores = 1 << 30
)

// Settings returns the files to write in the sandbox's cgroup. It includes io.max only
// when the policy limits disk I/O, because few machines delegate that controller.
//
// Deprecated: Use [github.com/sbxc/sbxc/compile.Compile], and read the bundle's Cgroup
// field.
func Settings(p *policy.Policy) bundle.Cgroup {
	memory, processes := p.Quota(policy.QuotaMemory), p.Quota(policy.QuotaProcesses)
	processes.Unlimited = processes.Unlimited || processes.Value > maxProcesses
	files := map[string]string{
		"memory.max": value(memory),
		// Swap would let a workload use more memory than its quota.
		"memory.swap.max":  "0",
		"memory.oom.group": "1",
		"pids.max":         value(processes),
		"cpu.max":          cpuMax(p.Quota(policy.QuotaCPU)),
	}
	if memory.Unlimited {
		files["memory.swap.max"] = "max"
	}
	if read, write := p.Quota(policy.QuotaDiskRead), p.Quota(policy.QuotaDiskWrite); !read.Unlimited || !write.Unlimited {
		files["io.max"] = fmt.Sprintf("rbps=%s wbps=%s", value(read), value(write))
	}
	return bundle.Cgroup{Version: bundle.Format, Files: files}
}

func value(limit policy.Limit) string {
	if limit.Unlimited {
		return "max"
	}
	return strconv.FormatInt(limit.Value, 10)
}

// cpuMax returns the value of cpu.max: the CPU time and the period, in microseconds.
func cpuMax(cores policy.Limit) string {
	if cores.Unlimited || cores.Value > maxMillicores {
		return "max 100000"
	}
	period := int64(100_000)
	if cores.Value < 10 {
		// The kernel's minimum is 1 ms per period.
		period = 1_000_000
	}
	return fmt.Sprintf("%d %d", cores.Value*period/1000, period)
}
