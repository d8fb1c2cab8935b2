package lang

import (
	"cmp"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

func asHost(e hcleval.Entry) (policy.HostRule, error) {
	pattern, err := policy.ParseHostPattern(e.Text)
	return policy.HostRule{Pattern: pattern, Origin: e.Origin}, err
}

func (k *block) decodeEgress(b *hcleval.Body) {
	protocol, _ := hcleval.Scalar(b, "protocol", hcleval.Keyword[policy.Protocol](b, "protocol"))
	rule := policy.Egress{
		Name:     b.Label,
		Hosts:    hcleval.List(b, "hosts", asHost),
		Ports:    hcleval.List(b, "ports", hcleval.Via(policy.ParsePortRange)),
		Protocol: cmp.Or(protocol, policy.HTTP),
		Methods:  hcleval.List(b, "methods", hcleval.Via(policy.ParseMethod)),
		Paths:    hcleval.List(b, "paths", hcleval.Via(policy.ParseURLPattern)),
		Subjects: hcleval.List(b, "subjects", hcleval.AsText),
		Origin:   b.Origin,
	}
	rule.Private, _ = hcleval.Scalar(b, "private", hcleval.AsBool)
	rule.Approve, _ = hcleval.Scalar(b, "approve", hcleval.AsBool)
	if port, ok := rule.Protocol.DefaultPort(); !ok {
		b.Require("ports", "[22]")
	} else if rule.Ports == nil {
		rule.Ports = []policy.PortRange{{First: port, Last: port}}
	}
	k.own.Egress = append(k.own.Egress, rule)
}

func (k *block) decodeNetwork(b *hcleval.Body) {
	k.own.Network = policy.Network{
		Deny: hcleval.List(b, "deny", asHost),
		Listen: hcleval.List(b, "listen", func(e hcleval.Entry) (policy.ListenRule, error) {
			port, err := policy.ParsePort(e.Text)
			return policy.ListenRule{Port: port, Origin: e.Origin}, err
		}),
		Sockets: hcleval.List(b, "sockets", func(e hcleval.Entry) (policy.SocketRule, error) {
			path, err := parsePath(e.Text)
			return policy.SocketRule{Path: path, Origin: e.Origin}, err
		}),
	}
}

func (k *block) decodeSecret(b *hcleval.Body) {
	secret := policy.Secret{Name: b.Label, Origin: b.Origin}
	secret.Env, _ = hcleval.Scalar(b, "env", hcleval.AsText)
	secret.File, _ = hcleval.Scalar(b, "file", hcleval.Via(parsePath))
	secret.Command = hcleval.List(b, "command", hcleval.AsText)
	secret.Egress = hcleval.List(b, "egress", hcleval.AsText)
	secret.TTL, _ = hcleval.Scalar(b, "ttl", hcleval.Via(parseDuration))
	k.own.Secrets = append(k.own.Secrets, secret)
}
