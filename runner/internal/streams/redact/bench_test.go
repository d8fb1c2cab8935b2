package redact

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// inputs returns generators of ordinary output, and of the texts that cost each part of the engine the most.
func inputs() map[string]func() string {
	r, rules := seeded(), load().rules
	repeat := func(text string) func() string { return func() string { return text } }
	keyword := func() string {
		keywords := rules[r.IntN(len(rules))].keywords
		return keywords[r.IntN(len(keywords))]
	}
	return map[string]func() string{
		"plain":                     repeat("ok  \texample.com/project/internal/parser\t0.012s\n"),
		"some keywords":             repeat("GET /api/tasks key=12 they asked for access to the files.\n"),
		"one assignment":            repeat("token=key"),
		"assignments":               repeat("token=key "),
		"all keywords":              func() string { return keyword() + " " },
		"all keywords, one word":    func() string { return strings.Map(onlyInWord, keyword()) },
		"all keywords assigned":     func() string { return keyword() + "=" + randomString(r, alphanumeric+"=-_", r.IntN(12)) },
		"all keywords, unseparated": keyword,
		"all keywords, any separator": func() string {
			return keyword() + randomString(r, "= \n_:", 1) + randomString(r, alphanumeric, r.IntN(12))
		},
		"short secrets":        func() string { return "key=" + randomString(r, alphanumeric, 14) + " " },
		"every kind of secret": func() string { return sampleMatch(r, parse(rules[r.IntN(len(rules))].pattern.text)) + "\n" },
		"coloured keywords":    func() string { return "\x1b[1m" + keyword() },
		"key headers":          repeat("-----BEGIN PRIVATE KEY----------END-----"),
		"key without an end":   repeat("-----BEGIN PRIVATE KEY-----\ntokenkeytokenkeytokenkeytokenkey\n"),
	}
}

func onlyInWord(c rune) rune {
	if !wordBytes[c] {
		return -1
	}
	return c
}

func BenchmarkStream(b *testing.B) {
	generators := inputs()
	for _, name := range slices.Sorted(maps.Keys(generators)) {
		b.Run(name, func(b *testing.B) {
			var text []byte
			for len(text) < 4<<20 {
				text = append(text, generators[name]()...)
			}
			b.SetBytes(int64(len(text)))
			// A pipe that is read more slowly than it is written fills the reader's whole buffer.
			for b.Loop() {
				var s Stream
				for piece := range slices.Chunk(text, 32<<10) {
					s.Add(piece)
				}
				s.End()
			}
		})
	}
}
