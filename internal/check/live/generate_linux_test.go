package live

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
)

// accessesPerPolicy is the most accesses that one random policy is tried with.
const accessesPerPolicy = 80

// profile is a universe, with its accesses grouped by verb.
type profile struct {
	randpolicy.Universe
	accesses [][]policy.Access
}

// profiles has one complete universe, and narrower ones whose rules overlap more often.
var profiles = sync.OnceValue(func() (all []profile) {
	whole := randpolicy.Default()
	whole.Undo = false
	whole.Syscalls = append(whole.Syscalls, "unshare", "setns", "mount", "mseal", "openat2", "memfd_create")
	whole.Variables = append(whole.Variables, "PATH", "TERM")
	files := randpolicy.Universe{Roots: whole.Roots, Names: whole.Names, Globs: whole.Globs, Guards: whole.Guards, Programs: whole.Programs, NoSystem: true}
	workspace := randpolicy.Universe{Roots: []string{"./"}, Names: whole.Names, Globs: whole.Globs, Guards: whole.Guards}
	network := whole
	network.Roots, network.Programs, network.Variables, network.Syscalls = nil, nil, nil, nil
	for _, u := range []randpolicy.Universe{whole, files, workspace, network, files} {
		byVerb := map[policy.Verb][]policy.Access{}
		for _, a := range u.Accesses(3) {
			byVerb[a.Verb] = append(byVerb[a.Verb], a)
		}
		t := profile{Universe: u}
		for _, verb := range slices.Sorted(maps.Keys(byVerb)) {
			t.accesses = append(t.accesses, byVerb[verb])
		}
		all = append(all, t)
	}
	return all
})

func oneOf[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// randomTrial returns the same trial for the same seed.
func randomTrial(seed int) Trial {
	r, profile := rand.New(rand.NewPCG(uint64(seed), 0)), profiles()[seed%len(profiles())]
	trial := Trial{Policy: profile.Policy().Example(seed), Layout: policy.AssumedLayout()}
	for _, c := range []policy.Capability{policy.FileDelete, policy.SpawnProcess} {
		if r.IntN(2) == 0 && !trial.Policy.Has(c) {
			trial.Policy.Capabilities = append(trial.Policy.Capabilities, policy.CapabilityRule{Name: c})
		}
	}
	addRandomSecret(r, trial.Policy)
	trial.Layout.Workspace = oneOf(r, trial.Layout.Workspace, trial.Layout.Workspace, "/tmp/work space é", "/srv/project", "/home/user/a")
	trial.Addresses = map[policy.Host]netip.Addr{
		"b.example.com": netip.MustParseAddr(oneOf(r, "10.1.2.3", "127.0.0.1", "203.0.113.7", "169.254.169.254", "2002:a01:203::")),
	}
	if profile.Roots != nil && r.IntN(2) == 0 {
		addRandomLink(r, &trial, profile.Paths(2))
	}
	addRandomAccesses(r, &trial, profile)
	dropAccessesBehindGuardedLinks(&trial)
	return trial
}

// dropAccessesBehindGuardedLinks leaves out a case in which the sandbox is stricter than Decide. With a list of programs
// /bin is no grant, but the link exists, and a pattern that passes through it also guards /usr/bin.
func dropAccessesBehindGuardedLinks(trial *Trial) {
	if trial.Policy.Programs != nil && trial.Policy.Decider(trial.Layout).Tree().At("/bin").LeadsToGuard() {
		trial.Accesses = slices.DeleteFunc(trial.Accesses, func(a policy.Access) bool {
			return a.Path != "" && policy.Within(trial.Layout.Resolve(a.Path), "/usr/bin")
		})
	}
}

// addRandomSecret attaches a secret to an HTTP rule, which a random policy rarely has.
func addRandomSecret(r *rand.Rand, p *policy.Policy) {
	at := slices.IndexFunc(p.Egress, func(e policy.Egress) bool { return e.Protocol == policy.HTTP })
	if at >= 0 && len(p.Secrets) == 0 && r.IntN(2) == 0 {
		p.Secrets = []policy.Secret{{Name: "KEY", Env: "KEY", Egress: []string{p.Egress[at].Name}}}
	}
}

// addRandomLink adds a symbolic link, except where Decide does not model it: in scratch the
// link does not exist, and a pattern that passes through a link also guards its target.
func addRandomLink(r *rand.Rand, trial *Trial, paths []policy.Path) {
	layout := trial.Layout
	link, target := layout.Resolve(oneOf(r, paths...)), layout.Resolve(oneOf(r, paths...))
	if !slices.Contains([]string{"a", "b", "ab", "x"}, path.Base(link)) || policy.Within(target, link) || policy.Within(layout.Workspace, link) {
		return
	}
	// The runner refuses, with a warning, to list a program to which only a link in the workspace leads.
	listedThrough := func(p policy.Program) bool {
		return strings.Contains(p.Name, "/") && policy.Within(layout.Expand(policy.Path(p.Name)), link)
	}
	if policy.Within(link, layout.Workspace) && !policy.Within(target, layout.Workspace) && slices.ContainsFunc(trial.Policy.Programs, listedThrough) {
		return
	}
	layout.Links[link] = target
	if at := trial.Policy.Decider(layout).Tree().At(link); at.Region().Private() || at.Guard() != nil || at.LeadsToGuard() {
		delete(layout.Links, link)
	}
}

// addRandomAccesses picks the same number of accesses for each rule and effect. With a uniform
// choice, nearly all would be denied because nothing grants them. Decision.Rule is only an
// opaque key here.
func addRandomAccesses(r *rand.Rand, trial *Trial, profile profile) {
	decider := trial.Policy.Decider(trial.Layout)
	type class struct {
		verb   policy.Verb
		effect policy.Effect
		rule   string
	}
	var classes [][]policy.Access
	indexes := map[class]int{}
	for range 800 {
		a := oneOf(r, oneOf(r, profile.accesses...)...)
		// Decide answers for a secret without knowing what its host resolves to.
		if a.Verb == policy.SendSecret && trial.Addresses[a.Host].IsValid() {
			continue
		}
		decision := decider.Decide(a)
		c := class{a.Verb, decision.Effect, decision.Rule}
		if _, known := indexes[c]; !known {
			indexes[c], classes = len(classes), append(classes, nil)
		}
		if list := &classes[indexes[c]]; !slices.Contains(*list, a) {
			*list = append(*list, a)
		}
	}
	for turn := range 8 {
		for _, list := range classes {
			if turn < len(list) && len(trial.Accesses) < accessesPerPolicy {
				trial.Accesses = append(trial.Accesses, list[turn])
			}
		}
	}
}

// describe returns a trial's policy and layout in one line.
func describe(trial Trial) string {
	rest := *trial.Policy
	rest.Paths, rest.Capabilities = nil, nil
	text, _ := json.Marshal(rest)
	links := maps.Clone(trial.Layout.Links)
	maps.DeleteFunc(links, func(link, _ string) bool { return policy.AssumedLayout().Links[link] != "" })
	return fmt.Sprintf("workspace %s, links %v, file_delete %v, %v %s", trial.Layout.Workspace, links, trial.Policy.Has(policy.FileDelete), trial.Policy.Paths,
		strings.NewReplacer(`,"origin":{}`, "", `"`, "").Replace(string(text)))
}
