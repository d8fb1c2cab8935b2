// Package tracelog turns the system calls that init traced into denials and observations.
package tracelog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/shareddirs"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/refusal"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

const (
	// maxObservations bounds the memory of a run. Past it an observation may be repeated.
	maxObservations = 200_000
	// maxMinor bounds each kind of refusal that is mentioned only if the command fails.
	maxMinor = 8
)

// Observation has the fields of runner.Observation.
type Observation struct {
	Access           policy.Access
	Refused, Library bool
}

// Config says how to judge traced calls, and where the results go.
type Config struct {
	Decider *policy.Decider
	Search  refusal.Search
	// HasProxy says that the egress proxy reports refused connections already.
	HasProxy bool
	Denied   func(access policy.Access, reason string)
	// Observe, if set, receives each distinct access.
	Observe func(Observation)
}

// Log is what the supervisor remembers of one traced process.
type Log struct {
	Config
	observed map[Observation]bool
	// reported holds the paths whose refused changes the write broker counts.
	reported map[string]bool
	// routine and shadowed are refusals that seldom matter.
	routine, shadowed []string
	obstacles         []protocol.Obstacle
}

// New returns an empty log.
func New(config Config) *Log {
	return &Log{Config: config, observed: map[Observation]bool{}, reported: map[string]bool{}}
}

// Reported notes that the write broker has refused a change to a path. That comes before the traced call.
func (l *Log) Reported(abs string) {
	if len(l.reported) >= maxObservations {
		clear(l.reported)
	}
	l.reported[abs] = true
}

// Add takes one traced call.
func (l *Log) Add(t *protocol.Traced) {
	if t.Obstacle != 0 {
		l.obstacles = append(l.obstacles, t.Obstacle)
		return
	} else if t.Errno == 0 {
		l.addSuccess(t)
		return
	}
	r, refused := l.Search.Classify(l.Decider, t)
	if !refused {
		r, refused = refusal.Classify(l.Decider, t)
	}
	layout := l.Decider.Tree().Layout()
	switch {
	case !refused, t.Verb == policy.Connect && l.HasProxy:
	case refusal.Routine(r.Access), t.AccessFlags.Has(protocol.Looks) && shareddirs.Contains(layout, string(t.Path)) && !r.Access.Path.InWorkspace():
		l.routine = appendMinor(l.routine, r.Access.String())
	case r.Shadowed:
		list := policy.PathRead
		if r.Access.Verb == policy.Exec {
			list = policy.PathExecute
		}
		l.shadowed = appendMinor(l.shadowed, fmt.Sprintf("%s exists on the host, but scratch or state hides it; to show it, add it to paths.%s", r.Access.Path, list))
	default:
		if changes := t.Verb == policy.Write || t.Verb == policy.Delete; !changes || !l.reported[string(t.Path)] {
			l.Denied(r.Access, r.Reason)
		}
		l.observe(Observation{Access: r.Access, Refused: true, Library: t.AccessFlags.Has(protocol.Maps)})
	}
}

func appendMinor(list []string, item string) []string {
	if len(list) >= maxMinor || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (l *Log) addSuccess(t *protocol.Traced) {
	if t.Verb == policy.Spawn {
		l.observe(Observation{Access: policy.Access{Verb: policy.Spawn}})
		return
	}
	// A file outside every grant is the runner's own, such as the proxy's certificates.
	tree := l.Decider.Tree()
	if tree.At(string(t.Path)).Region().Backing == policy.BackedByNothing {
		return
	}
	var accesses []policy.Access
	for _, abs := range [][]byte{t.Path, t.Spelt} {
		if len(abs) > 0 {
			accesses = append(accesses, refusal.FileAccess(tree.Layout(), t.Verb, string(abs), t.Dir))
		}
	}
	if slices.ContainsFunc(accesses, refusal.Routine) {
		return
	}
	for _, access := range accesses {
		l.observe(Observation{Access: access, Library: t.AccessFlags.Has(protocol.Maps)})
	}
}

func (l *Log) observe(o Observation) {
	if l.Observe == nil || l.observed[o] {
		return
	}
	if len(l.observed) >= maxObservations {
		clear(l.observed)
	}
	l.observed[o] = true
	l.Observe(o)
}

// Hints describes the obstacles, and the refusals that seldom matter, for a command that has failed.
func (l *Log) Hints() (hints []string) {
	for _, obstacle := range l.obstacles {
		hints = append(hints, refusal.Explain(l.Decider, obstacle))
	}
	hints = append(hints, l.shadowed...)
	if len(l.routine) > 0 {
		hints = append(hints, "also refused, though programs usually work without them: "+strings.Join(l.routine, ", "))
	}
	return hints
}
