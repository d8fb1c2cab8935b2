package redact

import (
	"bytes"
	"slices"
)

// Mask stands in for a credential.
const Mask = "[REDACTED]"

const (
	// remembered is how much of what was shown is kept, since it may name a secret to come.
	remembered = 2 * reachAfter
	// Of a line longer than twice this, only this much is held back.
	heldOfLine = 8 << 10
	// mostHeld bounds a word or a private key that never ends.
	mostHeld = 256 << 10
)

// Text masks the credentials in a whole text.
func Text(text string) string {
	s := Stream{buffer: []byte(text)}
	return string(s.End())
}

// Stream masks credentials in text that comes in pieces. Each method gives what may be
// shown now, which is good until the next call. The zero value is ready.
type Stream struct {
	// buffer is the end of what was shown, and then what is held.
	buffer []byte
	shown  int
	// masked says that what was shown ends in a mask.
	masked bool
	out    []byte
}

// Holds reports whether anything waits to be shown.
func (s *Stream) Holds() bool { return s.shown < len(s.buffer) }

// Add takes more text, and returns whole lines.
func (s *Stream) Add(text []byte) []byte {
	s.buffer = append(s.buffer, text...)
	if bytes.IndexByte(text, '\n') < 0 && len(s.buffer)-s.shown <= 2*heldOfLine {
		return nil
	}
	return s.release(func(v view) int {
		if cut := bytes.LastIndexByte(v.text, '\n') + 1; len(v.text)-cut <= 2*heldOfLine {
			return cut
		}
		return wordStart(v.text, len(v.text)-heldOfLine)
	})
}

// Pause returns all but an unfinished word, which may yet turn out to be a credential.
func (s *Stream) Pause() []byte {
	return s.release(func(v view) int { return wordStart(v.text, len(v.text)) })
}

// Prompt is Pause for a terminal, where someone waits to see the last word too. That is
// held only if a rule's keyword is in it or just before it, and even then not if it ends
// in a colon, or is no longer than the typed bytes that it may echo.
func (s *Stream) Prompt(typed int) []byte {
	return s.release(func(v view) int {
		end := len(v.text)
		word := wordStart(v.text, end)
		line := bytes.LastIndexAny(v.text, "\r\n") + 1
		suspect := false
		load().eachKeyword(v.text[max(line, word-reachBefore/2):], func(*Rule, int) { suspect = true })
		if suspect && v.text[end-1] != ':' && end-max(word, v.at(s.shown)) > typed {
			return word
		}
		return end
	})
}

// End returns all that is left.
func (s *Stream) End() []byte { return s.release(nil) }

// release shows the buffer up to a place in its view, or all of it.
func (s *Stream) release(upTo func(view) int) []byte {
	if s.out = s.out[:0]; !s.Holds() {
		return nil
	}
	v := viewOf(s.buffer)
	secrets, open := load().find(v.text, v.at(s.shown))
	cut := len(s.buffer)
	if upTo != nil {
		at := min(upTo(v), open)
		for _, secret := range secrets {
			if secret.start < at && at < secret.end {
				at = secret.start
			}
		}
		if cut = v.raw(at); len(s.buffer)-cut > mostHeld {
			cut = len(s.buffer) - heldOfLine
		}
	}
	for _, secret := range secrets {
		if start, end := v.raw(secret.start), v.raw(secret.end-1)+1; start < cut && end > s.shown {
			// A secret whose start is already under a mask goes on under the same one.
			if s.show(start); start >= s.shown || !s.masked {
				s.out = append(s.out, Mask...)
			}
			s.shown, s.masked = end, true
		}
	}
	s.show(cut)
	if drop := s.shown - remembered; drop > 0 {
		// Half a word could look like a token that the whole does not.
		if start := wordStart(s.buffer, drop); drop-start < remembered {
			drop = start
		}
		s.buffer, s.shown = slices.Delete(s.buffer, 0, drop), s.shown-drop
	}
	return s.out
}

func (s *Stream) show(upTo int) {
	if upTo > s.shown {
		s.out = append(s.out, s.buffer[s.shown:upTo]...)
		s.shown, s.masked = upTo, false
	}
}
