package lang

import (
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/policy"
)

func (k *block) decodeEnv(b *body) {
	k.own.Env.Pass = list(b, "pass", func(e entry) (policy.EnvPattern, error) {
		return policy.EnvPattern{Pattern: e.text, Origin: e.origin}, nil
	})
	attr := b.attribute("set")
	if attr == nil {
		return
	}
	origins := b.keyOrigins(attr.Expr)
	values, ok := b.evaluated(attr)
	if !ok {
		return
	}
	whole := origin(attr.Expr.Range())
	if !values.Type().IsObjectType() && !values.Type().IsMapType() {
		b.errorf(whole.Position, `set must be an object, as in set = { NAME = "value" }`)
		return
	}
	for key, value := range values.Elements() {
		name := key.AsString()
		at, written := origins[name]
		if !written {
			at = whole
		}
		if e, ok := b.entry(value, at, "env.set."+name); ok {
			s := &setting{canonical: e.text, origin: at}
			s.apply = func(p *policy.Policy, at policy.Origin) {
				p.Env.Set = append(p.Env.Set, policy.EnvValue{Name: name, Value: e.text, Origin: at})
			}
			k.settings["env.set."+name] = s
		}
	}
}

// keyOrigins returns the positions of the keys of an object literal, and reports
// duplicates. HCL lets the last of two equal keys win, which would make order matter.
func (b *body) keyOrigins(expr hclsyntax.Expression) map[string]policy.Origin {
	origins := map[string]policy.Origin{}
	object, ok := expr.(*hclsyntax.ObjectConsExpr)
	if !ok {
		return origins
	}
	for _, item := range object.Items {
		at := item.KeyExpr.Range()
		name := strings.Trim(string(at.SliceBytes(b.file.Sources[at.Filename])), `"`)
		if first, twice := origins[name]; twice {
			b.errorf(position(at), "%s is already set at %s", name, first)
		}
		origins[name] = origin(at)
	}
	return origins
}
