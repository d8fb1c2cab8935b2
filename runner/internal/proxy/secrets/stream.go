package secrets

// Stream masks text that arrives in pieces.
type Stream struct {
	Mask Mask
	// The last tail bytes of buffer may be the start of a secret that the next piece
	// completes. The last held bytes of those have not been returned yet.
	buffer     []byte
	tail, held int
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
	s.Mask.Apply(s.buffer)
	s.tail = s.Mask.tailLength(s.buffer)
	if s.held = min(s.tail, len(s.buffer)-passed); flush {
		s.held = 0
	}
	return s.buffer[passed : len(s.buffer)-s.held]
}

// Holding reports whether some text is being held back.
func (s *Stream) Holding() bool { return s.held > 0 }

// tailLength returns how many bytes at the end of text may be the start of a secret. It does
// not compare them with the secrets: a workload whose own text is echoed could tell from the
// delay whether that text is a prefix of a secret, and guess it byte by byte. No secret
// contains a control character, so a complete line is never held back.
func (m Mask) tailLength(text []byte) (n int) {
	for limit := min(len(m[0])|63, len(text)); n < limit && text[len(text)-n-1] >= ' '; {
		n++
	}
	return n
}
