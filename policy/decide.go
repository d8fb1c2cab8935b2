package policy

import (
	"fmt"
	"slices"
	"sync"

	"github.com/sbxc/sbxc/internal/base/wildcard"
)

// Effect is the answer to an access.
type Effect string

// The effects.
const (
	Allow Effect = "allow"
	Deny  Effect = "deny"
	// Ask allows the access once a person approves it.
	Ask Effect = "ask"
)

// Layer is a mechanism that enforces decisions.
type Layer string

// The layers.
const (
	LayerMounts      Layer = "mounts"
	LayerLandlock    Layer = "Landlock"
	LayerWatcher     Layer = "watcher"
	LayerBroker      Layer = "broker" // The write broker, which decides each change before it happens.
	LayerSeccomp     Layer = "seccomp"
	LayerNamespace   Layer = "network namespace"
	LayerNftables    Layer = "nftables"
	LayerGate        Layer = "gate" // The egress proxy.
	LayerEnvironment Layer = "environment"
)

// Decision is the answer to an access, with its reason.
type Decision struct {
	Effect Effect `json:"effect"`
	// Cause is the kind of rule that decided. A [Decider] always sets it.
	Cause Cause `json:"cause,omitempty"`
	// DeniedBy is the entry that forbids the access, which is written at Origin. It is
	// zero unless removing an entry from a list would remove the denial.
	DeniedBy Entry `json:"denied_by,omitzero"`
	// Guarded marks a denial of reading, executing or connecting inside a grant. A mount
	// enforces it for what exists at launch, and the watcher, after a short delay, for what
	// the host creates later. A denial of writing or deleting is never guarded.
	Guarded bool `json:"guarded,omitempty"`
	// Private means that the path belongs to the sandbox (it is scratch, state or
	// generated), so the host's file of that name is unreachable whatever the effect.
	Private bool `json:"private,omitempty"`
	// Rule describes the entry that decided, for display. It is empty when nothing grants
	// the access.
	Rule string `json:"rule,omitempty"`
	// Reason is a clause for a message: "no egress rule grants example.org".
	Reason string  `json:"reason"`
	Origin Origin  `json:"origin,omitzero"`
	Layers []Layer `json:"layers"`
}

// ReachesHost reports whether the access can happen and affects the host, rather than the
// sandbox's private files.
func (d Decision) ReachesHost() bool { return d.Effect != Deny && !d.Private }

func allowedBy(rule string, origin Origin, layers ...Layer) Decision {
	return Decision{Effect: Allow, Cause: CauseGranted, Rule: rule, Reason: rule + " grants it", Origin: origin, Layers: layers}
}

func deniedBy(cause Cause, rule string, origin Origin, layers ...Layer) Decision {
	return Decision{Effect: Deny, Cause: cause, Rule: rule, Reason: rule + " forbids it", Origin: origin, Layers: layers}
}

func deniedByEntry(cause Cause, entry Entry, origin Origin, layers ...Layer) Decision {
	decision := deniedBy(cause, fmt.Sprintf("%s %q", entry.List, entry.Value), origin, layers...)
	decision.DeniedBy = entry
	return decision
}

func ungranted(reason string, layers ...Layer) Decision {
	return Decision{Effect: Deny, Cause: CauseUngranted, Reason: reason, Layers: layers}
}

// Decider decides accesses for one policy on one layout. It is safe for concurrent use, as
// long as the policy is not changed.
type Decider struct {
	policy *Policy
	tree   func() *Tree
	hosts  func() *hostIndex
	// programs depends on the layout, and entries does not.
	programs func() *programIndex
	entries  func() *entryIndex
	// relocated decides on the second layout of a comparison.
	relocated func() *Decider
}

// Decider prepares the policy for many decisions.
func (p *Policy) Decider(layout Layout) *Decider {
	return p.decider(sync.OnceValue(func() *Tree { return Arrange(layout, p.Grants(), p.Guards()) }))
}

// DeciderOn is like [Policy.Decider], but uses a tree that the runner has built.
//
// Deprecated: DeciderOn is an implementation detail of the runner. Use [Policy.Decider].
func (p *Policy) DeciderOn(tree *Tree) *Decider {
	return p.decider(func() *Tree { return tree })
}

func (p *Policy) decider(tree func() *Tree) *Decider {
	return &Decider{
		policy: p, tree: tree,
		relocated: sync.OnceValue(func() *Decider { return p.Decider(relocate(tree().layout)) }),
		hosts:     sync.OnceValue(func() *hostIndex { return indexHosts(p) }),
		programs:  sync.OnceValue(func() *programIndex { return indexPrograms(p, tree().layout) }),
		entries:   sync.OnceValue(func() *entryIndex { return indexEntries(p) }),
	}
}

// Policy returns the decider's policy.
func (d *Decider) Policy() *Policy { return d.policy }

// Tree returns the file tree that the decider uses.
//
// Deprecated: The tree is an implementation detail of the runner. Use [Decider.Decide].
func (d *Decider) Tree() *Tree { return d.tree() }

// Decide returns the policy's decision on an access. It defines what the policy means:
// lint, diff, tests and enforcement all follow it.
func (d *Decider) Decide(a Access) Decision {
	switch a.Verb {
	case Read:
		return d.decideFile(a.Path, MayRead)
	case Write:
		return d.decideFile(a.Path, MayWrite)
	case Delete:
		return d.decideFile(a.Path, MayDelete)
	case Exec:
		return d.decideExec(a)
	case ConnectUnix:
		return d.decideSocket(a.Path)
	case Connect:
		return d.Route(a.Host, a.Port).Decision
	case Request:
		decision, _ := d.Route(a.Host, a.Port).request(a.Method, a.URLPath, false)
		return decision
	case Publish:
		return d.Route(a.Host, a.Port).Publish(a.Name)
	case SendSecret:
		return d.decideSecret(a.Name, a.Host)
	case Listen:
		return d.decideListen(a.Port)
	case Spawn:
		return d.policy.decideSpawn()
	case Syscall:
		return d.policy.decideSyscall(a.Name)
	case ReadEnv:
		return d.decideEnv(a.Name)
	}
	return ungranted(fmt.Sprintf("%q is not a kind of access", a.Verb))
}

func (d *Decider) decideListen(port uint16) Decision {
	if rule := d.entries().listen[port]; rule != nil {
		return allowedBy(fmt.Sprintf("network.listen %d", port), rule.Origin, LayerGate)
	}
	return ungranted(fmt.Sprintf("network.listen does not publish port %d", port), LayerNamespace)
}

// decideEnv decides whether the workload sees the caller's value of a variable.
func (d *Decider) decideEnv(name string) Decision {
	index := d.entries()
	if secret := index.secrets[name]; secret != nil {
		return deniedBy(CauseSecret, fmt.Sprintf("secret %q", secret.Name), secret.Origin, LayerEnvironment)
	}
	if set := index.set[name]; set != nil {
		decision := deniedBy(CauseEnvSet, "env.set "+name, set.Origin, LayerEnvironment)
		decision.DeniedBy = Entry{List: "env.set", Value: set.Name}
		decision.Reason = "env.set replaces the caller's value"
		return decision
	}
	if slices.Contains([]string{"HOME", "TERM", "LANG", "PATH"}, name) {
		return allowedBy("the base environment", Origin{}, LayerEnvironment)
	}
	for _, i := range index.patterns.candidates(nil, name) {
		if pass := index.pass[i]; wildcard.Match(pass.Pattern, name) {
			return allowedBy(fmt.Sprintf("env.pass %q", pass.Pattern), pass.Origin, LayerEnvironment)
		}
	}
	return ungranted("env.pass does not name "+name, LayerEnvironment)
}
