package redact

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
)

// span is a part of a text.
type span struct{ start, end int }

// sharedFrom is the number of bytes in a text's windows from which a second goroutine is worth starting.
const sharedFrom = 32 << 10

// find returns the secrets in a text that may end after from, sorted and without overlaps.
// If the text ends inside a private key, open is the start of that key. Otherwise it is len(text).
func (e *engine) find(text []byte, from int) (secrets []span, open int) {
	windows, size := e.windows(text), 0
	rules := make(chan *rule, len(windows))
	for r, own := range windows {
		rules <- r
		for _, w := range own {
			size += w.end - w.start
		}
	}
	close(rules)
	search := func() (found []span) {
		for r := range rules {
			for _, w := range windows[r] {
				if w.end > from {
					found = e.appendSecrets(found, r, text, w)
				}
			}
		}
		return found
	}
	// There is only one helper, because no quota counts this time.
	var helper sync.WaitGroup
	var helped []span
	if size >= sharedFrom {
		helper.Go(func() { helped = search() })
	}
	keys, open := e.findKeys(text)
	secrets = search()
	helper.Wait()
	return merge(slices.Concat(secrets, helped, keys)), open
}

// appendSecrets appends what a rule finds in one window of a text.
func (e *engine) appendSecrets(secrets []span, r *rule, text []byte, w span) []span {
	part := text[w.start:w.end]
	r.pattern.eachMatch(part, func(match []int) {
		if secret, ok := e.secretIn(r, part, match); ok {
			secrets = append(secrets, span{w.start + secret.start, w.start + secret.end})
		}
	})
	return secrets
}

func isBase64(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '+' || c == '/' || c == '='
}

func merge(spans []span) (merged []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start <= merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// findKeys finds private keys. The pattern in gitleaks needs the whole key, so it would
// miss a truncated key, and make a stream wait forever after a header with no key.
func (e *engine) findKeys(text []byte) (keys []span, open int) {
	if !bytes.Contains(text, []byte("-----")) {
		return nil, len(text)
	}
	var headers []span
	e.keyHeader.eachMatch(text, func(match []int) { headers = append(headers, span{match[0], match[1]}) })
	at := 0
	for _, header := range headers {
		if header.start < at {
			continue
		}
		size, unfinished := keySize(text[header.end:])
		if at = header.end + size; size > 0 {
			keys = append(keys, span{header.start, at})
		}
		if unfinished {
			return keys, header.start
		}
	}
	// The text may end inside a header.
	if last := bytes.LastIndex(text, []byte("-----BEGIN ")); last >= at && !bytes.ContainsAny(text[last:], "\n\\") {
		return keys, last
	}
	return keys, len(text)
}

// keySize measures what follows a key's header, up to its footer or its last line of
// base64. It is zero if there is no such line.
func keySize(text []byte) (size int, unfinished bool) {
	// Lines such as Proc-Type and Comment, and a blank one, may come first.
	const maxOtherLines = 5
	at, others := 0, 0
	for line := range bytes.Lines(text) {
		before, footer, closed := bytes.Cut(line, []byte("-----END"))
		if containsBase64(before) {
			size, others = at+len(bytes.TrimRight(line, "\r\n")), 0
		} else if line[len(line)-1] == '\n' {
			others++
		}
		if end := bytes.Index(footer, []byte("-----")); closed && end >= 0 {
			if size == 0 {
				return 0, false
			}
			return at + len(line) - len(footer) + end + len("-----"), false
		} else if others > maxOtherLines {
			return size, false
		}
		at += len(line)
	}
	return size, true
}

func containsBase64(line []byte) bool {
	const minRun = 24
	run := 0
	for _, c := range line {
		if run++; !isBase64(c) {
			run = 0
		} else if run == minRun {
			return true
		}
	}
	return false
}
