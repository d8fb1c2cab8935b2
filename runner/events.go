package runner

import (
	"github.com/sbxc/sbxc/policy"
)

// EventKind is the kind of an [Event].
type EventKind string

// The kinds of event.
const (
	// Warning is something that differs from what the policy's author would expect.
	Warning EventKind = "warning"
	// Denied is an access that was refused. A repeat is only counted.
	Denied EventKind = "denied"
	// Allowed is a connection or request that the proxy let through.
	Allowed EventKind = "allowed"
	// Approved and Declined are the answers for an access that needs approval.
	Approved EventKind = "approved"
	Declined EventKind = "declined"
	// SecretUsed is a request or a login that carried a secret.
	SecretUsed EventKind = "secret"
	// Quarantined is never sent: a protected path cannot be created, which is a Denied event.
	Quarantined EventKind = "quarantined"
	// Suspended says that the command has stopped, as it does on Ctrl-Z.
	Suspended EventKind = "suspended"
	// InputHashed has the digest of standard input as its message: "sha256:" and hex.
	// It comes only when the runner reads that input, and not when it hands over a file.
	InputHashed EventKind = "input"
)

// Event is something that happened during a run.
type Event struct {
	Kind EventKind
	// Message is one line for a person. It may hold any text from the workload.
	Message string
	// Access is what the event is about, if it is about one.
	Access policy.Access
	// Lookup is that of the [Denial].
	Lookup policy.Host
	// Fix is the answer of [Options.Suggest] for a refused change.
	Fix string
	// Unlisted is set in the last warning of a flood: the number of denials past the
	// first 200 distinct ones, which got no event.
	Unlisted int
}

// Observation is an access that a traced workload made to a file, or a process that
// it started, or a system call that it was refused. A directory's path ends in a slash.
// A file reached through a link is observed under both paths. What programs try on
// every start and do without, such as /etc/locale.alias, is left out.
type Observation struct {
	Access  policy.Access
	Refused bool
	// Library says that an exec access loaded the file as a library, and started no program.
	Library bool
}
