// Package cgroup turns a policy's quotas into cgroup v2 settings.
package cgroup

import (
	"fmt"
	"strconv"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
)

// The kernel's bounds. A quota beyond one could never be reached.
const (
	mostProcesses  = 4 << 20
	mostMillicores = 1 << 30
)

// Settings returns the files to write in the sandbox's cgroup. It holds io.max only
// when the policy limits the disk, as few machines delegate that controller.
func Settings(p *policy.Policy) bundle.Cgroup {
	memory, processes := p.Quota(policy.QuotaMemory), p.Quota(policy.QuotaProcesses)
	processes.Unlimited = processes.Unlimited || processes.Value > mostProcesses
	files := map[string]string{
		"memory.max": value(memory),
		// Swap would let a workload hold more than its quota.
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

// cpuMax returns microseconds of CPU time, then the period that they are for.
func cpuMax(cores policy.Limit) string {
	if cores.Unlimited || cores.Value > mostMillicores {
		return "max 100000"
	}
	period := int64(100_000)
	if cores.Value < 10 {
		// The kernel takes no less than 1 ms a period.
		period = 1_000_000
	}
	return fmt.Sprintf("%d %d", cores.Value*period/1000, period)
}
