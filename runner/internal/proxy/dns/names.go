// Package dns is the sandbox's stub resolver. It gives every name an address of
// its own invention and forwards nothing, so a lookup carries no data out. The proxy
// turns the address back into the name when a connection arrives.
package dns

import (
	"net/netip"
	"sync"

	"github.com/sbxc/sbxc/policy"
)

// generationSize is how many other names it takes before an unused one may be
// forgotten. The table holds twice as many at most.
const generationSize = 8192

// Table remembers which address each name has.
type Table struct {
	within netip.Prefix

	mu sync.Mutex
	// last is the address given out most recently. Addresses go round the whole
	// range, so a forgotten one is not soon another name's.
	last          netip.Addr
	recent, older generation
}

type generation struct {
	addresses map[policy.Host]netip.Addr
	hosts     map[netip.Addr]policy.Host
}

// NewTable returns out the addresses of an IPv4 range.
func NewTable(within netip.Prefix) *Table { return &Table{within: within, last: within.Addr()} }

// Address returns the address of a name.
func (t *Table) Address(host policy.Host) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if addr, ok := t.recent.addresses[host]; ok {
		return addr
	}
	addr, ok := t.older.addresses[host]
	for !ok {
		if t.last = t.last.Next(); !t.within.Contains(t.last) {
			t.last = t.within.Addr().Next()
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
