// Package redact masks credentials in text and in streams. It uses the default rules of
// gitleaks, by Zachary Rice and its contributors, which it imports from that project's module.
package redact

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// ruleSet holds everything that describes credentials.
type ruleSet struct {
	rules []*rule
	// exceptions apply to every rule.
	exceptions []*exception
	// keyHeader matches the first line of a private key.
	keyHeader pattern
}

// rule finds one kind of credential.
type rule struct {
	id string
	// keywords are in lower case. The pattern is tried only near one of them.
	keywords []string
	pattern  pattern
	// group is the capture group of the secret. Zero means the first that matched, or else the whole match.
	group int
	// minEntropy is the entropy that a secret must exceed, in bits per byte.
	minEntropy float64
	exceptions []*exception

	measured sync.Once
	longest  int
}

// exception describes false positives of a rule.
type exception struct {
	// wholeMatch applies the patterns to all that the rule matched, and not just to the secret.
	wholeMatch bool
	// Each of these is nil if there are none. The patterns are the alternatives of one.
	patterns *pattern
	words    *wordIndex[struct{}]
}

// engine is a rule set with an index of its keywords.
type engine struct {
	*ruleSet
	keywords wordIndex[*rule]
}

// load returns the engine. It parses the rules on first use, so that a process that redacts
// nothing does not pay for it.
var load = sync.OnceValue(func() *engine {
	set, err := gitleaksRules()
	if err != nil {
		panic("this build links a version of gitleaks whose rules sbxc cannot read: " + err.Error())
	}
	e := &engine{ruleSet: set}
	for _, r := range e.rules {
		for _, text := range r.keywords {
			e.keywords.add(text, r)
		}
	}
	return e
})

// secretIn returns the secret of a match, unless its entropy is too low or an exception applies.
func (e *engine) secretIn(r *rule, text []byte, match []int) (secret span, ok bool) {
	group := r.group
	for g := 1; group == 0 && 2*g < len(match); g++ {
		if match[2*g+1] > match[2*g] {
			group = g
		}
	}
	if secret = (span{match[2*group], match[2*group+1]}); secret.end <= secret.start {
		return secret, false
	}
	// The exceptions expect a match to start with the whole of a variable's name.
	lead := max(match[0]-windowBefore, 0)
	lead += len(bytes.TrimRightFunc(text[lead:match[0]], func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("_.-", c) }))
	value, whole := text[secret.start:secret.end], text[lead:match[1]]
	applies := func(x *exception) bool { return x.applies(value, whole) }
	return secret, entropy(value) > r.minEntropy && !slices.ContainsFunc(e.exceptions, applies) && !slices.ContainsFunc(r.exceptions, applies)
}

func (x *exception) applies(secret, whole []byte) bool {
	target := secret
	if x.wholeMatch {
		target = whole
	}
	return x.words != nil && x.words.anyIn(secret) || x.patterns != nil && x.patterns.matches(target)
}

// entropy returns the Shannon entropy of text, in bits per byte.
func entropy(text []byte) (bits float64) {
	var counts [256]int
	for _, c := range text {
		counts[c]++
	}
	for _, c := range text {
		if counts[c] > 0 {
			share := float64(counts[c]) / float64(len(text))
			bits, counts[c] = bits-share*math.Log2(share), 0
		}
	}
	return bits
}
