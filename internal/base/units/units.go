// Package units writes and reads exact sizes and durations in the units of the policy language.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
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

// ParseSize reads a whole number with one of the units that [Size] writes.
func ParseSize(text string) (int64, error) { return parse(text, sizes, "500MB or 2GiB") }

// ParseDuration reads a whole number with one of the units that [Duration] writes.
func ParseDuration(text string) (time.Duration, error) {
	n, err := parse(text, durations, "12h or 30d")
	return time.Duration(n), err
}

func parse(text string, units []unit, examples string) (int64, error) {
	for _, u := range units {
		digits, found := strings.CutSuffix(text, u.name)
		if n, err := strconv.ParseInt(digits, 10, 64); found && err == nil && n >= 0 && n <= math.MaxInt64/u.factor {
			return n * u.factor, nil
		}
	}
	return 0, fmt.Errorf("write a whole number and a unit, as in %s", examples)
}

// RoughSize formats a number of bytes for a table, to one decimal place: "1.5GB".
func RoughSize(bytes int64) string {
	for _, u := range sizes {
		if bytes >= u.factor && u.factor%1000 == 0 {
			return fmt.Sprintf("%.1f%s", float64(bytes)/float64(u.factor), u.name)
		}
	}
	return fmt.Sprint(bytes, "B")
}

// RoughDuration formats a duration for a table, rounded down to its largest unit: "3h".
func RoughDuration(d time.Duration) string {
	for _, u := range durations {
		if d >= time.Second && int64(d) >= u.factor {
			return fmt.Sprint(int64(d)/u.factor, u.name)
		}
	}
	return "0s"
}
