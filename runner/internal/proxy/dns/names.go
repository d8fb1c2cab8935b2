// Package dns is the sandbox's stub resolver. It assigns every name a synthetic address and
// forwards no query, so a lookup cannot exfiltrate data. The egress proxy maps the address
// back to the name when a connection arrives.
package dns

import (
	"net/netip"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// generationSize is how many other names must be used before an unused name may be evicted.
// The table holds at most twice as many.
const generationSize = 8192

// Table remembers which address each name has.
type Table struct {
	prefix netip.Prefix

	mu sync.Mutex
	// last is the address assigned most recently. Assignment cycles through the whole range,
	// so an evicted address is not soon reused for another name.
	last          netip.Addr
	recent, older generation
}

type generation struct {
	addresses map[policy.Host]netip.Addr
	hosts     map[netip.Addr]policy.Host
}

// NewTable returns a table that assigns addresses from an IPv4 range.
func NewTable(prefix netip.Prefix) *Table { return &Table{prefix: prefix, last: prefix.Addr()} }

// Address returns the address of a name.
func (t *Table) Address(host policy.Host) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if addr, ok := t.recent.addresses[host]; ok {
		return addr
	}
	addr, ok := t.older.addresses[host]
	for !ok {
		if t.last = t.last.Next(); !t.prefix.Contains(t.last) {
			t.last = t.prefix.Addr().Next()
		}
		addr, ok = t.last, t.recent.hosts[t.last] == "" && t.older.hosts[t.last] == ""
	}
	t.remember(host, addr)
	return addr
}

// Host returns the name that has an address.
func (t *Table) Host(addr netip.Addr) (policy.Host, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if host, ok := t.recent.hosts[addr]; ok {
		return host, true
	}
	host, ok := t.older.hosts[addr]
	if ok {
		t.remember(host, addr)
	}
	return host, ok
}

func (t *Table) remember(host policy.Host, addr netip.Addr) {
	if t.recent.hosts == nil || len(t.recent.hosts) == generationSize {
		t.older, t.recent = t.recent, generation{map[policy.Host]netip.Addr{}, map[netip.Addr]policy.Host{}}
	}
	t.recent.addresses[host], t.recent.hosts[addr] = addr, host
}
