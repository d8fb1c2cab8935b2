package export

import "github.com/sbxc/sbxc/policy"

// Feature is a part of the policy language that a target may be unable to enforce. Gaps
// are accepted by feature.
type Feature string

// These are the features other than quotas. [Quota] returns the feature of a quota.
const (
	Paths     Feature = "paths"
	Delete    Feature = "delete"
	Execute   Feature = "execute"
	Deny      Feature = "deny"
	Protect   Feature = "protect"
	Globs     Feature = "globs"
	Git       Feature = "git"
	Links     Feature = "links"
	Scratch   Feature = "scratch"
	State     Feature = "state"
	Sockets   Feature = "sockets"
	System    Feature = "system"
	Imports   Feature = "imports"
	Programs  Feature = "programs"
	Spawn     Feature = "spawn"
	Syscalls  Feature = "syscalls"
	Processes Feature = "processes"
	Addresses Feature = "addresses"
	Ports     Feature = "ports"
	Names     Feature = "names"
	DNS       Feature = "dns"
	Requests  Feature = "requests"
	Protocols Feature = "protocols"
	Approve   Feature = "approve"
	Localhost Feature = "localhost"
	Listen    Feature = "listen"
	Secrets   Feature = "secrets"
	Env       Feature = "env"
	Isolation Feature = "isolation"
	Input     Feature = "input"
	Output    Feature = "output"
	Pool      Feature = "pool"
	Undo      Feature = "undo"
)

// Quota returns the feature of one quota, such as quota.memory.
func Quota(name policy.QuotaName) Feature { return Feature("quota." + name) }

// Features lists every feature, in the order in which differences are reported.
func Features() []Feature {
	features := []Feature{
		Paths, Delete, Execute, Deny, Protect, Globs, Git, Links, Scratch, State, Sockets, System, Imports,
		Programs, Spawn, Syscalls, Processes,
		Addresses, Ports, Names, DNS, Requests, Protocols, Approve, Localhost, Listen, Secrets,
		Env, Isolation, Input, Output, Pool, Undo,
	}
	for _, name := range policy.QuotaNames() {
		features = append(features, Quota(name))
	}
	return features
}
