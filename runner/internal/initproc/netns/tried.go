package netns

import (
	"os"
	"slices"
	"strings"
)

// EgressAttempted reports whether a process in a namespace without egress tried to connect out or to
// resolve a name. It reads the kernel's counters: such a connection has no route, and such a
// query finds no listener on the resolver's port.
func EgressAttempted() bool {
	// A table that cannot be read, as when IPv6 is disabled, counts as all zeros.
	v4, _ := os.ReadFile("/proc/self/net/snmp")
	v6, _ := os.ReadFile("/proc/self/net/snmp6")
	return counterIsNonzero(string(v4), "Ip:", "OutNoRoutes") || counterIsNonzero(string(v4), "Udp:", "NoPorts") ||
		isNonzero(strings.Fields(string(v6)), "Ip6OutNoRoutes", 1)
}

// counterIsNonzero looks up a counter in a table in which a row of names precedes each row of
// values.
func counterIsNonzero(table, row, name string) bool {
	var fields []string
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, row) {
			fields = append(fields, strings.Fields(line)...)
		}
	}
	return isNonzero(fields, name, len(fields)/2)
}

// isNonzero reports whether the field at a distance after name is not zero.
func isNonzero(fields []string, name string, distance int) bool {
	i := slices.Index(fields, name)
	return i >= 0 && i+distance < len(fields) && fields[i+distance] != "0"
}
