package policy

import (
	"fmt"
	"slices"
	"sync"
)

// requestIndex finds the entries of a route that may match a request, without trying each one.
// A position is an index in the route's entries.
type requestIndex struct {
	byMethod map[Method][]*methodGroup
	// anyMethod has at most one group: the entries that name no methods.
	anyMethod []*methodGroup
}

// methodGroup is the entries that have the same methods.
type methodGroup struct {
	positions []int
	paths     func() *pathIndex
}

type pathIndex struct {
	matcher urlMatcher
	// ends has the entries with a pattern that ends at a node of the matcher.
	ends               map[*node]*candidates
	anyPath, approving candidates
}

// candidates are entries that match the same requests.
type candidates struct {
	all []int
	// deciding has the first entry of each kind: plain, with approval, and for approval only. A later
	// one cannot change the decision.
	deciding []int
}

func (c *candidates) add(entries []egressHost, position int) {
	c.all = append(c.all, position)
	sameKind := func(i int) bool {
		return entries[i].rule.Approve == entries[position].rule.Approve && entries[i].approvalOnly == entries[position].approvalOnly
	}
	if !slices.ContainsFunc(c.deciding, sameKind) {
		c.deciding = append(c.deciding, position)
	}
}

// indexed returns the route with an index, which is built on first use, if it has many rules.
func (r Route) indexed() Route {
	if p, entries := r.decider.policy, r.entries; len(entries) > fewRules {
		r.requests = sync.OnceValue(func() *requestIndex { return indexRequests(p, entries) })
	}
	return r
}

func indexRequests(p *Policy, entries []egressHost) *requestIndex {
	index, groups := &requestIndex{byMethod: map[Method][]*methodGroup{}}, map[string]*methodGroup{}
	for i, entry := range entries {
		methods := p.Methods(entry.rule)
		key := fmt.Sprintf("%q", methods)
		if groups[key] == nil {
			group := &methodGroup{}
			group.paths = sync.OnceValue(func() *pathIndex { return indexPaths(entries, group.positions) })
			if groups[key] = group; methods == nil {
				index.anyMethod = []*methodGroup{group}
			}
			for _, method := range methods {
				index.byMethod[method] = append(index.byMethod[method], group)
			}
		}
		groups[key].positions = append(groups[key].positions, i)
	}
	return index
}

func indexPaths(entries []egressHost, positions []int) *pathIndex {
	index := &pathIndex{matcher: urlMatcher{root: &node{}}, ends: map[*node]*candidates{}}
	for _, i := range positions {
		rule := entries[i].rule
		if rule.Approve {
			index.approving.add(entries, i)
		}
		if rule.Paths == nil {
			index.anyPath.add(entries, i)
		}
		for _, pattern := range rule.Paths {
			for _, end := range index.matcher.add(pattern) {
				if index.ends[end] == nil {
					index.ends[end] = &candidates{}
				}
				index.ends[end].add(entries, i)
			}
		}
	}
	return index
}

func (x *requestIndex) groups(method Method) []*methodGroup {
	return slices.Concat(x.byMethod[method], x.anyMethod)
}

// granting returns the positions of the entries that grant a method, in order.
func (r Route) granting(method Method) (positions []int) {
	if r.requests == nil {
		return positionsWhere(r.entries, func(e egressHost) bool { return r.grantsMethod(e, method) })
	}
	for _, group := range r.requests().groups(method) {
		positions = append(positions, group.positions...)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}

// lookups returns how many groups of entries are searched for a request with a method. A route without
// an index is one group. It is zero if no entry grants the method.
func (r Route) lookups(method Method) int {
	if r.requests == nil {
		return min(1, len(r.granting(method)))
	}
	return len(r.requests().byMethod[method]) + len(r.requests().anyMethod)
}

// candidates returns, in order, the positions of entries that grant a method. They include those that
// decide a path with the given interpretations, and if complete is set, all that match it.
func (r Route) candidates(method Method, interpretations [][]string, complete bool) (positions []int) {
	if r.requests == nil {
		return r.granting(method)
	}
	take := func(c *candidates) {
		if complete {
			positions = append(positions, c.all...)
		} else {
			positions = append(positions, c.deciding...)
		}
	}
	for _, group := range r.requests().groups(method) {
		paths := group.paths()
		if take(&paths.anyPath); interpretations == nil {
			take(&paths.approving)
		}
		for _, interpretation := range interpretations {
			for _, state := range paths.matcher.states(interpretation) {
				if state.ends {
					take(paths.ends[state])
				}
			}
		}
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}
