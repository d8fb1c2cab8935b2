// Package redact masks credentials in text and in streams. The rules are those of
// gitleaks, by Zachary Rice and its contributors; see LICENSE.gitleaks.
package redact

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

//go:embed rules.json
var rulesJSON []byte

// Set is the content of rules.json.
type Set struct {
	Source string `json:"source"`
	// KeyHeader matches the line that opens a private key.
	KeyHeader string       `json:"key_header"`
	Except    []*Exception `json:"except"`
	Rules     []*Rule      `json:"rules"`
}

// Rule finds one kind of credential.
type Rule struct {
	ID string `json:"id"`
	// Keywords are in lower case. The pattern is tried only near one of them.
	Keywords []string `json:"keywords"`
	Pattern  Pattern  `json:"pattern"`
	// Group holds the secret. Zero means the first that matched, or else the whole match.
	Group int `json:"group,omitempty"`
	// Entropy is what a secret must exceed, in bits a byte.
	Entropy float64      `json:"entropy,omitempty"`
	Except  []*Exception `json:"except,omitempty"`
}

// Exception describes what only looks like a secret.
type Exception struct {
	// WholeMatch tries the patterns on all that the rule matched, and not just the secret.
	WholeMatch bool       `json:"whole_match,omitempty"`
	Patterns   []*Pattern `json:"patterns,omitempty"`
	Words      []string   `json:"words,omitempty"`
}

// Pattern is a regular expression that is compiled when it is first needed.
type Pattern struct {
	Text string

	once     sync.Once
	compiled *regexp.Regexp
}

// MarshalText implements [encoding.TextMarshaler].
func (p *Pattern) MarshalText() ([]byte, error) { return []byte(p.Text), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Pattern) UnmarshalText(text []byte) error { p.Text = string(text); return nil }

func (p *Pattern) regexp() *regexp.Regexp {
	p.once.Do(func() { p.compiled = regexp.MustCompile(p.Text) })
	return p.compiled
}

// engine is the set, with its keywords indexed.
type engine struct {
	Set
	header Pattern
	// starts has a bit for each pair of bytes that starts a keyword.
	starts   [1 << 16 / 64]uint64
	keywords map[uint16][]keyword
}

type keyword struct {
	text string
	rule *Rule
}

var loaded struct {
	sync.Once
	*engine
}

func load() *engine {
	loaded.Do(func() {
		e := &engine{keywords: map[uint16][]keyword{}}
		if err := json.Unmarshal(rulesJSON, &e.Set); err != nil {
			panic("the embedded rules are damaged: " + err.Error())
		}
		e.header.Text = e.KeyHeader
		for _, rule := range e.Rules {
			for _, text := range rule.Keywords {
				pair := uint16(text[0])<<8 | uint16(text[1])
				e.starts[pair/64] |= 1 << (pair % 64)
				e.keywords[pair] = append(e.keywords[pair], keyword{text, rule})
			}
		}
		loaded.engine = e
	})
	return loaded.engine
}

// eachKeyword visits the keywords in a text, in order.
func (e *engine) eachKeyword(text []byte, visit func(rule *Rule, at int)) {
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

// lowerASCII keeps every byte in its place, which bytes.ToLower does not.
func lowerASCII(text []byte) []byte {
	lower := bytes.Clone(text)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] = c + 'a' - 'A'
		}
	}
	return lower
}

// secretIn returns the secret of a match, unless the rule excuses it.
func (e *engine) secretIn(r *Rule, text []byte, match []int) (secret span, ok bool) {
	group := r.Group
	for g := 1; group == 0 && 2*g < len(match); g++ {
		if match[2*g+1] > match[2*g] {
			group = g
		}
	}
	if secret = (span{match[2*group], match[2*group+1]}); secret.end <= secret.start {
		return secret, false
	}
	// The exceptions expect a match to start with the whole of a variable's name.
	lead := max(match[0]-reachBefore, 0)
	lead += len(bytes.TrimRightFunc(text[lead:match[0]], func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("_.-", c) }))
	value, whole := text[secret.start:secret.end], text[lead:match[1]]
	excuses := func(x *Exception) bool { return x.excuses(value, whole) }
	return secret, entropy(value) > r.Entropy && !slices.ContainsFunc(e.Except, excuses) && !slices.ContainsFunc(r.Except, excuses)
}

func (x *Exception) excuses(secret, whole []byte) bool {
	target, lower := secret, lowerASCII(secret)
	if x.WholeMatch {
		target = whole
	}
	return slices.ContainsFunc(x.Words, func(word string) bool { return bytes.Contains(lower, []byte(word)) }) ||
		slices.ContainsFunc(x.Patterns, func(p *Pattern) bool { return p.regexp().Match(target) })
}

// entropy is Shannon's, in bits a byte.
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
