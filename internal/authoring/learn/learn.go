// Package learn proposes the policy that a trusted command needs. The command runs,
// traced, under a wide policy. What it did is then granted one entry at a time, and an
// entry stays only if lint accepts it.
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

// Request says what is to be learned.
type Request struct {
	// Base is the policy to add to, or nil. Extends is how a file beside it names it,
	// and is empty for a bundle.
	Base    *policy.Policy
	Extends string
	Layout  policy.Layout
	Args    []string
	// Pass names the caller's variables that the command gets.
	Pass []string
	// WebPorts carry HTTP, beside the customary ones.
	WebPorts []uint16
	// Resolve replaces the lookup of these names.
	Resolve map[string][]netip.Addr
}

// Session is one run that is learned from.
type Session struct {
	Request
	began time.Time
	// presets holds each preset that a proposal may extend, as a policy of its own.
	presets map[string]*policy.Policy

	mu    sync.Mutex
	needs map[need]bool
	// hindered says that even the wide policy refused something.
	hindered map[policy.Access]bool
}

// need is an access that the command made, or tried to.
type need struct {
	policy.Access
	// library marks an exec access that loads a file and starts no program.
	library bool
}

// New begins a session.
func New(request Request) (*Session, error) {
	if layout := request.Layout; policy.Within(layout.Home, layout.Workspace) {
		return nil, fmt.Errorf("the workspace %s holds the whole home directory; run from a project's directory, or name one with --workspace", layout.Workspace)
	}
	s := &Session{Request: request, began: time.Now(), presets: map[string]*policy.Policy{}, needs: map[need]bool{}, hindered: map[policy.Access]bool{}}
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

// Observe is a [runner.Options.Observe].
func (s *Session) Observe(o runner.Observation) { s.add(need{o.Access, o.Library}, o.Refused) }

// Notify is a [runner.Options.Notify], which takes the proxy's decisions.
func (s *Session) Notify(e runner.Event) {
	if (e.Kind == runner.Allowed || e.Kind == runner.Denied) && (e.Access.Verb == policy.Connect || e.Access.Verb == policy.Request) {
		s.add(need{Access: e.Access}, e.Kind == runner.Denied)
	}
}

func (s *Session) add(n need, refused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.needs[n] = true; refused {
		s.hindered[n.Access] = true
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
