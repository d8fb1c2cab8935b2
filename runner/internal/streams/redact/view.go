package redact

import (
	"bytes"
	"slices"
)

// view is text as a terminal shows it: without the control sequences that colour it,
// which would else split a secret or part it from its name.
type view struct {
	text []byte
	// places returns each byte's place in the raw text. It is nil when nothing was left out.
	places []int
	// end is where the raw text ends, less a sequence that it breaks off in.
	end int
}

func viewOf(raw []byte) view {
	if bytes.IndexByte(raw, 0x1b) < 0 {
		return view{text: raw, end: len(raw)}
	}
	v := view{text: make([]byte, 0, len(raw)), places: make([]int, 0, len(raw)), end: len(raw)}
	for at := 0; at < len(raw); {
		size, whole := sequenceAt(raw[at:])
		if size == 0 {
			v.text, v.places, size = append(v.text, raw[at]), append(v.places, at), 1
		} else if !whole {
			v.end = at
		}
		at += size
	}
	return v
}

// sequenceAt measures the control sequence (ECMA-48, 5.4) that a text starts with.
func sequenceAt(text []byte) (size int, whole bool) {
	const longest = 64
	if text[0] != 0x1b {
		return 0, false
	}
	for size = 1; size < len(text); size++ {
		switch c := text[size]; {
		case size == 1 && c != '[', size == longest, c < 0x20, c > 0x7e:
			return 0, false
		case size > 1 && c >= 0x40:
			return size + 1, true
		}
	}
	return size, false
}

// raw returns the place in the raw text of a place in the view.
func (v view) raw(at int) int {
	switch {
	case at == len(v.text):
		return v.end
	case v.places == nil:
		return at
	}
	return v.places[at]
}

// at is the reverse of raw.
func (v view) at(raw int) int {
	if v.places == nil {
		return raw
	}
	at, _ := slices.BinarySearch(v.places, raw)
	return at
}
