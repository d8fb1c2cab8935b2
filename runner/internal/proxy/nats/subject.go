package nats

import (
	"bytes"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/proxy/service"
)

// objection says why no message may go to a subject, or nothing if one may.
func objection(rules []*policy.Egress, subject string) string {
	tokens := strings.Split(subject, ".")
	switch {
	case slices.ContainsFunc(tokens, func(t string) bool { return t == "" || t == "*" || t == ">" }),
		strings.ContainsFunc(subject, func(r rune) bool { return r <= ' ' || r == 0x7f }):
		return service.Quote(subject) + " is not one literal subject"
	case reserved(tokens[0]):
		return service.Quote(subject) + " belongs to the server's own API, which no rule grants"
	}
	for _, rule := range rules {
		if rule.Subjects == nil || slices.ContainsFunc(rule.Subjects, func(pattern string) bool { return matches(pattern, tokens) }) {
			return ""
		}
	}
	return "no egress rule grants the subject " + service.Quote(subject)
}

// reserved reports whether subjects with this first token give orders to the server,
// which can be told to delete a stream or to deliver to any subject. Those of the
// key-value and object stores only take data.
func reserved(first string) bool {
	return first[0] == '$' && first != "$KV" && first != "$O" || first == "_GR_" || first == "_R_"
}

func matches(pattern string, tokens []string) bool {
	for wanted := range strings.SplitSeq(pattern, ".") {
		switch {
		case len(tokens) == 0:
			return false
		case wanted == ">":
			return true
		case wanted != "*" && wanted != tokens[0]:
			return false
		}
		tokens = tokens[1:]
	}
	return len(tokens) == 0
}

// order finds a header by which a message tells the server to do more than store it,
// such as to purge a stream or to send a trace to another subject. Some servers find
// a header's name in the middle of a line, so this does too.
func order(headers []byte) (name string, found bool) {
	for {
		at := bytes.Index(headers, []byte("Nats-"))
		if at < 0 {
			return "", false
		}
		rest := bytes.TrimLeftFunc(headers[at:], func(r rune) bool { return r == '-' || 'a' <= r|0x20 && r|0x20 <= 'z' })
		name, headers = string(headers[at:len(headers)-len(rest)]), rest
		harmless := name == "Nats-Msg-Id" || name == "Nats-TTL" || strings.HasPrefix(name, "Nats-Expected-") && strings.Count(name, "Nats-") == 1
		if !harmless {
			return name, true
		}
	}
}
