package refusal

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Search holds the directories of PATH. Those that the sandbox lacks are not searched inside, so no call names
// a program that is in one of them.
type Search struct{ Inside, Host []string }

// Classify reports whether a call searches PATH for a program that only the host has.
func (s Search) Classify(decider *policy.Decider, t *protocol.Traced) (r Refusal, refused bool) {
	given := string(t.Path)
	if len(t.Spelt) > 0 {
		given = string(t.Spelt)
	}
	if t.Errno != unix.ENOENT || t.Verb != policy.Exec && !t.AccessFlags.Has(protocol.Looks) || !slices.Contains(s.Inside, path.Dir(given)) {
		return r, false
	}
	layout, host := decider.Tree().Layout(), new(hostpath.Resolver)
	for _, dir := range s.Host {
		entry := path.Join(dir, path.Base(given))
		if !path.IsAbs(entry) {
			continue
		}
		at := host.Resolve(entry)
		if at.Err != nil || at.Type != unix.S_IFREG || unix.Access(at.Path, unix.X_OK) != nil {
			continue
		}
		access := FileAccess(layout, policy.Exec, at.Path, false)
		// The search finds this one, so whatever came before it made no difference to whether it succeeds.
		if decision := decider.Decide(access); decision.ReachesHost() {
			return Refusal{}, false
		} else if !refused && decision.Private {
			r, refused = Refusal{Access: access, Shadowed: true}, true
		} else if !refused && decision.Cause == policy.CauseUngranted {
			r, refused = Refusal{Access: access, Reason: decision.Reason + linkNote(layout, entry, at.Path)}, true
		}
	}
	return r, refused
}

// linkNote ends a reason, if the path that a program gave is not the one that is denied.
func linkNote(layout policy.Layout, given, target string) string {
	if given == "" || given == target {
		return ""
	}
	return "; " + string(layout.Abbreviate(given)) + " leads there through a link"
}
