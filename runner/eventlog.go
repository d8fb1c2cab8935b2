package runner

import (
	"fmt"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// maxEvents bounds the denials, and the warnings, that a workload can make a run keep and announce.
const maxEvents = 200

// eventLog passes events to the caller, and keeps the warnings and denials for the result.
type eventLog struct {
	notify func(Event)

	mu       sync.Mutex
	warnings []string
	denials  []Denial
	// warned holds the messages of warnOnce.
	warned map[string]bool
	// These count the events past maxEvents.
	moreWarnings, moreDenials int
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

// keep passes on an event whose message goes into the result's warnings.
func (l *eventLog) keep(kind EventKind, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.warnings) >= maxEvents {
		l.moreWarnings++
		return
	}
	l.warnings = append(l.warnings, message)
	l.notify(Event{Kind: kind, Message: message})
}

// warn ignores an empty message.
func (l *eventLog) warn(message string) {
	if message != "" {
		l.keep(Warning, message)
	}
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
	l.denyWithFix(access, reason, func() string { return "" })
}

// denyWithFix calls findFix only for a denial that it lists.
func (l *eventLog) denyWithFix(access policy.Access, reason string, findFix func() string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch i := slices.IndexFunc(l.denials, func(d Denial) bool { return d.Access == access && d.Reason == reason }); {
	case i >= 0:
		l.denials[i].Count++
	case len(l.denials) >= maxEvents:
		l.moreDenials++
	default:
		fix := findFix()
		l.denials = append(l.denials, Denial{Access: access, Reason: reason, Count: 1, Fix: fix})
		l.notify(Event{Kind: Denied, Message: fmt.Sprintf("%s (%s)", access, reason), Access: access, Fix: fix})
	}
}

// fill completes a result, once no more events can come.
func (l *eventLog) fill(result *Result) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if more := l.moreWarnings + l.moreDenials; more > 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("%d more denials and warnings are not listed", more))
		l.notify(Event{Kind: Warning, Message: l.warnings[len(l.warnings)-1], Unlisted: l.moreDenials})
	}
	result.Denials, result.Warnings = append([]Denial{}, l.denials...), append([]string{}, l.warnings...)
}
