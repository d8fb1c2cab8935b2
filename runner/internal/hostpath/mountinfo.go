package hostpath

import (
	"os"
	"strconv"
	"strings"
)

// MountPoints lists the mount points of this mount namespace, or none if it cannot.
func MountPoints() (points []string) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, " ", 6); len(fields) == 6 {
			points = append(points, Unescape(fields[4]))
		}
	}
	return points
}

// Unescape undoes the octal escapes in a field of mountinfo.
func Unescape(field string) string {
	if text, err := strconv.Unquote(`"` + field + `"`); err == nil {
		return text
	}
	return field
}
