package policy_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
)

// crowded draws a policy with the egress rules of several random ones.
func crowded(t *rapid.T, u randpolicy.Universe) *policy.Policy {
	p := u.Policy().Draw(t, "policy")
	for i, other := range rapid.SliceOfN(u.Policy(), 2, 2).Draw(t, "others") {
		for _, rule := range other.Egress {
			rule.Name = fmt.Sprint(i, "-", rule.Name)
			p.Egress = append(p.Egress, rule)
		}
	}
	return p
}

func TestIndexesChangeNoResult(t *testing.T) {
	for _, name := range []string{"hosts", "requests"} {
		u := universes()[name]
		accesses := u.Accesses(1)
		check(t, func(t *rapid.T) {
			older := crowded(t, u)
			newer := u.Edit(older).Draw(t, "edited")
			seed := rapid.Uint64().Draw(t, "seed")
			results := func(fewRules int) (all []any) {
				defer policy.SetFewRules(fewRules)()
				rng := rand.New(rand.NewPCG(seed, 0))
				d := older.Decider(policy.AssumedLayout())
				for _, a := range accesses {
					if a.Host == "" || rng.IntN(len(accesses)) > 100 {
						continue
					}
					route := d.Route(a.Host, a.Port)
					decision, matched := route.Request(a.Method, a.URLPath)
					all = append(all, []any{a, d.Decide(a), route.Rules, route.Inspected, decision, matched})
				}
				return append(all, policy.Compare(older, newer, policy.AssumedLayout()), policy.Exceeds(newer, older, policy.AssumedLayout()))
			}
			indexed := results(0)
			for i, want := range results(math.MaxInt) {
				if !reflect.DeepEqual(indexed[i], want) {
					t.Fatalf("with indexes: %+v\nwithout: %+v", indexed[i], want)
				}
			}
		})
	}
}
