package lang

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sbxc/sbxc/policy"
)

func (k *block) decodeInput(b *body) {
	k.own.Input = &policy.Input{Reject: list(b, "reject", func(e entry) (string, error) {
		if !b.charge(int(min(regexCost(e.text, 0)/8, maxSteps+1)), e.origin.Position) {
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
