package replicas

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// maxReplicas bounds the requests that one listing makes.
const maxReplicas = 256

// parseAddresses returns the URL of each replica, in the order of their ordinals.
func parseAddresses(patterns []string, allowPlainHTTP bool) (all []*url.URL, err error) {
	for _, pattern := range patterns {
		texts, err := expand(pattern)
		if err != nil {
			return nil, err
		}
		for _, text := range texts {
			address, err := url.Parse(strings.TrimSuffix(text, "/"))
			switch {
			case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || !isPort(address.Port()) ||
				*address != url.URL{Scheme: address.Scheme, Host: address.Host}:
				return nil, fmt.Errorf("%q is not a URL of the form http://HOST:PORT or https://HOST:PORT", text)
			case address.Scheme == "http" && !allowPlainHTTP && !isLoopback(address.Hostname()):
				return nil, fmt.Errorf("tokens would cross the network to %s unencrypted; use https, or give --behind-proxy if that network is trusted", address)
			case slices.ContainsFunc(all, func(other *url.URL) bool { return *other == *address }):
				return nil, fmt.Errorf("%s is listed twice; give each replica its own URL", address)
			case len(all) == maxReplicas:
				return nil, fmt.Errorf("there may be at most %d replicas", maxReplicas)
			}
			all = append(all, address)
		}
	}
	return all, nil
}

// expand replaces a range {FIRST..LAST} with each of its numbers, as a shell does.
func expand(pattern string) (texts []string, err error) {
	before, rest, hasRange := strings.Cut(pattern, "{")
	if !hasRange {
		return []string{pattern}, nil
	}
	bounds, after, closed := strings.Cut(rest, "}")
	from, to, _ := strings.Cut(bounds, "..")
	first, badFirst := strconv.ParseUint(from, 10, 16)
	last, badLast := strconv.ParseUint(to, 10, 16)
	if !closed || badFirst != nil || badLast != nil || first > last {
		return nil, fmt.Errorf("the range in %q is not of the form {0..7}", pattern)
	}
	for number := first; number <= last; number++ {
		texts = append(texts, fmt.Sprintf("%s%0*d%s", before, len(from), number, after))
	}
	return texts, nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
