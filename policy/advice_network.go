package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// malformedHostError explains an entry of hosts or network.deny that is a URL or has a port. Otherwise it returns cause.
func malformedHostError(text string, cause error) error {
	scheme, rest, hasScheme := strings.Cut(strings.TrimSpace(text), "://")
	if !hasScheme {
		scheme, rest = "", scheme
	}
	host, urlPath, _ := strings.Cut(withoutQuery(rest), "/")
	if _, err := netip.ParseAddr(host); err == nil && urlPath != "" && isDigit(urlPath[0]) && !hasScheme {
		return fmt.Errorf("%q is not a CIDR: its length is out of range", text)
	}
	host = host[strings.LastIndexByte(host, '@')+1:]
	port := ""
	if i := strings.LastIndexByte(host, ':'); i >= 0 && !strings.HasSuffix(host, "]") && !isAddress(host) {
		host, port = host[:i], host[i+1:]
	}
	if strings.HasPrefix(host, ".") {
		host = "*" + host
	}
	if _, err := ParseHost(strings.TrimPrefix(host, "*.")); err != nil && host != "*" || host == text || strings.HasPrefix(host, "*.") && isAddress(host[2:]) {
		if strings.Contains(text, "*") {
			return fmt.Errorf("%q: a * must be the whole pattern or the whole first label, as in \"*.example.com\"", text)
		}
		return cause
	}
	host = strings.Trim(host, "[]")
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsLoopback() {
		host = string(Localhost)
	}
	advice := strconv.Quote(host)
	if attributes := egressAttributes(strings.ToLower(scheme), port, urlPath); len(attributes) > 0 {
		advice += ", and in an egress rule " + joinWithAnd(attributes)
	}
	return fmt.Errorf("%q is not a bare host; write %s", text, advice)
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func withoutQuery(text string) string {
	if i := strings.IndexAny(text, "?#"); i >= 0 {
		return text[:i]
	}
	return text
}

// egressAttributes returns the attributes of an egress rule that say what the other parts of a URL do.
func egressAttributes(scheme, port, urlPath string) (attributes []string) {
	protocol, usualPort := protocolOf(scheme)
	if protocol != HTTP {
		attributes = append(attributes, fmt.Sprintf("protocol = %q", protocol))
	}
	if ports, err := ParsePortRange(cmp.Or(port, usualPort)); err == nil && ports.First == ports.Last {
		attributes = append(attributes, fmt.Sprintf("ports = [%s]", ports))
	} else if err == nil {
		attributes = append(attributes, fmt.Sprintf("ports = [%q]", ports))
	} else if port != "" || protocol == TCP {
		attributes = append(attributes, "the numbers of its ports")
	}
	// A URL in place of a host is the base of the requests.
	pattern := "/" + wholeStars(urlPath)
	if !strings.Contains(urlPath, "*") {
		pattern = strings.TrimSuffix(pattern, "/") + "/**"
	}
	if urlPath != "" && protocol == HTTP && canMatch(pattern) {
		attributes = append(attributes, fmt.Sprintf("paths = [%q]", pattern))
	}
	return attributes
}

// protocolOf returns the protocol for a URL's scheme, and the scheme's port unless that is the protocol's default.
func protocolOf(scheme string) (Protocol, string) {
	switch scheme {
	case "", "https", "wss":
		return HTTP, ""
	case "http", "ws":
		return HTTP, "80"
	case "postgres", "postgresql":
		return Postgres, ""
	case "redis", "rediss":
		return Redis, ""
	case "nats":
		return NATS, ""
	case "ssh":
		return TCP, "22"
	case "mysql":
		return TCP, "3306"
	}
	return TCP, ""
}

// urlPathAdvice returns "; write" and the pattern that a malformed entry of paths most likely means, or "".
func urlPathAdvice(text string) string {
	meant := withoutQuery(strings.TrimSpace(text))
	if query := strings.TrimSpace(text)[len(meant):]; meant == "" || strings.HasPrefix(query, "?") && !strings.Contains(query, "=") && len(query) > 1 && query != "?*" {
		// The ? may be meant as a glob.
		return "; leave it out, or write a * for any text"
	}
	if !strings.HasPrefix(meant, "/") {
		_, rest, hasScheme := strings.Cut(meant, "://")
		if first, _, more := strings.Cut(meant, "/"); !hasScheme && more && looksLikeHost(first) {
			rest, hasScheme = meant, true
		}
		if hasScheme {
			_, meant, _ = strings.Cut(rest, "/")
		} else if meant == "*" {
			meant = "**"
		}
		meant = "/" + strings.TrimPrefix(meant, "./")
	}
	if meant = wholeStars(meant); !canMatch(meant) {
		return ""
	}
	return fmt.Sprintf("; write %q", meant)
}

func looksLikeHost(segment string) bool {
	name, _, _ := strings.Cut(segment, ":")
	_, err := canonicalName(name)
	return err == nil && strings.Contains(name, ".") && !isDigit(name[len(name)-1])
}
