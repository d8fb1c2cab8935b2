package runner

import (
	"fmt"
	"slices"
	"sync"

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
	// Approved and Declined are the answers to an egress rule that asks.
	Approved EventKind = "approved"
	Declined EventKind = "declined"
	// SecretUsed is a request or a login that carried a secret.
	SecretUsed EventKind = "secret"
	// Quarantined is a protected path that appeared, and was moved aside.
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
	// Unlisted is set in the last warning of a flood: the number of denials past the
	// first 200 distinct ones, which got no event.
	Unlisted int
}

// keptEvents bounds the denials, and the warnings, that a workload can make a run
// remember and announce.
const keptEvents = 200

// eventLog passes events on, and keeps them for the result.
type eventLog struct {
	notify func(Event)

	mu       sync.Mutex
	warnings []string
	denials  []Denial
	// These count the events past the bound.
	moreWarnings, moreDenials int
}

func (l *eventLog) emit(kind EventKind, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if kind != Suspended {
		if len(l.warnings) >= keptEvents {
			l.moreWarnings++
			return
		}
		l.warnings = append(l.warnings, message)
	}
	l.announce(Event{Kind: kind, Message: message})
}

func (l *eventLog) announce(e Event) {
	if l.notify != nil {
		l.notify(e)
	}
}

func (l *eventLog) warn(format string, args ...any) { l.emit(Warning, fmt.Sprintf(format, args...)) }

func (l *eventLog) deny(access policy.Access, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch i := slices.IndexFunc(l.denials, func(d Denial) bool { return d.Access == access && d.Reason == reason }); {
	case i >= 0:
		l.denials[i].Count++
	case len(l.denials) >= keptEvents:
		l.moreDenials++
	default:
		l.denials = append(l.denials, Denial{Access: access, Reason: reason, Count: 1})
		l.announce(Event{Kind: Denied, Message: fmt.Sprintf("%s (%s)", access, reason), Access: access})
	}
}

// record passes on an event that the result does not keep.
func (l *eventLog) record(kind EventKind, access policy.Access, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.announce(Event{Kind: kind, Message: message, Access: access})
}

// fill completes a result, once no more events can come.
func (l *eventLog) fill(result *Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if more := l.moreWarnings + l.moreDenials; more > 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("%d more denials and warnings are not listed", more))
		l.announce(Event{Kind: Warning, Message: l.warnings[len(l.warnings)-1], Unlisted: l.moreDenials})
	}
	result.Denials, result.Warnings = append([]Denial{}, l.denials...), append([]string{}, l.warnings...)
}
