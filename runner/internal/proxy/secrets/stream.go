package secrets

import (
	"bytes"
	"strings"
)

const (
	// maxUnfinishedEscape bounds the nested escapes of one character, which a piece may end in.
	maxUnfinishedEscape = 128
	// maxExpansion bounds how many bytes, on average, escapes turn each byte of a secret into.
	maxExpansion = 32
	// minWrapWidth is the length from which a line of base64 characters may be a wrapped one.
	minWrapWidth = 16
)

// Stream masks text that arrives in pieces.
type Stream struct {
	Mask Mask
	// The last tail bytes of buffer may be the start of a secret that the next piece
	// completes. The last held bytes of those have not been returned yet.
	buffer     []byte
	tail, held int
	found      bool
}

// Next takes a piece and returns the text that is now safe to forward, which is valid until
// the next call. With flush it holds nothing back. If a later piece then completes a secret,
// only the rest of that secret is masked.
func (s *Stream) Next(piece []byte, flush bool) []byte {
	if len(s.Mask) == 0 {
		return piece
	}
	passed := s.tail - s.held
	s.buffer = append(append(s.buffer[:0], s.buffer[len(s.buffer)-s.tail:]...), piece...)
	decoded, masked := s.Mask.apply(s.buffer)
	s.tail, s.found = s.Mask.tailLength(decoded, len(s.buffer)), s.found || masked
	if s.held = min(unfinishedLength(s.buffer[len(s.buffer)-s.tail:]), len(s.buffer)-passed); flush {
		s.held = 0
	}
	return s.buffer[passed : len(s.buffer)-s.held]
}

// Holding reports whether some text is being held back.
func (s *Stream) Holding() bool { return s.held > 0 }

// Found reports whether a secret has been masked so far.
func (s *Stream) Found() bool { return s.found }

// decodedReach is how many decoded bytes a secret may span, with the text before it that shows
// a wrapped line. It is rounded up, so that it does not reveal a length.
func (m Mask) decodedReach() int { return (len(m[0].text) | 63) + minWrapWidth + maxUnfinishedEscape }

// Reach returns how many bytes of a text one secret may span. The mask must not be empty.
func (m Mask) Reach() int { return maxExpansion * m.decodedReach() }

// tailLength returns how many bytes at the end of a text may be the start of a secret. It does
// not compare them with the secrets: a workload whose own text is echoed could tell from the
// delay whether that text is a prefix of a secret, and guess it byte by byte.
func (m Mask) tailLength(decoded *view, size int) int {
	start := 0
	at := len(decoded.text) - m.decodedReach()
	if !bytes.ContainsAny(decoded.text[max(0, len(decoded.text)-maxUnfinishedEscape):], escapeStarts) {
		at += maxUnfinishedEscape
	}
	if at > 0 {
		start, _ = decoded.origin(at)
	}
	return min(size-start, m.Reach())
}

// unfinishedLength returns how many bytes at the end of text are in an unfinished line. No secret
// contains a control character, so a complete line is not held back, unless it may be base64
// that goes on in the next.
func unfinishedLength(text []byte) int {
	for end := len(text); ; {
		for end > 0 && text[end-1] >= ' ' {
			end--
		}
		line := bytes.TrimSuffix(bytes.TrimSuffix(bytes.TrimRight(text[:end], "\t"), []byte("\n")), []byte("\r"))
		if len(line) == end || !endsInBase64(line) {
			return len(text) - end
		}
		end = len(line)
	}
}

// endsInBase64 also accepts the characters of escapes, and the asterisks of an earlier secret.
func endsInBase64(line []byte) bool {
	for i := len(line) - 1; i >= len(line)-minWrapWidth; i-- {
		if i < 0 || !isAlphanumeric(line[i]) && strings.IndexByte(`+/-_%\&#;*`, line[i]) < 0 {
			return false
		}
	}
	return true
}
