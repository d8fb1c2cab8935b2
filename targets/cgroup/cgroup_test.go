package cgroup

import (
	"testing"

	"github.com/sbxc/sbxc/policy"
)

func TestSettings(t *testing.T) {
	unlimited := policy.Limit{Unlimited: true}
	for _, c := range []struct {
		quota      policy.QuotaName
		limit      policy.Limit
		file, want string
	}{
		{policy.QuotaTimeout, unlimited, "memory.max", "536870912"},
		{policy.QuotaTimeout, unlimited, "io.max", ""},
		{policy.QuotaMemory, policy.Limit{Value: 64 << 20}, "memory.max", "67108864"},
		{policy.QuotaMemory, policy.Limit{Value: 64 << 20}, "memory.swap.max", "0"},
		{policy.QuotaMemory, unlimited, "memory.max", "max"},
		{policy.QuotaMemory, unlimited, "memory.swap.max", "max"},
		{policy.QuotaProcesses, policy.Limit{Value: 8}, "pids.max", "8"},
		{policy.QuotaProcesses, policy.Limit{Value: 1 << 30}, "pids.max", "max"},
		{policy.QuotaCPU, policy.Limit{Value: 2500}, "cpu.max", "250000 100000"},
		{policy.QuotaCPU, policy.Limit{Value: 5}, "cpu.max", "5000 1000000"},
		{policy.QuotaCPU, unlimited, "cpu.max", "max 100000"},
		{policy.QuotaDiskWrite, policy.Limit{Value: 1e7}, "io.max", "rbps=max wbps=10000000"},
	} {
		p := &policy.Policy{Quotas: map[policy.QuotaName]policy.Limit{c.quota: c.limit}}
		if got := Settings(p).Files[c.file]; got != c.want {
			t.Errorf("%s = %+v: %s is %q, want %q", c.quota, c.limit, c.file, got, c.want)
		}
	}
}
