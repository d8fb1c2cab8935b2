package runner

import (
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/host/refusal"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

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

const (
	// keptObservations bounds the memory of a run. Past it one may be passed on again.
	keptObservations = 200_000
	// keptMinor bounds each kind of refusal that is mentioned only if the command fails.
	keptMinor = 8
)

// tracing is what the supervisor remembers of a traced workload.
type tracing struct {
	observed map[Observation]bool
	// routine and shadowed are refusals that seldom matter.
	routine, shadowed []string
}

// prepareTrace runs before the launch is sent.
func (s *Sandbox) prepareTrace(launch *protocol.Launch) {
	if s.options.Trace || s.options.Observe != nil {
		launch.Trace = &protocol.Trace{Successes: s.options.Observe != nil}
		s.tracing.observed = map[Observation]bool{}
	}
}

// traced takes what init saw.
func (s *Sandbox) traced(t *protocol.Traced) {
	if t.Errno == 0 {
		s.succeeded(t)
		return
	}
	trace := &s.tracing
	switch r, refused := refusal.Of(s.plan.Decider, t); {
	case !refused, t.Verb == policy.Connect && s.network.gate != nil:
	case refusal.Routine(r.Access):
		trace.routine = remember(trace.routine, r.Access.String())
	case r.Shadowed:
		trace.shadowed = remember(trace.shadowed, string(r.Access.Path))
	default:
		s.events.deny(r.Access, r.Reason)
		s.observe(Observation{Access: r.Access, Refused: true, Library: t.AccessFlags.Has(protocol.Maps)})
	}
}

func remember(list []string, item string) []string {
	if len(list) >= keptMinor || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (s *Sandbox) succeeded(t *protocol.Traced) {
	if t.Verb == policy.Spawn {
		s.observe(Observation{Access: policy.Access{Verb: policy.Spawn}})
		return
	}
	// A file where no grant leads is the runner's own, such as the proxy's certificates.
	if s.plan.Tree.At(string(t.Path)).Region().Backing == policy.BackedByNothing {
		return
	}
	var accesses []policy.Access
	for _, abs := range [][]byte{t.Path, t.Spelt} {
		if len(abs) > 0 {
			accesses = append(accesses, refusal.FileAccess(s.plan.Layout, t.Verb, string(abs), t.Dir))
		}
	}
	if slices.ContainsFunc(accesses, refusal.Routine) {
		return
	}
	for _, access := range accesses {
		s.observe(Observation{Access: access, Library: t.AccessFlags.Has(protocol.Maps)})
	}
}

func (s *Sandbox) observe(o Observation) {
	observed := s.tracing.observed
	if s.options.Observe == nil || observed[o] {
		return
	}
	if len(observed) >= keptObservations {
		clear(observed)
	}
	observed[o] = true
	s.options.Observe(o)
}

// concludeTrace mentions the refusals that seldom matter, once the command has failed.
func (s *Sandbox) concludeTrace() {
	trace := &s.tracing
	if s.result.Exit == 0 {
		return
	}
	for _, file := range trace.shadowed {
		s.events.warn("%s exists on the host, but scratch or state hides it; to show it, add it to paths.read", file)
	}
	if len(trace.routine) > 0 {
		s.events.warn("also refused, though programs usually do without: %s", strings.Join(trace.routine, ", "))
	}
}
