package suggest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sbxc/sbxc/policy"
)

// maxRounds bounds the denials that are resolved for one access.
const maxRounds = 16

// draft is a policy that is being edited. Its lists are shared with the original,
// so they are replaced and never changed in place.
type draft struct {
	*policy.Policy
	decider *policy.Decider
	edit    Edit
}

// For returns the smallest edit after which the policy no longer denies an access. It
// resolves one denial at a time and decides again, so an edit that it returns is known
// to work. The edit is empty if the access is not denied. The error says why no
// edit can allow it.
func For(decider *policy.Decider, access policy.Access) (Edit, error) {
	d := &draft{Policy: new(*decider.Policy()), decider: decider}
	for range maxRounds {
		decision, before := d.decider.Decide(access), len(d.edit.Steps)
		if decision.Effect != policy.Deny {
			if before > 0 {
				if problems := d.Validate(); len(problems) > 0 {
					return Edit{}, errors.New(problems[0].Message)
				}
			}
			d.edit.Result = d.Policy
			return d.edit, nil
		}
		if decision.Cause == policy.CauseUngranted || decision.Cause == policy.CausePrograms {
			d.grant(access)
		} else if !d.except(access, decision) {
			d.removeDenial(decision)
		}
		if len(d.edit.Steps) == before {
			return Edit{}, errors.New(decision.Reason)
		}
		d.decider = d.Decider(decider.Tree().Layout())
	}
	return Edit{}, fmt.Errorf("more than %d rules deny it", maxRounds)
}

// Outside returns the fix for a change that is refused whatever the policy says, and "" for any other decision.
func Outside(decision policy.Decision, access policy.Access) string {
	if decision.Cause != policy.CauseImplicitGuard || access.Verb != policy.Write && access.Verb != policy.Delete {
		return ""
	}
	return "no edit can; make this change outside the sandbox"
}

// add records a step, and reports whether it is new.
func (d *draft) add(list, entry string) bool {
	step := Step{List: list, Entry: entry}
	if slices.Contains(d.edit.Steps, step) {
		return false
	}
	d.edit.Steps = append(d.edit.Steps, step)
	return true
}

func with[T any](list []T, entry T) []T { return append(slices.Clip(list), entry) }

func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}

// require adds a capability that the policy lacks, and reports whether it did.
func (d *draft) require(c policy.Capability) bool {
	if d.Has(c) || !d.add("capabilities", string(c)) {
		return false
	}
	for i := range d.Egress {
		if e := &d.Egress[i]; c == policy.NetworkWrite && e.Protocol == policy.HTTP && e.Methods == nil && !e.Empty() {
			d.edit.Caveats = append(d.edit.Caveats, fmt.Sprintf("network_write also allows every method in %s, unless that sets methods", e))
		}
	}
	d.Capabilities = with(d.Capabilities, policy.CapabilityRule{Name: c})
	return true
}

// removeDenial removes the entry or preset that caused a denial, if there is one.
func (d *draft) removeDenial(decision policy.Decision) {
	at := decision.Origin
	if at.FromPreset() {
		d.edit.Steps = append(d.edit.Steps, Step{List: "extends", Entry: at.File, RemoveAt: at.Via})
		d.edit.Caveats = append(d.edit.Caveats, fmt.Sprintf("that also drops the rest of %s, but no grant overrides a deny; copy the entries that you want to keep", at.File))
		d.Paths = without(d.Paths, func(r policy.PathRule) bool { return r.Origin.File == at.File })
		d.Env.Set = without(d.Env.Set, func(v policy.EnvValue) bool { return v.Origin.File == at.File })
		return
	}
	// Entries from one expression share a position, so the list and value must match too.
	caused := func(origin policy.Origin, list, entry string) bool {
		found := origin == at && decision.DeniedBy == policy.Entry{List: list, Value: entry}
		if step := (Step{List: list, Entry: entry, RemoveAt: at.Position}); found && !slices.Contains(d.edit.Steps, step) {
			d.edit.Steps = append(d.edit.Steps, step)
		}
		return found
	}
	d.Paths = without(d.Paths, func(r policy.PathRule) bool {
		return caused(r.Origin, "paths."+string(r.Kind), string(r.Path))
	})
	d.Network.Deny = without(d.Network.Deny, func(r policy.HostRule) bool { return caused(r.Origin, "network.deny", string(r.Pattern)) })
	d.Syscalls.Deny = without(d.Syscalls.Deny, func(r policy.SyscallRule) bool { return caused(r.Origin, "syscalls.deny", r.Name) })
	d.Env.Set = without(d.Env.Set, func(v policy.EnvValue) bool { return caused(v.Origin, "env.set", v.Name) })
}

// grant adds what an access lacks.
func (d *draft) grant(a policy.Access) {
	switch a.Verb {
	case policy.Read, policy.Write, policy.Delete, policy.Exec:
		d.grantFile(a)
	case policy.Connect, policy.Request:
		d.grantHost(a)
	case policy.Publish:
		d.grantSubject(a)
	case policy.SendSecret:
		d.grantSecret(a)
	case policy.ConnectUnix:
		if d.add("network.sockets", string(a.Path)) {
			d.Network.Sockets = with(d.Network.Sockets, policy.SocketRule{Path: a.Path})
			d.require(policy.NetworkWrite)
		}
	case policy.Listen:
		if d.add("network.listen", fmt.Sprint(a.Port)) {
			d.Network.Listen = with(d.Network.Listen, policy.ListenRule{Port: a.Port})
			d.require(policy.NetworkWrite)
		}
	case policy.Spawn:
		d.require(policy.SpawnProcess)
	case policy.Syscall:
		if a.Name == "fork" || a.Name == "vfork" {
			d.require(policy.SpawnProcess)
		} else if d.add("syscalls.allow", a.Name) {
			d.Syscalls.Allow = with(d.Syscalls.Allow, policy.SyscallRule{Name: a.Name})
		}
	case policy.ReadEnv:
		if d.add("env.pass", a.Name) {
			d.Env.Pass = with(d.Env.Pass, policy.EnvPattern{Pattern: a.Name})
			d.require(policy.EnvironmentAccess)
		}
	}
}
