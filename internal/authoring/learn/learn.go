// Package learn proposes the policy that a trusted command needs. The command runs,
// traced, under a permissive policy. What it did is then granted one entry at a time,
// and an entry is kept only if lint accepts it.
package learn

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Request describes the command to learn a policy for.
type Request struct {
	// Base is the policy to add to, or nil. Extends is the reference by which a file in
	// the same directory extends it, and is empty for a bundle.
	Base    *policy.Policy
	Extends string
	// Given lists the base's variables that the command line sets, which such a file must set too.
	Given  []policy.Variable
	Layout policy.Layout
	Args   []string
	// Pass names the caller's variables that the command gets.
	Pass []string
	// WebPorts carry HTTP, in addition to the usual ones.
	WebPorts []uint16
	// Resolve overrides the DNS lookup of these names.
	Resolve map[string][]netip.Addr
}

// Session collects the accesses of one run.
type Session struct {
	Request
	started time.Time
	// presets holds each preset that a proposal may extend, as a policy of its own.
	presets map[string]*policy.Policy

	mu    sync.Mutex
	needs map[need]bool
	// deniedWhileLearning holds the accesses that even the permissive policy denied.
	deniedWhileLearning map[policy.Access]bool
}

// need is an access that the command made or attempted.
type need struct {
	policy.Access
	// library marks an exec access that loads a file and starts no program.
	library bool
}

// New starts a session.
func New(request Request) (*Session, error) {
	if layout := request.Layout; policy.Within(layout.Home, layout.Workspace) {
		return nil, fmt.Errorf("the workspace %s contains the whole home directory; run from a project's directory, or name one with --workspace", layout.Workspace)
	}
	s := &Session{Request: request, started: time.Now(), presets: map[string]*policy.Policy{}, needs: map[need]bool{}, deniedWhileLearning: map[policy.Access]bool{}}
	names := []string{secretsPreset, repoPreset}
	for _, t := range toolchains {
		names = append(names, t.preset)
	}
	for _, name := range names {
		var alone draft
		alone.extend(name)
		var err error
		if s.presets[name], err = alone.policy(nil); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Observe is the callback for [runner.Options.Observe]. It records the traced accesses.
func (s *Session) Observe(o runner.Observation) { s.add(need{o.Access, o.Library}, o.Refused) }

// Notify is the callback for [runner.Options.Notify]. It records the egress proxy's decisions.
func (s *Session) Notify(e runner.Event) {
	network := e.Access.Verb == policy.Connect || e.Access.Verb == policy.Request || e.Access.Verb == policy.Publish
	if network && (e.Kind == runner.Allowed || e.Kind == runner.Denied) {
		s.add(need{Access: e.Access}, e.Kind == runner.Denied)
	}
}

func (s *Session) add(n need, refused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needs[n] = true; refused {
		s.deniedWhileLearning[n.Access] = true
	}
}

// Proposal is what a session has learned.
type Proposal struct {
	// Text is a policy file. It is empty if the base needs no addition.
	Text []byte
	// Notes say what the policy leaves out, and why.
	Notes []string
}

// Propose returns the policy, once the run has ended.
func (s *Session) Propose(result *runner.Result) (*Proposal, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, err := newProposer(s, slices.SortedFunc(maps.Keys(s.needs), func(a, b need) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.String(), b.String()))
	}))
	if err != nil {
		return nil, err
	}
	p.choosePresets()
	p.grantProcesses()
	p.grantWorkspace()
	p.grantOutside()
	p.grantNetwork()
	p.denyCredentials()
	p.sizeQuotas(result.Usage)
	return p.finish(result)
}
