// Package quota decides what enforces each resource quota of a session. It creates the
// cgroups that the machine allows, and leaves the rest to init's watchdog.
package quota

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/cgroup"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Limit returns a quota's value, or zero if it is unlimited.
func Limit(p *policy.Policy, name policy.QuotaName) int64 {
	if limit := p.Quota(name); !limit.Unlimited {
		return limit.Value
	}
	return 0
}

// Enforcer is the mechanism that enforces a quota. The values are those of runner.Enforcer.
type Enforcer string

const (
	byCgroupV2 Enforcer = "cgroup v2"
	byCgroupV1 Enforcer = "cgroup v1"
	byWatchdog Enforcer = "watchdog"
	byNothing  Enforcer = "none"
)

// cgroupQuotas are the quotas that a cgroup can enforce. file is set for those whose limit
// a back end may raise.
var cgroupQuotas = [...]struct {
	name       policy.QuotaName
	controller cgroup.Controller
	file       string
}{
	{policy.QuotaMemory, cgroup.Memory, "memory.max"},
	{policy.QuotaProcesses, cgroup.Pids, "pids.max"},
	{policy.QuotaCPU, cgroup.CPU, ""},
	{policy.QuotaDiskRead, cgroup.IO, ""},
	{policy.QuotaDiskWrite, cgroup.IO, ""},
}

// Request describes the quotas to enforce.
type Request struct {
	Policy *policy.Policy
	Cgroup cgroup.Request
	// Budget adds a back end's own needs to a limit.
	Budget func(policy.QuotaName, int64) int64
	// Strict refuses the run unless the kernel enforces every quota.
	Strict bool
	// Terminal says that the command has a controlling terminal.
	Terminal bool
	// PerCommand says that init kills one command at a budget, and not the whole workload.
	PerCommand bool
}

func (r *Request) budget(name policy.QuotaName) int64 {
	if limit := Limit(r.Policy, name); limit != 0 {
		return r.Budget(name, limit)
	}
	return 0
}

// Quotas are the cgroups of one session, and the watchdog's share of the work.
type Quotas struct {
	Cgroups   *cgroup.Group
	Watchdog  protocol.Watchdog
	Enforcers map[policy.QuotaName]Enforcer
	// PerCommand is nil unless the request asked for it.
	PerCommand *protocol.CgroupBudgets
	counters   protocol.Descriptors
	// Warning names the quotas that the policy states and the kernel does not enforce.
	// CgroupProblem is its last part, which says why and what to do.
	Warning, CgroupProblem string
}

// New creates the cgroups.
func New(r Request) (*Quotas, error) {
	r.Cgroup.Settings = maps.Clone(r.Cgroup.Settings)
	for _, quota := range cgroupQuotas {
		if budget := r.budget(quota.name); quota.file != "" && budget != Limit(r.Policy, quota.name) {
			r.Cgroup.Settings[quota.file] = strconv.FormatInt(budget, 10)
		}
	}
	if r.PerCommand {
		delete(r.Cgroup.Settings, "memory.oom.group")
	}
	group, err := cgroup.Create(r.Cgroup)
	if err != nil && r.Cgroup.Parent != "" {
		return nil, optionerr.Wrap(err, optionerr.CgroupParent)
	} else if err != nil {
		return nil, err
	}
	q := &Quotas{Cgroups: group, Enforcers: map[policy.QuotaName]Enforcer{}}
	if q.assign(&r); q.Warning != "" && r.Strict {
		err := fmt.Errorf("a strict run needs the kernel to enforce every quota, but %s", q.Warning)
		return nil, errors.Join(optionerr.Wrap(err, optionerr.Strict, optionerr.CgroupParent), q.Close())
	}
	if r.PerCommand {
		if err := q.shareCounters(&r); err != nil {
			return nil, errors.Join(err, q.Close())
		}
	}
	return q, nil
}

// shareCounters lets init see what the cgroups have killed and refused.
func (q *Quotas) shareCounters(r *Request) error {
	q.PerCommand = &protocol.CgroupBudgets{}
	for _, each := range []struct {
		quota      policy.QuotaName
		controller cgroup.Controller
		counter    protocol.DescriptorName
		budget     *int64
	}{
		{policy.QuotaMemory, cgroup.Memory, protocol.MemoryEvents, &q.PerCommand.Memory},
		{policy.QuotaProcesses, cgroup.Pids, protocol.PidsEvents, &q.PerCommand.Processes},
	} {
		if q.Cgroups.Version(each.controller) == 0 {
			continue
		}
		fd, err := q.Cgroups.OpenEvents(each.controller)
		if err != nil {
			return err
		}
		*each.budget, q.counters = r.budget(each.quota), append(q.counters, protocol.Descriptor{Name: each.counter, FD: fd})
	}
	return nil
}

// assign chooses each quota's enforcer, and describes the shortfalls in q.Warning.
func (q *Quotas) assign(r *Request) {
	shortfalls, cause := map[string][]string{}, ""
	for _, quota := range cgroupQuotas {
		budget, version := r.budget(quota.name), q.Cgroups.Version(quota.controller)
		if budget == 0 || version == 0 && q.Cgroups.Unavailable[quota.controller] == "" {
			continue
		}
		enforcer, shortfall := q.choose(quota.name, version, budget, r.Terminal)
		q.Enforcers[quota.name] = enforcer
		if _, stated := r.Policy.Quotas[quota.name]; shortfall != "" && (stated || r.Strict) {
			shortfalls[shortfall] = append(shortfalls[shortfall], "quota."+string(quota.name))
			cause = cmp.Or(cause, q.Cgroups.Unavailable[quota.controller])
		}
	}
	var clauses []string
	for _, shortfall := range slices.Sorted(maps.Keys(shortfalls)) {
		subject, names := shortfalls[shortfall][0]+" is ", shortfalls[shortfall]
		if last := len(names) - 1; last > 0 {
			subject = strings.Join(names[:last], ", ") + " and " + names[last] + " are "
		}
		clauses = append(clauses, subject+shortfall)
	}
	if q.Warning = strings.Join(clauses, ", and "); cause != "" {
		q.CgroupProblem = cause + "; run in a systemd session, or name a delegated cgroup as the cgroup parent"
		q.Warning += ": " + q.CgroupProblem
	}
}

// choose returns a quota's enforcer, and how that falls short of the kernel's enforcement.
func (q *Quotas) choose(name policy.QuotaName, cgroupVersion int, budget int64, terminal bool) (_ Enforcer, shortfall string) {
	switch {
	case cgroupVersion == 2:
		return byCgroupV2, ""
	case cgroupVersion == 1 && name == policy.QuotaDiskWrite:
		return byCgroupV1, "limited to direct and synchronous writes under cgroup v1"
	case cgroupVersion == 1:
		return byCgroupV1, ""
	case name == policy.QuotaMemory:
		q.Watchdog.Memory = budget
	case name == policy.QuotaProcesses:
		q.Watchdog.Processes = budget
	// An interactive shell would mistake the watchdog's pauses for Ctrl-Z.
	case name == policy.QuotaCPU && !terminal:
		q.Watchdog.Millicores = budget
	default:
		return byNothing, "not enforced"
	}
	return byWatchdog, "left to the watchdog"
}

// Descriptors returns the descriptors through which a process joins the cgroups, and init watches them.
func (q *Quotas) Descriptors() (list protocol.Descriptors) {
	if unified := q.Cgroups.Unified; unified != nil {
		list = append(list, protocol.Descriptor{Name: protocol.CgroupDir, FD: unified.FD})
	}
	for _, dir := range q.Cgroups.V1 {
		list = append(list, protocol.Descriptor{Name: protocol.CgroupTasks, FD: dir.FD})
	}
	return append(list, q.counters...)
}

// Close removes the cgroups. The workload must be gone. The receiver may be nil.
func (q *Quotas) Close() error {
	if q == nil {
		return nil
	}
	return q.Cgroups.Remove()
}
