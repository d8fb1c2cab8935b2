package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Publish decides one NATS message on the route. It returns [Ask] if the connection
// needs approval, which is given once and then covers all of its messages.
func (r Route) Publish(subject string) Decision {
	switch {
	case r.Decision.Effect == Deny || r.Protocol == TCP:
		return r.Decision
	case r.Protocol == HTTP && !r.Inspected:
		decision := r.Decision
		decision.Reason += ", and the egress proxy does not inspect what is sent inside TLS there"
		return decision
	case r.Protocol != NATS:
		return r.wrongProtocol()
	}
	if problem := checkSubject(subject); problem != "" {
		return Decision{Effect: Deny, Cause: CauseSubject, Reason: quoteSubject(subject) + " " + problem, Layers: []Layer{LayerGate}}
	}
	for _, entry := range r.entries {
		if entry.approvalOnly || !entry.rule.grantsSubject(subject) {
			continue
		}
		// With one rule, the route's decision already names it, and nothing is allocated.
		if r.Decision.Effect == Ask || len(r.entries) == 1 {
			return r.Decision
		}
		return entry.decision()
	}
	return ungranted("no egress rule grants the subject "+quoteSubject(subject), LayerGate)
}

func (e *Egress) grantsSubject(subject string) bool {
	return e.Subjects == nil || slices.ContainsFunc(e.Subjects, func(pattern string) bool { return matchSubject(pattern, subject) })
}

// matchSubject reports whether a subject matches a pattern, in which * matches one
// token and a final > matches one or more.
func matchSubject(pattern, subject string) bool {
	for {
		want, patternRest, morePattern := strings.Cut(pattern, ".")
		token, subjectRest, moreSubject := strings.Cut(subject, ".")
		switch {
		case want == ">":
			return true
		case want != "*" && want != token:
			return false
		case !morePattern || !moreSubject:
			return morePattern == moreSubject
		}
		pattern, subject = patternRest, subjectRest
	}
}

// checkSubject returns why no rule can grant a subject, or "" if one can.
func checkSubject(subject string) string {
	switch {
	case !isLiteralSubject(subject):
		return "is not one literal subject"
	case isReservedSubject(subject):
		return "belongs to the server's own API, which no rule grants"
	}
	return ""
}

func isLiteralSubject(subject string) bool {
	for token := range strings.SplitSeq(subject, ".") {
		if token == "" || token == "*" || token == ">" {
			return false
		}
	}
	return !strings.ContainsFunc(subject, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

// isReservedSubject reports whether a message to the subject is a command to the
// server, which can delete a stream or deliver to any other subject. The subjects of
// the key-value and object stores only accept data.
func isReservedSubject(subject string) bool {
	first, _, _ := strings.Cut(subject, ".")
	return strings.HasPrefix(first, "$") && first != "$KV" && first != "$O" || first == "_GR_" || first == "_R_"
}

func isSubjectPattern(subject string) bool {
	tokens := strings.Split(subject, ".")
	for i, token := range tokens {
		wildcard := token == "*" || token == ">" && i == len(tokens)-1
		if !wildcard && (token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r == '*' || r == '>' })) {
			return false
		}
	}
	return true
}

// quoteSubject shortens and escapes a subject for a message, because the workload chooses it.
func quoteSubject(subject string) string {
	const limit = 128
	if len(subject) > limit {
		return fmt.Sprintf("%+q...", subject[:limit])
	}
	return fmt.Sprintf("%+q", subject)
}
