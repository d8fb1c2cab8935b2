package netns

import (
	"os"
	"slices"
	"strings"
)

// Tried reports whether anything in a namespace without egress tried to leave it or
// to look a name up. The first finds no route, and the second no resolver on its port.
func Tried() bool {
	// A table that cannot be read, as with IPv6 off, has counted nothing.
	v4, _ := os.ReadFile("/proc/self/net/snmp")
	v6, _ := os.ReadFile("/proc/self/net/snmp6")
	return counted(string(v4), "Ip:", "OutNoRoutes") || counted(string(v4), "Udp:", "NoPorts") ||
		follows(strings.Fields(string(v6)), "Ip6OutNoRoutes", 1)
}

// counted reads a table in which a row of names precedes each row of values.
func counted(table, row, name string) bool {
	var fields []string
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, row) {
			fields = append(fields, strings.Fields(line)...)
		}
	}
	return follows(fields, name, len(fields)/2)
}

// follows reports whether the value that stands some fields after a name is not zero.
func follows(fields []string, name string, distance int) bool {
	i := slices.Index(fields, name)
	return i >= 0 && i+distance < len(fields) && fields[i+distance] != "0"
}
