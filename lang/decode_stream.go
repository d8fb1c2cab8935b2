package lang

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

func (k *block) decodeInput(b *hcleval.Body, readSchema func(ref string) (string, error)) {
	k.own.Input = &policy.Input{Reject: hcleval.List(b, "reject", func(e hcleval.Entry) (string, error) {
		if !b.ChargePattern(e) {
			return "", nil
		}
		return e.Text, nil
	}), Origin: b.Origin}
	if limit, ok := hcleval.Scalar(b, "max_size", asLimit(policy.Bytes)); ok {
		k.set(b, "max_size", fmt.Sprint(limit.Value, limit.Unlimited), func(p *policy.Policy) {
			if !limit.Unlimited {
				p.Input.MaxSize = new(limit)
			}
		})
	}
	if schema, ok := hcleval.Scalar(b, "schema", hcleval.Via(readSchema)); ok {
		k.set(b, "schema", schema, func(p *policy.Policy) { p.Input.Schema = schema })
	}
}

func (k *block) decodeOutput(b *hcleval.Body) {
	k.own.Output = &policy.Output{Redact: hcleval.List(b, "redact", hcleval.Keyword[policy.Stream](b, "redact")), Origin: b.Origin}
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
	if text, err = hcleval.ToUTF8(text); err != nil {
		return "", err
	}
	if !json.Valid(text) {
		return "", errors.New("it is not JSON")
	}
	return string(text), nil
}
