package redact

import (
	"bytes"
	"iter"
)

// wordIndex finds many words in one pass over a text. Each has at least two bytes, and a value.
type wordIndex[V any] struct {
	// starts has a bit for each pair of bytes that starts a word.
	starts [1 << 16 / 64]uint64
	byPair map[uint16][]indexedWord[V]
}

type indexedWord[V any] struct {
	text  string
	value V
}

// add takes a word in lower case.
func (x *wordIndex[V]) add(word string, value V) {
	if x.byPair == nil {
		x.byPair = map[uint16][]indexedWord[V]{}
	}
	pair := uint16(word[0])<<8 | uint16(word[1])
	x.starts[pair/64] |= 1 << (pair % 64)
	x.byPair[pair] = append(x.byPair[pair], indexedWord[V]{word, value})
}

// in yields the offset and the value of each word in a text, in order and whatever its case.
func (x *wordIndex[V]) in(text []byte) iter.Seq2[int, V] {
	return func(yield func(int, V) bool) {
		lower := lowerASCII(text)
		for at := 0; at+1 < len(lower); at++ {
			pair := uint16(lower[at])<<8 | uint16(lower[at+1])
			if x.starts[pair/64]&(1<<(pair%64)) == 0 {
				continue
			}
			rest := lower[at:]
			for _, word := range x.byPair[pair] {
				if n := len(word.text); len(rest) >= n && rest[n-1] == word.text[n-1] && string(rest[:n]) == word.text && !yield(at, word.value) {
					return
				}
			}
		}
	}
}

func (x *wordIndex[V]) anyIn(text []byte) bool {
	for range x.in(text) {
		return true
	}
	return false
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
