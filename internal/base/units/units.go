// Package units writes exact sizes and durations as the policy language reads them.
package units

import (
	"fmt"
	"time"
)

type unit struct {
	name   string
	factor int64
}

var (
	sizes = []unit{
		{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}, {"KiB", 1 << 10}, {"KB", 1e3}, {"B", 1},
	}
	durations = []unit{
		{"d", int64(24 * time.Hour)}, {"h", int64(time.Hour)}, {"m", int64(time.Minute)}, {"s", int64(time.Second)}, {"ms", int64(time.Millisecond)}, {"ns", 1},
	}
)

// Size formats a number of bytes: "2GiB".
func Size(bytes int64) string { return format(bytes, sizes) }

// Duration formats a duration: "7d".
func Duration(d time.Duration) string { return format(int64(d), durations) }

// format uses the largest unit that divides n. The last one divides every number.
func format(n int64, units []unit) string {
	for n%units[0].factor != 0 {
		units = units[1:]
	}
	return fmt.Sprint(n/units[0].factor, units[0].name)
}
