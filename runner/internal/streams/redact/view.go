package redact

import (
	"bytes"
	"slices"
)

// view is text as a terminal shows it: without the control sequences that colour it,
// which could otherwise split a secret or separate it from its name.
type view struct {
	text []byte
	// offsets holds each byte's offset in the raw text. It is nil if nothing was removed.
	offsets []int
	// end is the length of the raw text, without an incomplete sequence at its end.
	end int
}

func viewOf(raw []byte) view {
	if bytes.IndexByte(raw, 0x1b) < 0 {
		return view{text: raw, end: len(raw)}
	}
	v := view{text: make([]byte, 0, len(raw)), offsets: make([]int, 0, len(raw)), end: len(raw)}
	for at := 0; at < len(raw); {
		size, whole := sequenceAt(raw[at:])
		if size == 0 {
			v.text, v.offsets, size = append(v.text, raw[at]), append(v.offsets, at), 1
		} else if !whole {
			v.end = at
		}
		at += size
	}
	return v
}

// sequenceAt measures the control sequence (ECMA-48, 5.4) that a text starts with.
func sequenceAt(text []byte) (size int, whole bool) {
	const maxSize = 64
	if text[0] != 0x1b {
		return 0, false
	}
	for size = 1; size < len(text); size++ {
		switch c := text[size]; {
		case size == 1 && c != '[', size == maxSize, c < 0x20, c > 0x7e:
			return 0, false
		case size > 1 && c >= 0x40:
			return size + 1, true
		}
	}
	return size, false
}

// raw converts an offset in the view to an offset in the raw text.
func (v view) raw(at int) int {
	switch {
	case at == len(v.text):
		return v.end
	case v.offsets == nil:
		return at
	}
	return v.offsets[at]
}

// at is the inverse of raw.
func (v view) at(raw int) int {
	if v.offsets == nil {
		return raw
	}
	at, _ := slices.BinarySearch(v.offsets, raw)
	return at
}
