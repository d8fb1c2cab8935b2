package policy

import (
	"slices"
	"sync"
)

// fewRules is the number of rules up to which trying each one is cheaper than an index. Only tests change it.
var fewRules = 8

// portIndex finds the entries that grant a port. It is an interval tree: the ranges are sorted by
// their first port, and the middle of each part of the slice is the root of that part.
type portIndex []portEntry

type portEntry struct {
	PortRange
	// highest is the highest port in the part of which this is the root.
	highest uint16
	// position is the index in the list of entries.
	position int
}

func indexPorts(entries []egressHost) portIndex {
	var index portIndex
	for i, entry := range entries {
		for _, ports := range entry.rule.Ports {
			index = append(index, portEntry{PortRange: ports, position: i})
		}
	}
	slices.SortFunc(index, func(a, b portEntry) int { return int(a.First) - int(b.First) })
	index.fillHighest()
	return index
}

func (x portIndex) fillHighest() uint16 {
	if len(x) == 0 {
		return 0
	}
	middle := len(x) / 2
	x[middle].highest = max(x[middle].Last, x[:middle].fillHighest(), x[middle+1:].fillHighest())
	return x[middle].highest
}

// appendAt appends the positions of the entries that grant a port, in no order.
func (x portIndex) appendAt(positions []int, port uint16) []int {
	middle := len(x) / 2
	if len(x) == 0 || x[middle].highest < port || x[0].First > port {
		return positions
	}
	if x[middle].Contains(port) {
		positions = append(positions, x[middle].position)
	}
	return x[middle+1:].appendAt(x[:middle].appendAt(positions, port), port)
}

// maxIndexedPorts limits the port ranges of a rule that are indexed for each of its hosts, since
// that takes the product of the two in memory.
const maxIndexedPorts = 64

// routeCache keeps what is costly to work out again for a host that has many rules.
type routeCache struct {
	mutex  sync.Mutex
	ports  map[HostPattern]portIndex
	routes map[endpoint]Route
	// size counts the entries of the routes. A workload chooses the hosts under a wildcard, so the
	// routes are dropped when size passes limit.
	size, limit int
}

type endpoint struct {
	host Host
	port uint16
}

func (c *routeCache) route(host Host, port uint16) (Route, bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	route, known := c.routes[endpoint{host, port}]
	return route, known
}

func (c *routeCache) keep(route Route) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.size += len(route.entries); c.routes == nil || c.size > c.limit {
		c.routes, c.size = map[endpoint]Route{}, len(route.entries)
	}
	c.routes[endpoint{route.Host, route.Port}] = route
}

// portsOf returns the index of a pattern's entries, or nil if they are better tried one by one.
func (c *routeCache) portsOf(pattern HostPattern, entries []egressHost) portIndex {
	if len(entries) <= fewRules {
		return nil
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	index, known := c.ports[pattern]
	if known {
		return index
	}
	if !slices.ContainsFunc(entries, func(e egressHost) bool { return min(len(e.rule.Ports), len(e.rule.Hosts)) > maxIndexedPorts }) {
		index = indexPorts(entries)
	}
	if c.ports == nil {
		c.ports = map[HostPattern]portIndex{}
	}
	c.ports[pattern] = index
	return index
}

// grantingPort is like [hostIndex.granting], for one port.
func (x *hostIndex) grantingPort(host Host, port uint16) []egressHost {
	return x.grantingAmong(host, func(pattern HostPattern, entries []egressHost) (positions []int) {
		if index := x.cache.portsOf(pattern, entries); index != nil {
			return index.appendAt(nil, port)
		}
		return positionsWhere(entries, func(e egressHost) bool { return e.rule.HasPort(port) })
	})
}

// grantingSecret is like [hostIndex.granting], for the rules that a secret is sent to.
func (x *hostIndex) grantingSecret(host Host, name string) []egressHost {
	orders := x.secretRules[name]
	return x.grantingAmong(host, func(_ HostPattern, entries []egressHost) (positions []int) {
		// Both lists are in the policy's order. The shorter one is looked up in the longer.
		if len(entries) <= len(orders) {
			return positionsWhere(entries, func(e egressHost) bool {
				_, found := slices.BinarySearch(orders, e.order)
				return found
			})
		}
		for _, order := range orders {
			if i, found := slices.BinarySearchFunc(entries, order, func(e egressHost, order int) int { return e.order - order }); found {
				positions = append(positions, i)
			}
		}
		return positions
	})
}

func positionsWhere(entries []egressHost, test func(egressHost) bool) (positions []int) {
	for i, entry := range entries {
		if test(entry) {
			positions = append(positions, i)
		}
	}
	return positions
}
