// Package redact masks credentials in text and in streams. It uses the default rules of
// gitleaks, by Zachary Rice and its contributors, which it imports from that project's module.
package redact

import (
	"bytes"
	"math"
	"regexp"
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
	keyHeader lazyRegexp
}

// rule finds one kind of credential.
type rule struct {
	id string
	// keywords are in lower case. The pattern is tried only near one of them.
	keywords []string
	pattern  lazyRegexp
	// group is the capture group of the secret. Zero means the first that matched, or else the whole match.
	group int
	// minEntropy is the entropy that a secret must exceed, in bits per byte.
	minEntropy float64
	exceptions []*exception
}

// exception describes false positives of a rule.
type exception struct {
	// wholeMatch applies the patterns to all that the rule matched, and not just to the secret.
	wholeMatch bool
	patterns   []*lazyRegexp
	words      []string
}

// lazyRegexp is a regular expression that is compiled on first use.
type lazyRegexp struct {
	text string

	once     sync.Once
	compiled *regexp.Regexp
}

func (p *lazyRegexp) regexp() *regexp.Regexp {
	p.once.Do(func() { p.compiled = regexp.MustCompile(p.text) })
	return p.compiled
}

// engine is a rule set with an index of its keywords.
type engine struct {
	*ruleSet
	// starts has a bit for each pair of bytes that starts a keyword.
	starts   [1 << 16 / 64]uint64
	keywords map[uint16][]keyword
}

type keyword struct {
	text string
	rule *rule
}

// load returns the engine. It parses the rules on first use, so that a process that redacts
// nothing does not pay for it.
var load = sync.OnceValue(func() *engine {
	set, err := gitleaksRules()
	if err != nil {
		panic("this build links a version of gitleaks whose rules sbxc cannot read: " + err.Error())
	}
	e := &engine{ruleSet: set, keywords: map[uint16][]keyword{}}
	for _, r := range e.rules {
		for _, text := range r.keywords {
			pair := uint16(text[0])<<8 | uint16(text[1])
			e.starts[pair/64] |= 1 << (pair % 64)
			e.keywords[pair] = append(e.keywords[pair], keyword{text, r})
		}
	}
	return e
})

// eachKeyword visits the keywords in a text, in order.
func (e *engine) eachKeyword(text []byte, visit func(r *rule, at int)) {
	lower := lowerASCII(text)
	for at := 0; at+1 < len(lower); at++ {
		pair := uint16(lower[at])<<8 | uint16(lower[at+1])
		if e.starts[pair/64]&(1<<(pair%64)) == 0 {
			continue
		}
		for _, k := range e.keywords[pair] {
			if rest := lower[at:]; len(rest) >= len(k.text) && string(rest[:len(k.text)]) == k.text {
				visit(k.rule, at)
			}
		}
	}
}

// lowerASCII preserves every byte's offset, which bytes.ToLower does not.
func lowerASCII(text []byte) []byte {
	lower := bytes.Clone(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return lower
}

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
	target, lower := secret, lowerASCII(secret)
	if x.wholeMatch {
		target = whole
	}
	return slices.ContainsFunc(x.words, func(word string) bool { return bytes.Contains(lower, []byte(word)) }) ||
		slices.ContainsFunc(x.patterns, func(p *lazyRegexp) bool { return p.regexp().Match(target) })
}

// entropy returns the Shannon entropy of text, in bits per byte.
func entropy(text []byte) (bits float64) {
	var counts [256]int
	for _, c := range text {
		counts[c]++
	}
	for _, count := range counts {
		if share := float64(count) / float64(len(text)); count > 0 {
			bits -= share * math.Log2(share)
		}
	}
	return bits
}
