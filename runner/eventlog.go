package runner

import (
	"fmt"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// maxEvents bounds the denials, and the warnings, that a workload can make a run keep and announce. As many
// again may be denied connections and lookups, so that a flood of paths cannot hide a new host.
const maxEvents = 200

// eventLog passes events to the caller, and keeps the warnings and denials for the result.
type eventLog struct {
	notify func(Event)

	mu       sync.Mutex
	warnings []string
	denials  []Denial
	// warned holds the messages of warnOnce.
	warned   map[string]bool
	unlisted Unlisted
}

func newEventLog(notify func(Event)) *eventLog {
	if notify == nil {
		notify = func(Event) {}
	}
	return &eventLog{notify: notify, warned: map[string]bool{}}
}

// announce passes on an event that the result does not keep.
func (l *eventLog) announce(e Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notify(e)
}

// warn ignores an empty message.
func (l *eventLog) warn(message string) {
	if message == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.warnings) >= maxEvents {
		l.unlisted.Warnings++
		return
	}
	l.warnings = append(l.warnings, message)
	l.notify(Event{Kind: Warning, Message: message})
}

// warnOnce ignores a message that it has seen before.
func (l *eventLog) warnOnce(message string) {
	l.mu.Lock()
	repeated := l.warned[message]
	if len(l.warned) < maxEvents {
		l.warned[message] = true
	}
	l.mu.Unlock()
	if !repeated {
		l.warn(message)
	}
}

func (l *eventLog) deny(access policy.Access, reason string) {
	l.denyWithFix(access, reason, noFix)
}

// denyWithFix calls findFix only for a denial that it lists.
func (l *eventLog) denyWithFix(access policy.Access, reason string, findFix func() string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(Denial{Access: access, Reason: reason}, findFix)
}

// denyTries records tries at the network under a policy without egress.
func (l *eventLog) denyTries(tries *protocol.NetworkTries) {
	const reason = "the policy has no egress rule"
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range tries.Lookups {
		l.add(Denial{Lookup: name, Reason: reason}, noFix)
	}
	// The tracer names the addresses.
	if tries.Address && !slices.ContainsFunc(l.denials, func(d Denial) bool { return d.Access.Verb == policy.Connect }) {
		l.add(Denial{Reason: reason}, noFix)
	}
	l.unlisted.Denials += tries.Unlisted
}

func noFix() string { return "" }

// add lists or counts a denial. The caller holds the lock.
func (l *eventLog) add(d Denial, findFix func() string) {
	limit := maxEvents
	if d.Access.Verb == policy.Connect || d.Access.Verb == "" {
		limit *= 2
	}
	switch i := slices.IndexFunc(l.denials, func(o Denial) bool { return o.Access == d.Access && o.Lookup == d.Lookup && o.Reason == d.Reason }); {
	case i >= 0:
		l.denials[i].Count++
	case len(l.denials) >= limit:
		l.unlisted.Denials++
	default:
		d.Count, d.Fix = 1, findFix()
		l.denials = append(l.denials, d)
		l.notify(Event{Kind: Denied, Message: d.String(), Access: d.Access, Lookup: d.Lookup, Fix: d.Fix})
	}
}

// fill completes a result, once no more events can come.
func (l *eventLog) fill(result *Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if more := l.unlisted.Warnings + l.unlisted.Denials; more > 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("%d more denials and warnings are not listed", more))
		l.notify(Event{Kind: Warning, Message: l.warnings[len(l.warnings)-1], Unlisted: l.unlisted.Denials})
	}
	result.Unlisted = l.unlisted
	result.Denials, result.Warnings = append([]Denial{}, l.denials...), append([]string{}, l.warnings...)
}
