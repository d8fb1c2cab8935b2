package redact

import (
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
)

func allPatterns() (all []*pattern) {
	e := load()
	exceptions := slices.Clone(e.exceptions)
	for _, r := range e.rules {
		all, exceptions = append(all, &r.pattern), append(exceptions, r.exceptions...)
	}
	for _, x := range exceptions {
		if x.patterns != nil {
			all = append(all, x.patterns)
		}
	}
	return append(all, &e.keyHeader)
}

// nearMatches joins texts that an expression is likely to match, and spoils some of them.
func nearMatches(r *rand.Rand, re *syntax.Regexp) []byte {
	noise := []string{"", " ", "\n", "a", "=", "'", "-", "é", "世", "\x80", "\xe4\xb8", "\\n"}
	var text string
	for range 3 {
		sample := sampleMatch(r, re)
		if at := r.IntN(len(sample) + 1); r.IntN(2) == 0 {
			sample = sample[:at] + noise[r.IntN(len(noise))] + sample[min(at+r.IntN(2), len(sample)):]
		}
		text += sample + noise[r.IntN(len(noise))]
	}
	return []byte(text)
}

func TestPatternsFindWhatRegexpFinds(t *testing.T) {
	r := seeded()
	for _, p := range allPatterns() {
		re, reference, matched := parse(p.text), regexp.MustCompile(p.text), false
		for try := 0; try < 30 || !matched && try < 300; try++ {
			text := nearMatches(r, re)
			if try%3 == 0 {
				text = []byte(sampleMatch(r, re))
			}
			var got [][]int
			p.eachMatch(text, func(match []int) { got = append(got, slices.Clone(match)) })
			want := reference.FindAllSubmatchIndex(text, -1)
			if matched = matched || want != nil; !slices.EqualFunc(got, want, slices.Equal) || p.matches(text) != (want != nil) {
				t.Fatalf("%s in %q: got %v, want %v", p.text, text, got, want)
			}
		}
		if !matched {
			t.Errorf("%s never matched", p.text)
		}
	}
}

func repeatsTheEmptyText(re *syntax.Regexp) bool {
	loops := re.Op == syntax.OpStar || re.Op == syntax.OpPlus || re.Op == syntax.OpRepeat && re.Max < 0
	return loops && regexp.MustCompile(re.Sub[0].String()).MatchString("") || slices.ContainsFunc(re.Sub, repeatsTheEmptyText)
}

// A new version of gitleaks could bring a pattern on which followMatch would never end.
func TestNoPatternRepeatsTheEmptyText(t *testing.T) {
	for _, p := range allPatterns() {
		if repeatsTheEmptyText(parse(p.text)) {
			t.Errorf("%s repeats a part that can be empty", p.text)
		}
	}
}

func TestAnAutomatonForgetsStatesBeyondItsBound(t *testing.T) {
	p := &pattern{text: `x[ab]{16}a`}
	p.matches([]byte(randomString(seeded(), "ab", 1<<16)))
	grown := len(p.automaton.live)
	if !p.matches([]byte("x"+strings.Repeat("a", 17))) || grown <= maxStates || len(p.automaton.live) > 100 {
		t.Errorf("there were %d states, and then %d", grown, len(p.automaton.live))
	}
}
