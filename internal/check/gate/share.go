package gate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/policy"
)

// share is the effects of one cause on one policy.
type share struct {
	id      policyID
	records []*record
}

func (s *share) member() *member { return s.records[0].member }

func (s *share) waivedOneByOne() bool {
	return !slices.ContainsFunc(s.records, func(rec *record) bool { return !rec.Waived })
}

// itemSeparator joins the items in the match of a group's waiver, which has one for each affected policy.
const itemSeparator = ", "

// item binds a waiver to one policy and to exactly these effects. A check of fewer policies needs fewer of the items.
func (s *share) item() string {
	type scope struct {
		member *member
		area   policy.Area
	}
	effects, scopes := map[string]bool{}, map[scope]bool{}
	for _, rec := range s.records {
		effects[fmt.Sprintf("%q %q", rec.Match, slices.Sorted(slices.Values(rec.Environments)))] = true
		for _, m := range rec.members {
			scopes[scope{m, rec.area}] = true
		}
	}
	facts := maps.Clone(effects)
	for scope := range scopes {
		for _, text := range restrictions(scope.member.Policy, scope.area) {
			facts[scope.member.env.name+" "+text] = true
		}
	}
	name := norm.NFC.String(strings.ReplaceAll(s.id.file+":"+s.id.name, itemSeparator, ","))
	return fmt.Sprintf("%s gains %d (digest %s)", name, len(effects), waiving.Digest(append(slices.Sorted(maps.Keys(facts)), s.id.file, s.id.name)...))
}

// restrictions lists the entries that may cut a part out of a gain in an area. The gain's text leaves them
// out: it is "read ./data" with and without a denial of ./data/keys.
func restrictions(p *policy.Policy, area policy.Area) (texts []string) {
	switch area {
	case policy.AreaFiles, policy.AreaPrograms:
		for _, guard := range p.Guards() {
			texts = append(texts, fmt.Sprint(guard.Kind, " ", guard.Scope, " ", guard.Path))
		}
		for _, program := range p.Programs {
			texts = append(texts, "program "+program.Name)
		}
	case policy.AreaNetwork, policy.AreaSecrets:
		for _, entry := range p.Network.Deny {
			texts = append(texts, "deny "+string(entry.Pattern))
		}
		for _, rule := range p.Egress {
			for _, host := range rule.Hosts {
				if rule.Approve {
					texts = append(texts, fmt.Sprint("approve ", host.Pattern, rule.Ports, rule.Methods, rule.Paths))
				}
			}
		}
	case policy.AreaEnvironment:
		// A variable that the policy sets, or takes as a secret, is not passed.
		for _, set := range p.Env.Set {
			texts = append(texts, "set "+set.Name)
		}
		for _, secret := range p.Secrets {
			texts = append(texts, "secret "+secret.Name+" "+secret.Env)
		}
	}
	return texts
}
