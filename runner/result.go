package runner

import (
	"time"

	"github.com/sbxc/sbxc/policy"
)

// The statuses of a run that are not the command's own.
const (
	ExitTimeout      = 124
	ExitRefused      = 125
	ExitNotPermitted = 126
	ExitNotFound     = 127
	ExitQuota        = 137
)

// Cause says what ended a run.
type Cause string

// The causes. The last three belong to a [StartError].
const (
	// Exited and Signalled mean that the command ended by itself.
	Exited    Cause = "exit"
	Signalled Cause = "signal"
	TimedOut  Cause = "timeout"
	// OverQuota is any quota but the timeout.
	OverQuota Cause = "quota"
	// Cancelled means that the context ended.
	Cancelled Cause = "cancelled"
	// Fault means that the sandbox could no longer enforce the policy, and was stopped.
	Fault        Cause = "fault"
	Refused      Cause = "refused"
	NotPermitted Cause = "not-permitted"
	NotFound     Cause = "not-found"
)

// Result is the outcome of a run.
type Result struct {
	// Exit is the command's status, 128 plus its signal, or an Exit constant.
	Exit  int   `json:"exit"`
	Cause Cause `json:"cause"`
	// Quota is the one that stopped the run.
	Quota policy.QuotaName `json:"quota,omitempty"`
	// Message says in one line why the sandbox stopped the run, if it did.
	Message string   `json:"message,omitempty"`
	Usage   Usage    `json:"usage"`
	Denials []Denial `json:"denials"`
	// Warnings repeats the messages of the Warning events.
	Warnings    []string    `json:"warnings"`
	Unlisted    Unlisted    `json:"unlisted,omitzero"`
	Enforcement Enforcement `json:"enforcement"`
	// Changes lists the writes that a dry run or a review staged.
	Changes []Change `json:"changes,omitempty"`
}

// Unlisted counts the events that a result leaves out, because it has listed 200 distinct ones.
type Unlisted struct {
	Denials  int `json:"denials"`
	Warnings int `json:"warnings"`
}

// Usage is what a workload used.
type Usage struct {
	Wall   time.Duration `json:"wall_ns"`
	User   time.Duration `json:"user_ns"`
	System time.Duration `json:"system_ns"`
	// PeakMemory is in bytes. Without a cgroup it is that of the largest process.
	PeakMemory int64 `json:"peak_memory"`
	// Upload and Download are the bytes that the egress proxy carried.
	Upload   int64 `json:"upload"`
	Download int64 `json:"download"`
}

// Denial is an access that the sandbox saw, and refused.
type Denial struct {
	// Access is zero for a try at the network under a policy without egress, whose port is unknown.
	// Lookup is then the name that the command looked up, if it used one.
	Access policy.Access `json:"access,omitzero"`
	Lookup policy.Host   `json:"lookup,omitempty"`
	Reason string        `json:"reason"`
	Count  int           `json:"count"`
	// Fix is the edit of the policy that would allow it. The runner takes it from [Options.Suggest].
	Fix string `json:"fix,omitempty"`
}

// String returns one line for a person: what was denied, and why.
func (d Denial) String() string {
	subject := "a try at the network"
	if d.Access.Verb != "" {
		subject = d.Access.String()
	} else if d.Lookup != "" {
		subject = "lookup of " + string(d.Lookup)
	}
	return subject + " (" + d.Reason + ")"
}

// Enforcement says which mechanisms enforced the policy.
type Enforcement struct {
	LandlockABI int `json:"landlock_abi"`
	// Quotas has an entry for each quota that a cgroup can enforce and that has a limit.
	Quotas map[policy.QuotaName]Enforcer `json:"quotas"`
	// CgroupProblem says why no cgroup enforces a quota that the policy states, and the fix.
	CgroupProblem string `json:"cgroup_problem,omitempty"`
	// EBPF says that the bundle's programs were attached to the sandbox's cgroup.
	EBPF bool `json:"ebpf"`
	// Runtime is the OCI runtime or WebAssembly engine that ran the command, if one did.
	Runtime string `json:"runtime,omitempty"`
}

// Enforcer is the mechanism that enforces a quota.
type Enforcer string

// The enforcers.
const (
	ByCgroupV2 Enforcer = "cgroup v2"
	ByCgroupV1 Enforcer = "cgroup v1"
	ByWatchdog Enforcer = "watchdog"
	ByNothing  Enforcer = "none"
)
