package lang

import (
	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

func (k *block) decodeEnv(b *hcleval.Body) {
	k.own.Env.Pass = hcleval.List(b, "pass", func(e hcleval.Entry) (policy.EnvPattern, error) {
		return policy.EnvPattern{Pattern: e.Text, Origin: e.Origin}, nil
	})
	for _, pair := range hcleval.Map(b, "set", `{ NAME = "value" }`) {
		s := &setting{canonical: pair.Text, origin: pair.Origin}
		s.apply = func(p *policy.Policy, at policy.Origin) {
			p.Env.Set = append(p.Env.Set, policy.EnvValue{Name: pair.Key, Value: pair.Text, Origin: at})
		}
		k.settings["env.set."+pair.Key] = s
	}
}
