// Package refusal decides which of a traced workload's failed system calls the sandbox caused.
// A file that the sandbox hides fails with ENOENT just as a missing file does, so the answer
// depends on both the policy and the host's files.
package refusal

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/shareddirs"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Refusal is an access that failed because of the sandbox.
type Refusal struct {
	Access policy.Access
	Reason string
	// Shadowed means that the host has a file at this path, but the sandbox's scratch or state
	// is mounted over it. The policy allows the path itself.
	Shadowed bool
}

// Classify reports whether the sandbox caused a call to fail, and if so how.
func Classify(decider *policy.Decider, t *protocol.Traced) (r Refusal, refused bool) {
	switch t.Verb {
	case policy.Spawn, policy.Syscall:
		return ofSyscall(decider, t), t.Call != ""
	case policy.Connect:
		r.Access = policy.Access{Verb: policy.Connect, Host: policy.Host(t.Address.Addr().String()), Port: t.Address.Port()}
		decision := decider.Decide(r.Access)
		r.Reason = decision.Reason
		return r, decision.Effect == policy.Deny && r.Access.Port != 0
	}
	return ofFile(decider, t)
}

func ofSyscall(decider *policy.Decider, t *protocol.Traced) Refusal {
	spawn := policy.Access{Verb: policy.Spawn}
	if decision := decider.Decide(spawn); t.Verb == policy.Spawn && decision.Effect == policy.Deny {
		return Refusal{Access: spawn, Reason: decision.Reason}
	}
	access := policy.Access{Verb: policy.Syscall, Name: t.Call}
	decision := decider.Decide(access)
	if decision.Effect != policy.Deny {
		return Refusal{Access: access, Reason: "not with these arguments: " + decision.Reason}
	}
	return Refusal{Access: access, Reason: decision.Reason}
}

func ofFile(decider *policy.Decider, t *protocol.Traced) (r Refusal, refused bool) {
	tree, sandboxPath := decider.Tree(), string(t.Path)
	region := tree.At(sandboxPath).Region()
	// Outside /proc/sys, what a path in /proc refers to depends on the process that opens it,
	// and no rule changes that.
	if region.Backing == policy.BackedByProc && !policy.Within(sandboxPath, "/proc/sys") {
		return r, false
	}
	host := new(hostpath.Resolver).Reach(sandboxPath, t.AccessFlags.Has(protocol.OnLink))
	if t.Errno == unix.ENOENT && !worksOnHost(host, t.AccessFlags) {
		return r, false
	}
	// If the host has a symbolic link that the sandbox lacks, the denied path is the link's
	// own.
	r.Access = FileAccess(tree.Layout(), t.Verb, sandboxPath, t.Dir || host.IsDir())
	// mkdir -p stops at ~/.config, though what it is after is a directory in there.
	if own := shareddirs.OwnDir(tree.Layout(), string(t.Wanted)); own != "" && policy.Within(own, sandboxPath) {
		r.Access = FileAccess(tree.Layout(), t.Verb, own, true)
	}
	decision := decider.Decide(r.Access)
	if decision.Effect != policy.Deny {
		// Report only general-purpose directories. A private cache directory hides the host's
		// on purpose.
		generalPurpose := region.Path == "/tmp" || region.Path == "/var/tmp" || region.Path == tree.Layout().Home
		r.Shadowed = region.Private() && generalPurpose && t.Errno == unix.ENOENT && host.Type == unix.S_IFREG && host.Err == nil && t.Verb != policy.Delete
		return r, r.Shadowed
	}
	r.Reason = decision.Reason
	if t.AccessFlags.Has(protocol.Maps) && decision.Cause == policy.CausePrograms {
		r.Reason = "no paths.execute entry covers this library"
	}
	if t.Verb == policy.Read || t.Verb == policy.Exec {
		r.Reason += linkNote(tree.Layout(), string(t.Spelt), sandboxPath)
	}
	return r, true
}

// worksOnHost reports whether the host has the file that a call needs, or the directory for a
// file that the call creates.
func worksOnHost(at hostpath.Resolved, flags protocol.AccessFlags) bool {
	if at.Missing() && flags.Has(protocol.Creates) {
		return new(hostpath.Resolver).Resolve(path.Dir(at.Path)).IsDir()
	}
	return at.Err == nil
}

// FileAccess returns the access for a verb on an absolute path. A directory's path ends in a
// slash.
func FileAccess(layout policy.Layout, verb policy.Verb, abs string, isDir bool) policy.Access {
	p := layout.Abbreviate(abs)
	if isDir && !p.IsFolder() {
		p += "/"
	}
	return policy.Access{Verb: verb, Path: p}
}
