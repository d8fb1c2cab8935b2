package policy_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
)

// check runs a property with a fixed seed, unless -rapid.seed gives another.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if !given[name] {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

// universes returns the default universe, and subsets of it in which rules overlap more
// often.
func universes() map[string]randpolicy.Universe {
	u := randpolicy.Default()
	return map[string]randpolicy.Universe{
		"all":      u,
		"files":    {Roots: u.Roots, Names: u.Names, Globs: u.Globs, Guards: u.Guards, Programs: u.Programs, NoSystem: true},
		"globs":    {Roots: []string{"./"}, Names: u.Names, Globs: u.Globs},
		"except":   {Roots: []string{"./"}, Names: u.Names, Globs: u.Globs, Guards: []policy.PathKind{policy.PathExcept, policy.PathExcept, policy.PathApprove}},
		"git":      {Roots: []string{"./"}, Names: []string{"a", ".git", "hooks"}, Globs: []string{"*", "**", "*s"}, Guards: []policy.PathKind{policy.PathGit, policy.PathGit, policy.PathExcept}},
		"programs": {Roots: []string{"./", "/usr/bin/"}, Names: u.Names, Globs: u.Globs, Guards: u.Guards, Programs: u.Programs},
		"hosts":    {HostPatterns: u.HostPatterns, Hosts: u.Hosts, PortRanges: u.PortRanges, Ports: u.Ports, Protocols: u.Protocols, Secrets: u.Secrets, Approve: true},
		"requests": {
			HostPatterns: u.HostPatterns[:3], Hosts: u.Hosts[:2], PortRanges: u.PortRanges[:1], Ports: []uint16{443}, Protocols: u.Protocols[:1],
			Methods: u.Methods, URLPatterns: u.URLPatterns, URLPaths: u.URLPaths, Secrets: u.Secrets, Approve: true,
		},
	}
}

func rank(e policy.Effect) int {
	return slices.Index([]policy.Effect{policy.Deny, policy.Ask, policy.Allow}, e)
}

func gained(older, newer *policy.Decider, a policy.Access) bool {
	after := newer.Decide(a)
	if after.Effect == policy.Deny {
		return false
	}
	before := older.Decide(a)
	if before.ReachesHost() && !after.ReachesHost() {
		return false
	}
	return rank(after.Effect) > rank(before.Effect) || after.ReachesHost() && !before.ReachesHost()
}

// insideGrant reports whether only a guard or a pin denies an access to a file of the host.
func insideGrant(d policy.Decision) bool {
	return d.Effect == policy.Deny && (d.Guarded || slices.Contains(d.Layers, policy.LayerBroker)) && !d.Private
}

func deniedByGit(d policy.Decision) bool {
	return d.Cause == policy.CausePathGit || d.Cause == policy.CausePathGitContent
}

// bruteForce returns an access of the universe that is gained, if there is one.
func bruteForce(older, newer *policy.Policy, accesses []policy.Access) string {
	layout := policy.AssumedLayout()
	a, b := older.Decider(layout), newer.Decider(layout)
	for _, access := range accesses {
		// Git's rules concern only the host's files.
		if gained(a, b, access) && (!deniedByGit(a.Decide(access)) || !b.Decide(access).Private) {
			return access.String()
		}
		if access.Path != "" && access.Verb != policy.ConnectUnix && insideGrant(b.Decide(access)) {
			if before := a.Decide(access); !before.ReachesHost() && !insideGrant(before) {
				return "guarded " + access.String()
			}
		}
		if _, literal := access.Host.Addr(); access.Verb != policy.Connect || literal {
			continue
		}
		for _, text := range []string{"203.0.113.7", "203.0.113.200", "10.1.2.3", "192.168.0.1"} {
			addr := netip.MustParseAddr(text)
			if rank(b.Route(access.Host, access.Port).Resolved(addr).Decision.Effect) > rank(a.Route(access.Host, access.Port).Resolved(addr).Decision.Effect) {
				return fmt.Sprint(access, " at ", addr)
			}
		}
	}
	return ""
}

func describe(policies ...*policy.Policy) (text string) {
	for _, p := range policies {
		short := randpolicy.Clone(p)
		short.Capabilities = slices.DeleteFunc(short.Capabilities, func(c policy.CapabilityRule) bool {
			return c.Name != policy.FileDelete && c.Name != policy.NetworkWrite
		})
		encoded, _ := json.Marshal(short)
		text += "\n" + string(encoded)
	}
	return text
}

func TestCompareAgreesWithBruteForce(t *testing.T) {
	for name, u := range universes() {
		depth := 3
		if name == "all" || name == "files" || name == "programs" {
			depth = 2
		}
		accesses := u.Accesses(depth)
		t.Run(name, func(t *testing.T) {
			check(t, func(t *rapid.T) {
				older := u.Policy().Draw(t, "older")
				// The smaller the universe, the more edits there is time for.
				for range min(12, 1+4000/len(accesses)) {
					newer := u.Edit(older).Draw(t, "newer")
					c := policy.Compare(older, newer, policy.AssumedLayout())
					if c.Undecided != nil {
						t.Fatalf("undecided: %v%s", c.Undecided, describe(older, newer))
					}
					checkChanges(t, older, newer, c.Gained, accesses)
					checkChanges(t, newer, older, c.Lost, accesses)
				}
			})
		})
	}
}

// checkChanges confirms each witness. Then it tries the whole universe in each area that
// has no change, so that a gain in one area cannot hide a missed gain in another.
func checkChanges(t *rapid.T, older, newer *policy.Policy, changes []policy.Change, accesses []policy.Access) {
	seen, areas := map[string]bool{}, map[policy.Area]bool{}
	for _, change := range changes {
		if seen[change.Witness] || change.Witness == "" || change.Text == "" {
			t.Fatalf("%+v lacks a text or a unique witness%s", change, describe(older, newer))
		}
		seen[change.Witness], areas[change.Area] = true, true
		if change.Access == nil {
			continue
		}
		a, err := policy.ParseAccess(change.Witness)
		if err != nil || !gained(older.Decider(change.Layout), newer.Decider(change.Layout), a) {
			t.Fatalf("witness %q is not gained (%v)%s", change.Witness, err, describe(older, newer))
		}
	}
	files := areas[policy.AreaFiles] || areas[policy.AreaPrograms]
	explained := map[policy.Verb]bool{
		policy.Read: files, policy.Write: files, policy.Delete: files, policy.Exec: files, policy.Spawn: seen["spawn"],
		policy.Connect: areas[policy.AreaNetwork], policy.Request: areas[policy.AreaNetwork],
		policy.ConnectUnix: areas[policy.AreaNetwork], policy.Listen: areas[policy.AreaNetwork],
		policy.SendSecret: areas[policy.AreaSecrets] || areas[policy.AreaNetwork], policy.ReadEnv: areas[policy.AreaEnvironment], policy.Syscall: areas[policy.AreaKernel],
	}
	rest := slices.DeleteFunc(slices.Clone(accesses), func(a policy.Access) bool { return explained[a.Verb] })
	if missed := bruteForce(older, newer, rest); missed != "" {
		t.Fatalf("%q is gained, but the changes are %v%s", missed, changes, describe(older, newer))
	}
}

func shuffle[T any](t *rapid.T, list *[]T) {
	if len(*list) > 0 {
		*list = rapid.Permutation(*list).Draw(t, "order")
	}
}

// split returns a rule for each host, range of ports, method and path of one rule.
func split(rule policy.Egress) []policy.Egress {
	rules := []policy.Egress{rule}
	each := func(n int, narrow func(*policy.Egress, int)) {
		var next []policy.Egress
		for _, r := range rules {
			for i := range n {
				narrow(&r, i)
				next = append(next, r)
			}
		}
		if n > 0 {
			rules = next
		}
	}
	each(len(rule.Hosts), func(r *policy.Egress, i int) { r.Hosts = rule.Hosts[i : i+1] })
	each(len(rule.Ports), func(r *policy.Egress, i int) { r.Ports = rule.Ports[i : i+1] })
	each(len(rule.Methods), func(r *policy.Egress, i int) { r.Methods = rule.Methods[i : i+1] })
	each(len(rule.Paths), func(r *policy.Egress, i int) { r.Paths = rule.Paths[i : i+1] })
	for i := range rules {
		rules[i].Name = fmt.Sprint(rule.Name, "-", i)
	}
	return rules
}

func TestEquivalentPoliciesCompareSame(t *testing.T) {
	for name, u := range universes() {
		t.Run(name, func(t *testing.T) {
			check(t, func(t *rapid.T) {
				older := u.Policy().Draw(t, "older")
				newer := randpolicy.Clone(older)
				newer.Egress = nil
				for _, rule := range older.Egress {
					for _, part := range split(rule) {
						// A parent's rule differs from the policy's own by its origin alone.
						part.Origin.File = "parent.sbx"
						newer.Egress = append(newer.Egress, part)
						for i, secret := range older.Secrets {
							if secret.Egress[0] == rule.Name {
								newer.Secrets[i].Egress = append(newer.Secrets[i].Egress, part.Name)
							}
						}
					}
				}
				// A rule that is in both a parent and the policy counts once.
				newer.Paths = append(newer.Paths, newer.Paths[:len(newer.Paths)/2]...)
				shuffle(t, &newer.Paths)
				shuffle(t, &newer.Egress)
				shuffle(t, &newer.Programs)
				shuffle(t, &newer.Network.Deny)
				shuffle(t, &newer.Network.Sockets)
				shuffle(t, &newer.Env.Pass)
				shuffle(t, &newer.Secrets)
				if c := policy.Compare(older, newer, policy.AssumedLayout()); c.Verdict() != policy.Same {
					t.Fatalf("%+v%s", c, describe(older, newer))
				}
			})
		})
	}
}
