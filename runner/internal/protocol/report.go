package protocol

import (
	"errors"
	"syscall"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// Report is a message from init. One field other than Process is set.
type Report struct {
	// Process is the process that the report is about. It is zero for one about the session, and may be
	// for the next group of fields if the command that caused it is unknown.
	Process ProcessID

	// Network comes before Started, and carries the egress proxy's sockets.
	Network bool
	Refused *Refused
	Warning string
	Tries   *NetworkTries
	// Tracked lists blank files that are denied outright, because git tracks them.
	Tracked []string
	// FoundPort answers an [Order] with FindPort.
	FoundPort bool
	// Question is answered with an [Order]. Only one is open at a time.
	Question *Question

	Started   *Started
	Failed    *Failure
	Suspended bool
	// Resized answers an [Order] with Resize, unless the command has exited. Later input finds the terminal at that size.
	Resized bool
	Traced  *Traced
	Ended   *Ended
	// Gone says that no process of a session's command is left. It comes with Ended, or later.
	Gone bool
}

// Started says that the command is running.
type Started struct {
	// Masked and Blank list the denied and the blank paths that existed at launch, and Hidden the
	// directories that could not be listed.
	Masked, Blank, Hidden []string
	// Links are the guarded links that existed at launch, in the order in which they were found.
	Links []GuardedLink
}

// GuardedLink is a symbolic link whose guards extend to its target. Through has the paths on the way there.
type GuardedLink struct {
	Path, Target string
	Through      []string
}

// Stage is a step of a launch.
type Stage string

// The stages whose failures have a known fix.
const (
	StageNamespaces Stage = "namespaces"
	StageProc       Stage = "proc"
	StageCgroup     Stage = "cgroup"
	StageDirectory  Stage = "directory"
	StageLookup     Stage = "lookup"
	StageExec       Stage = "exec"
)

// Failure says why the command did not start.
type Failure struct {
	Stage   Stage
	Errno   syscall.Errno
	Message string
	// Program is the file that could not be executed.
	Program string
}

func (f *Failure) Error() string { return f.Message }

// Is lets [errors.Is] classify the failure by its errno.
func (f *Failure) Is(target error) bool { return f.Errno.Is(target) }

// FailureOf returns the Failure that an error wraps, or else one with its message.
func FailureOf(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	return &Failure{Message: err.Error()}
}

// Refused is a change that the write broker refused.
type Refused struct {
	Verb         policy.Verb
	Path, Reason string
	// Instead is set if the policy allows Path itself. It is a path that the change would affect, and that
	// the policy does not let the workload change.
	Instead string
	// Fix is set if no other path shows which edit would allow the change.
	Fix string
	// NoEdit says that the reason includes what to do, and that no edit of the policy is to be proposed.
	NoEdit bool
}

func (r *Refused) Error() string { return r.Reason }

// NetworkTries are tries at the network under a policy without egress.
type NetworkTries struct {
	// Lookups has the name of each DNS query, or "" if that is no host name. Unlisted counts further queries.
	Lookups  []policy.Host
	Unlisted int
	// Address says that some address outside was tried.
	Address bool
}

// Question asks whether a change beneath an approve entry may be made.
type Question struct {
	Verb policy.Verb
	Path string
}

// Refusal describes the change as refused under an approve entry.
func (q Question) Refusal(guard *policy.Guard, hasApprover bool) *Refused {
	outcome := "which was not given"
	if !hasApprover {
		outcome = "and there is no approver"
	}
	return &Refused{Verb: q.Verb, Path: q.Path, Reason: guard.Rule() + " asks for approval, " + outcome}
}

// Ended says that the command has ended.
type Ended struct {
	Status syscall.WaitStatus
	// Quota is the quota for which init stopped the workload.
	Quota policy.QuotaName
	// Fault says why init could no longer enforce the policy, and so stopped the workload.
	Fault string
	// Lost says that a session's guest is gone. A quota that a cgroup has enforced is the better explanation.
	Lost string
	// Reached is a quota that a failed command reached without being stopped.
	Reached policy.QuotaName
	// Reaped says that init has reaped every other process, and has only its own exit left.
	Reaped bool

	User, System time.Duration
	PeakMemory   int64
}
