package policy_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sbxc/sbxc/policy"
)

// sketch builds a policy from entries with " | " between them, such as
// "write ./ | deny **/.env | egress a.example.com methods=GET | can file_delete".
func sketch(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p := &policy.Policy{Name: "sketch", Isolation: policy.Process}
	for entry := range strings.SplitSeq(text, " | ") {
		word, rest, _ := strings.Cut(entry, " ")
		switch word {
		case "":
		case "read", "write", "execute", "scratch", "state", "protect", "deny", "blank", "except", "approve", "git":
			p.Paths = append(p.Paths, policy.PathRule{Kind: policy.PathKind(word), Path: parsed(t, policy.ParsePath, rest)[0]})
		case "socket":
			p.Network.Sockets = append(p.Network.Sockets, policy.SocketRule{Path: parsed(t, policy.ParsePath, rest)[0]})
		case "can":
			p.Capabilities = append(p.Capabilities, policy.CapabilityRule{Name: policy.Capability(rest)})
		case "programs":
			p.Programs = []policy.Program{}
			for name := range strings.FieldsSeq(rest) {
				p.Programs = append(p.Programs, policy.Program{Name: name})
			}
		case "undo":
			keep, size, _ := strings.Cut(rest, " ")
			p.Undo = &policy.Undo{Keep: parsed(t, time.ParseDuration, keep)[0], Size: int64(parsed(t, strconv.Atoi, size)[0])}
		case "nosystem":
			p.NoSystem = true
		case "egress":
			sketchEgress(t, p, strings.Fields(rest))
		case "block":
			p.Network.Deny = append(p.Network.Deny, policy.HostRule{Pattern: parsed(t, policy.ParseHostPattern, rest)[0]})
		case "listen":
			p.Network.Listen = append(p.Network.Listen, policy.ListenRule{Port: parsed(t, policy.ParsePort, rest)[0]})
		case "pass":
			p.Env.Pass = append(p.Env.Pass, policy.EnvPattern{Pattern: rest})
		case "set":
			name, value, _ := strings.Cut(rest, "=")
			p.Env.Set = append(p.Env.Set, policy.EnvValue{Name: name, Value: value})
		case "syscall":
			p.Syscalls.Allow = append(p.Syscalls.Allow, policy.SyscallRule{Name: rest})
		case "nosyscall":
			p.Syscalls.Deny = append(p.Syscalls.Deny, policy.SyscallRule{Name: rest})
		default:
			t.Fatalf("unknown entry %q", entry)
		}
	}
	return p
}

func sketchEgress(t testing.TB, p *policy.Policy, words []string) {
	rule := policy.Egress{Name: fmt.Sprint("e", len(p.Egress)), Protocol: policy.HTTP, Ports: []policy.PortRange{{First: 443, Last: 443}}}
	for _, pattern := range parsed(t, policy.ParseHostPattern, words[0]) {
		rule.Hosts = append(rule.Hosts, policy.HostRule{Pattern: pattern})
	}
	for _, word := range words[1:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "ports":
			rule.Ports = parsed(t, policy.ParsePortRange, value)
		case "methods":
			rule.Methods = parsed(t, policy.ParseMethod, value)
		case "paths":
			rule.Paths = parsed(t, policy.ParseURLPattern, value)
		case "subjects":
			rule.Subjects = strings.Split(value, ",")
		case "private":
			rule.Private = true
		case "approve":
			rule.Approve = true
		case "secret":
			i := slices.IndexFunc(p.Secrets, func(s policy.Secret) bool { return s.Name == value })
			if i < 0 {
				i, p.Secrets = len(p.Secrets), append(p.Secrets, policy.Secret{Name: value, Env: value})
			}
			p.Secrets[i].Egress = append(p.Secrets[i].Egress, rule.Name)
		default:
			rule.Protocol = policy.Protocol(name)
		}
	}
	p.Egress = append(p.Egress, rule)
}

// parsed parses a comma-separated list.
func parsed[T any](t testing.TB, parse func(string) (T, error), list string) (values []T) {
	t.Helper()
	for text := range strings.SplitSeq(list, ",") {
		value, err := parse(text)
		if err != nil {
			t.Fatal(err)
		}
		values = append(values, value)
	}
	return values
}

// answers maps an access to its answer: allow, ask, deny, guarded, brokered, or private for
// what is allowed on the sandbox's own files.
type answers map[string]string

func (want answers) check(t *testing.T, d *policy.Decider) {
	t.Helper()
	for text, answer := range want {
		decision := d.Decide(parsed(t, policy.ParseAccess, text)[0])
		got := string(decision.Effect)
		if decision.Guarded {
			got = "guarded"
		} else if decision.Effect == policy.Deny && slices.Contains(decision.Layers, policy.LayerBroker) {
			got = "brokered"
		} else if decision.Private && decision.Effect == policy.Allow {
			got = "private"
		}
		if got != answer || decision.Reason == "" || decision.Cause == "" {
			t.Errorf("%s: %s (%s), want %s", text, got, decision.Reason, answer)
		}
	}
}

// checkAnswers tests each policy, and the same policy with its entries reversed.
func checkAnswers(t *testing.T, layout policy.Layout, cases map[string]answers) {
	for text, want := range cases {
		t.Run(text, func(t *testing.T) {
			want.check(t, sketch(t, text).Decider(layout))
			entries := strings.Split(text, " | ")
			slices.Reverse(entries)
			want.check(t, sketch(t, strings.Join(entries, " | ")).Decider(layout))
		})
	}
}

// checkParser tests a parser. A want that starts with ! is part of the expected error.
func checkParser[T any](t *testing.T, parse func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		value, err := parse(text)
		if part, fails := strings.CutPrefix(want, "!"); fails {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%q: %v, %v; want an error with %q", text, value, err, part)
			}
			continue
		}
		again, _ := parse(want)
		if err != nil || fmt.Sprint(value) != want || fmt.Sprint(again) != want {
			t.Errorf("%q: %v, %v, then %v; want %q", text, value, err, again, want)
		}
	}
}
