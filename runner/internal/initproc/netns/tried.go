package netns

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AddressTried reports whether a process in a namespace without egress tried to reach an address outside.
// Such an address has no route, which the kernel counts. proc is a descriptor of /proc.
func AddressTried(proc int) bool { return AddressTries(proc) > 0 }

// AddressTries counts the tries that [AddressTried] reports.
func AddressTries(proc int) uint64 {
	_, rest, _ := strings.Cut(readTable(proc, "self/net/snmp6"), "Ip6OutNoRoutes")
	line, _, _ := strings.Cut(rest, "\n")
	version6, _ := strconv.ParseUint(strings.TrimSpace(line), 10, 64)
	return counter(readTable(proc, "self/net/snmp"), "Ip:", "OutNoRoutes") + version6
}

// AddressTriedInNetstack is [AddressTried] for gVisor's network stack, which leaves OutNoRoutes at zero.
// It counts a TCP connection without a route as a failed attempt. Some versions count a connection to a
// closed port of the loopback too, and that one causes a reset.
func AddressTriedInNetstack(proc int) bool { return AddressTriesInNetstack(proc) > 0 }

// AddressTriesInNetstack estimates the number of those tries. Other resets lower it.
func AddressTriesInNetstack(proc int) int64 {
	table := readTable(proc, "net/snmp")
	return int64(counter(table, "Tcp:", "AttemptFails")) - int64(counter(table, "Tcp:", "OutRsts"))
}

// readTable returns the start of a table, or "" if it cannot be read, as when IPv6 is disabled. A session reads two after
// every command, so this takes a single read.
func readTable(proc int, name string) string {
	fd, err := unix.Openat(proc, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text [4096]byte
	n, _ := unix.Read(fd, text[:])
	return string(text[:max(n, 0)])
}

// counter looks up a counter in a table in which a row of names precedes each row of values.
func counter(table, row, name string) uint64 {
	var fields []string
	for line := range strings.Lines(table) {
		if strings.HasPrefix(line, row) {
			fields = append(fields, strings.Fields(line)...)
		}
	}
	return numberAfter(fields, name, len(fields)/2)
}

// numberAfter returns the field at a distance after name, or zero.
func numberAfter(fields []string, name string, distance int) (number uint64) {
	if i := slices.Index(fields, name); i >= 0 && i+distance < len(fields) {
		number, _ = strconv.ParseUint(fields[i+distance], 10, 64)
	}
	return number
}
