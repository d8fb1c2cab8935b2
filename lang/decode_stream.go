package lang

import (
	"encoding/json"
	"errors"
	"fmt"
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
	places := b.keyPlaces(attr.Expr)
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
		at, written := places[name]
		if !written {
			at = whole
		}
		if e, ok := b.entry(value, at, "env.set."+name); ok {
			s := &setting{meaning: e.text, origin: at}
			s.apply = func(p *policy.Policy, at policy.Origin) {
				p.Env.Set = append(p.Env.Set, policy.EnvValue{Name: name, Value: e.text, Origin: at})
			}
			k.settings["env.set."+name] = s
		}
	}
}

// keyPlaces finds the keys of an object that is written out. HCL lets the last of
// two equal keys win, which would make order matter.
func (b *body) keyPlaces(expr hclsyntax.Expression) map[string]policy.Origin {
	places := map[string]policy.Origin{}
	object, ok := expr.(*hclsyntax.ObjectConsExpr)
	if !ok {
		return places
	}
	for _, item := range object.Items {
		at := item.KeyExpr.Range()
		name := strings.Trim(string(at.SliceBytes(b.file.Sources[at.Filename])), `"`)
		if first, twice := places[name]; twice {
			b.errorf(position(at), "%s is already set at %s", name, first)
		}
		places[name] = origin(at)
	}
	return places
}

func (k *block) decodeInput(b *body) {
	k.own.Input = &policy.Input{Reject: list(b, "reject", func(e entry) (string, error) {
		if !b.charge(int(min(regexPrice(e.text, 0)/8, maxSteps+1)), e.origin.Position) {
			return "", nil
		}
		return e.text, nil
	}), Origin: b.origin}
	if limit, ok := scalar(b, "max_size", asLimit(policy.Bytes)); ok {
		k.set(b, "max_size", fmt.Sprint(limit.Value, limit.Unlimited), func(p *policy.Policy) {
			if !limit.Unlimited {
				p.Input.MaxSize = new(limit)
			}
		})
	}
	if schema, ok := scalar(b, "schema", via(b.readSchema)); ok {
		k.set(b, "schema", schema, func(p *policy.Policy) { p.Input.Schema = schema })
	}
}

func (k *block) decodeOutput(b *body) {
	k.own.Output = &policy.Output{Redact: list(b, "redact", oneOf("stream", policy.Stdout, policy.Stderr)), Origin: b.origin}
}

func (s *scope) readSchema(ref string) (schema string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot use %q: %w", ref, err)
		}
	}()
	path, err := s.locate(s.doc, ref, ".json")
	if err != nil {
		return "", err
	}
	text, err := s.read(path)
	if err != nil {
		return "", err
	}
	if text, err = toUTF8(text); err != nil {
		return "", err
	}
	if !json.Valid(text) {
		return "", errors.New("it is not JSON")
	}
	return string(text), nil
}
