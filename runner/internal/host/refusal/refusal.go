// Package refusal tells which of a traced workload's failures were the sandbox's
// doing. A hidden file fails as a missing one does, so it takes the policy and a look
// at the host to know.
package refusal

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Refusal is an access that failed because of the sandbox.
type Refusal struct {
	Access policy.Access
	Reason string
	// Shadowed says that the policy allows the path, but as scratch or state of the
	// sandbox's own, and that the host has such a file.
	Shadowed bool
}

// Of judges a call that failed.
func Of(decider *policy.Decider, t *protocol.Traced) (r Refusal, refused bool) {
	switch t.Verb {
	case policy.Spawn, policy.Syscall:
		return ofCall(decider, t), t.Call != ""
	case policy.Connect:
		r.Access = policy.Access{Verb: policy.Connect, Host: policy.Host(t.Address.Addr().String()), Port: t.Address.Port()}
		decision := decider.Decide(r.Access)
		r.Reason = decision.Reason
		return r, decision.Effect == policy.Deny && r.Access.Port != 0
	}
	return ofFile(decider, t)
}

func ofCall(decider *policy.Decider, t *protocol.Traced) Refusal {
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
	tree, inside := decider.Tree(), string(t.Path)
	region := tree.At(inside).Region()
	// What most of /proc names depends on who asks, and no rule changes that.
	if region.Backing == policy.BackedByProc && !policy.Within(inside, "/proc/sys") {
		return r, false
	}
	host := new(hostpath.Resolver).Reach(inside, t.AccessFlags.Has(protocol.OnLink))
	if t.Errno == unix.ENOENT && !worksOnHost(host, t.AccessFlags) {
		return r, false
	}
	// Where the sandbox lacks a link of the host's, it is the link's path that is denied.
	r.Access = FileAccess(tree.Layout(), t.Verb, inside, t.Dir || host.IsFolder())
	decision := decider.Decide(r.Access)
	if decision.Effect != policy.Deny {
		// A cache that hides the host's does so on purpose.
		general := region.Path == "/tmp" || region.Path == "/var/tmp" || region.Path == tree.Layout().Home
		r.Shadowed = region.Private() && general && t.Errno == unix.ENOENT && host.Type == unix.S_IFREG && host.Err == nil && t.Verb != policy.Delete
		return r, r.Shadowed
	}
	r.Reason = decision.Reason
	if t.AccessFlags.Has(protocol.Maps) && decision.Cause == policy.CausePrograms {
		r.Reason = "no paths.execute entry covers this library"
	}
	return r, true
}

// worksOnHost reports whether a call would have found what it needs outside.
func worksOnHost(at hostpath.Resolved, flags protocol.AccessFlags) bool {
	if at.Missing() && flags.Has(protocol.Creates) {
		return new(hostpath.Resolver).Resolve(path.Dir(at.Path)).IsFolder()
	}
	return at.Err == nil
}

// FileAccess writes an access to an absolute path. A directory's ends in a slash.
func FileAccess(layout policy.Layout, verb policy.Verb, abs string, directory bool) policy.Access {
	p := layout.Abbreviate(abs)
	if directory && !p.IsFolder() {
		p += "/"
	}
	return policy.Access{Verb: verb, Path: p}
}
