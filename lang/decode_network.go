package lang

import (
	"cmp"

	"github.com/sbxc/sbxc/policy"
)

func asHost(e entry) (policy.HostRule, error) {
	pattern, err := policy.ParseHostPattern(e.text)
	return policy.HostRule{Pattern: pattern, Origin: e.origin}, err
}

func (k *block) decodeEgress(name string, b *body) {
	protocol, _ := scalar(b, "protocol", oneOf("protocol", policy.HTTP, policy.TCP, policy.Postgres, policy.Redis, policy.NATS))
	rule := policy.Egress{
		Name:     name,
		Hosts:    list(b, "hosts", asHost),
		Ports:    list(b, "ports", via(policy.ParsePortRange)),
		Protocol: cmp.Or(protocol, policy.HTTP),
		Methods:  list(b, "methods", via(policy.ParseMethod)),
		Paths:    list(b, "paths", via(policy.ParseURLPattern)),
		Subjects: list(b, "subjects", asText),
		Origin:   b.origin,
	}
	rule.Private, _ = scalar(b, "private", asBool)
	rule.Approve, _ = scalar(b, "approve", asBool)
	b.require("hosts", `["api.example.com"]`)
	if port, ok := rule.Protocol.DefaultPort(); !ok {
		b.require("ports", "[22]")
	} else if rule.Ports == nil {
		rule.Ports = []policy.PortRange{{First: port, Last: port}}
	}
	k.own.Egress = append(k.own.Egress, rule)
}

func (k *block) decodeNetwork(b *body) {
	k.own.Network = policy.Network{
		Deny: list(b, "deny", asHost),
		Listen: list(b, "listen", func(e entry) (policy.ListenRule, error) {
			port, err := policy.ParsePort(e.text)
			return policy.ListenRule{Port: port, Origin: e.origin}, err
		}),
		Sockets: list(b, "sockets", func(e entry) (policy.SocketRule, error) {
			path, err := parsePath(e.text)
			return policy.SocketRule{Path: path, Origin: e.origin}, err
		}),
	}
}

func (k *block) decodeSecret(name string, b *body) {
	secret := policy.Secret{Name: name, Origin: b.origin}
	secret.Env, _ = scalar(b, "env", asText)
	secret.File, _ = scalar(b, "file", via(parsePath))
	secret.Command = list(b, "command", asText)
	secret.Egress = list(b, "egress", asText)
	secret.TTL, _ = scalar(b, "ttl", via(parseDuration))
	b.require("egress", `["RULE"]`)
	k.own.Secrets = append(k.own.Secrets, secret)
}
