package nats

import (
	"bytes"
	"strings"
)

// findControlHeader finds a header that instructs the server to do more than store the
// message, such as to purge a stream or send a trace to another subject. Some servers match a
// header's name in the middle of a line, so this does too.
func findControlHeader(headers []byte) (name string, found bool) {
	for {
		at := bytes.Index(headers, []byte("Nats-"))
		if at < 0 {
			return "", false
		}
		rest := bytes.TrimLeftFunc(headers[at:], func(r rune) bool { return r == '-' || 'a' <= r|0x20 && r|0x20 <= 'z' })
		name, headers = string(headers[at:len(headers)-len(rest)]), rest
		harmless := name == "Nats-Msg-Id" || name == "Nats-TTL" || strings.HasPrefix(name, "Nats-Expected-") && strings.Count(name, "Nats-") == 1
		if !harmless {
			return name, true
		}
	}
}
