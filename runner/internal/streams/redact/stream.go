package redact

import (
	"bytes"
	"slices"
)

// Mask replaces a credential.
const Mask = "[REDACTED]"

const (
	// historySize is how much emitted text is kept, because it may contain the keyword of a later secret.
	historySize = 2 * windowAfter
	// lineTailSize is how much of an unfinished line stays buffered once the line exceeds twice this size.
	lineTailSize = 8 << 10
	// maxBuffered bounds a word or a private key that never ends.
	maxBuffered = 256 << 10
)

// Text masks the credentials in a whole text.
func Text(text string) string {
	s := Stream{buffer: []byte(text)}
	return string(s.End())
}

// Stream masks credentials in text that arrives in pieces. Each method returns the text that is safe
// to output now, in a slice that is valid until the next call. The zero value is ready to use.
type Stream struct {
	// buffer contains the end of the emitted text, buffer[:emitted], followed by the pending text.
	buffer  []byte
	emitted int
	// masked is true if the emitted text ends in a mask.
	masked bool
	// held is how much text the last release left pending, and inKey says that it ends inside a private key.
	held  int
	inKey bool
	out   []byte
}

// Holds reports whether any text is pending.
func (s *Stream) Holds() bool { return s.emitted < len(s.buffer) }

// Add appends text, and returns the complete lines.
func (s *Stream) Add(text []byte) []byte {
	s.buffer = append(s.buffer, text...)
	pending, endsLine := len(s.buffer)-s.emitted, bytes.IndexByte(text, '\n') >= 0
	// A release searches all that is pending, so a long word or key is not searched again for each small piece.
	stillHeld := s.held > 2*lineTailSize && pending <= maxBuffered && (!endsLine || s.inKey)
	if stillHeld || !endsLine && pending <= 2*lineTailSize {
		return nil
	}
	return s.release(func(v view) int {
		if cut := bytes.LastIndexByte(v.text, '\n') + 1; len(v.text)-cut <= 2*lineTailSize {
			return cut
		}
		return wordStart(v.text, len(v.text)-lineTailSize)
	})
}

// Pause returns all but an unfinished word, which may yet turn out to be a credential.
func (s *Stream) Pause() []byte {
	return s.release(func(v view) int { return wordStart(v.text, len(v.text)) })
}

// Prompt is Pause for a terminal, where the user needs to see the last word too. That word is
// withheld only if a rule's keyword is in it or just before it. Even then it is returned if it
// ends in a colon, or is no longer than the typed bytes that it may echo.
func (s *Stream) Prompt(typed int) []byte {
	return s.release(func(v view) int {
		end := len(v.text)
		word := wordStart(v.text, end)
		line := bytes.LastIndexAny(v.text, "\r\n") + 1
		suspect := load().keywords.anyIn(v.text[max(line, word-windowBefore/2):])
		if suspect && v.text[end-1] != ':' && end-max(word, v.at(s.emitted)) > typed {
			return word
		}
		return end
	})
}

// End returns all that is left.
func (s *Stream) End() []byte { return s.release(nil) }

// release emits the buffer up to the offset in its view that upTo returns, or all of it if upTo is nil.
func (s *Stream) release(upTo func(view) int) []byte {
	if s.out = s.out[:0]; !s.Holds() {
		return nil
	}
	v := viewOf(s.buffer)
	secrets, open := load().find(v.text, v.at(s.emitted))
	cut := len(s.buffer)
	if upTo != nil {
		at := min(upTo(v), open)
		for _, secret := range secrets {
			if secret.start < at && at < secret.end {
				at = secret.start
			}
		}
		if cut = v.raw(at); len(s.buffer)-cut > maxBuffered {
			cut = len(s.buffer) - lineTailSize
		}
	}
	for _, secret := range secrets {
		if start, end := v.raw(secret.start), v.raw(secret.end-1)+1; start < cut && end > s.emitted {
			// A secret whose start is already masked needs no second mask.
			if s.emit(start); start >= s.emitted || !s.masked {
				s.out = append(s.out, Mask...)
			}
			s.emitted, s.masked = end, true
		}
	}
	s.emit(cut)
	s.held, s.inKey = len(s.buffer)-s.emitted, open < len(v.text)
	if drop := s.emitted - historySize; drop > 0 {
		// Half a word could look like a token that the whole does not.
		if start := wordStart(s.buffer, drop); drop-start < historySize {
			drop = start
		}
		s.buffer, s.emitted = slices.Delete(s.buffer, 0, drop), s.emitted-drop
	}
	return s.out
}

func (s *Stream) emit(upTo int) {
	if upTo > s.emitted {
		s.out = append(s.out, s.buffer[s.emitted:upTo]...)
		s.emitted, s.masked = upTo, false
	}
}
