package secrets

// Stream masks text that arrives in pieces.
type Stream struct {
	Mask Mask
	// buffer ends in tail bytes that the next piece may make a secret of. The last held
	// of those have not been passed on.
	buffer     []byte
	tail, held int
}

// Next takes a piece and gives what is now safe to pass on, valid until the next
// call. With flush it holds nothing back; of a secret that a later piece completes,
// only the rest is then masked.
func (s *Stream) Next(piece []byte, flush bool) []byte {
	if len(s.Mask) == 0 {
		return piece
	}
	passed := s.tail - s.held
	s.buffer = append(append(s.buffer[:0], s.buffer[len(s.buffer)-s.tail:]...), piece...)
	s.Mask.Apply(s.buffer)
	s.tail = s.Mask.open(s.buffer)
	if s.held = min(s.tail, len(s.buffer)-passed); flush {
		s.held = 0
	}
	return s.buffer[passed : len(s.buffer)-s.held]
}

// Holding reports whether some text has yet to be passed on.
func (s *Stream) Holding() bool { return s.held > 0 }

// open returns the length of the ending of text in which a secret may have begun. It
// does not compare the text with any: a workload whose own words are echoed would see
// from what is held back whether they begin a secret, and so guess it letter by letter.
// No secret holds a control character, so a finished line is never held.
func (m Mask) open(text []byte) (n int) {
	for most := min(len(m[0])|63, len(text)); n < most && text[len(text)-n-1] >= ' '; {
		n++
	}
	return n
}
