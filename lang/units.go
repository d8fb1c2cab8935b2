package lang

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

var (
	errNegative = errors.New(`it cannot be negative; write "unlimited" for no limit`)
	errTooLarge = errors.New(`the value is too large; write "unlimited" for no limit`)
)

// asLimit returns the parser for a quota with the given unit.
func asLimit(unit policy.Unit) func(hcleval.Entry) (policy.Limit, error) {
	return func(e hcleval.Entry) (limit policy.Limit, err error) {
		limit = policy.Limit{Text: strings.TrimSpace(e.Text), Origin: e.Origin}
		if limit.Unlimited = strings.EqualFold(limit.Text, "unlimited"); limit.Unlimited {
			return limit, nil
		}
		switch unit {
		case policy.Bytes:
			limit.Value, err = parseSize(limit.Text, "")
		case policy.BytesPerSecond:
			limit.Value, err = parseSize(limit.Text, "/s")
		case policy.Nanoseconds:
			var d time.Duration
			d, err = parseDuration(limit.Text)
			limit.Value = int64(d)
		case policy.Millicores:
			if limit.Value, err = scaled(limit.Text, 1000); err != nil {
				err = fmt.Errorf("%w; write cores, such as 2 or 0.5", err)
			}
		default:
			limit.Value, err = parseCount(limit.Text)
		}
		return limit, err
	}
}

// asBound is like asLimit, for a value that cannot be "unlimited".
func asBound(unit policy.Unit, example string) func(hcleval.Entry) (int64, error) {
	return func(e hcleval.Entry) (int64, error) {
		limit, err := asLimit(unit)(e)
		if limit.Unlimited || errors.Is(err, errNegative) || errors.Is(err, errTooLarge) {
			err = fmt.Errorf("%q is out of range; write a limit such as %q", limit.Text, example)
		}
		return limit.Value, err
	}
}

func parseCount(text string) (int64, error) {
	if strings.Contains(text, ".") {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return scaled(strings.TrimSpace(text), 1)
}

// scaled multiplies a decimal number by a unit, and rounds down.
func scaled(digits string, unit int64) (int64, error) {
	if strings.HasPrefix(digits, "-") {
		return 0, errNegative
	}
	if len(digits) > hcleval.MaxDigits || strings.Trim(digits, ".0123456789") != "" {
		return 0, fmt.Errorf("%q is not a number", digits)
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	n, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok {
		return 0, fmt.Errorf("%q is not a number", digits)
	}
	n.Mul(n, big.NewInt(unit))
	n.Quo(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(len(fraction))), nil))
	if n.BitLen() > 62 {
		return 0, errTooLarge
	}
	return n.Int64(), nil
}

func splitUnit(text string) (digits, unit string) {
	text = strings.TrimSpace(text)
	unit = strings.TrimLeft(text, "-.0123456789")
	return text[:len(text)-len(unit)], strings.ToLower(strings.Join(strings.Fields(unit), ""))
}

// parseSize parses a size such as "512MiB", or a rate if per is "/s".
func parseSize(text, per string) (int64, error) {
	digits, unit := splitUnit(text)
	unit, hasPer := strings.CutSuffix(unit, per)
	factor := sizeFactor(unit)
	switch {
	case digits != "" && unit == "":
		return 0, fmt.Errorf("%s needs a unit, as in %q", digits, withUnit(digits)+per)
	case digits != "" && len(unit) <= 2 && strings.Contains("k m g t ki mi gi ti ", unit+" ") && unit != "i":
		return 0, fmt.Errorf("%q has no known unit; write \"%s%siB%s\" or \"%[2]s%[3]sB%[4]s\"", text, usable(digits, sizeFactor(unit[:1]+"ib"), "512"), strings.ToUpper(unit[:1]), per)
	case digits == "" || factor == 0:
		return 0, fmt.Errorf("%q is not a size such as \"512MiB%s\"; the units are B, KB, KiB, MB, MiB, GB, GiB, TB and TiB", text, per)
	case !hasPer:
		return 0, fmt.Errorf("%q is not a rate; write %q", text, usable(digits, factor, "10")+strings.TrimPrefix(strings.TrimSpace(text), digits)+per)
	}
	return scaled(digits, factor)
}

// usable returns digits if they are a positive number of a unit, and otherwise an example, so
// that advice does not repeat a second mistake.
func usable(digits string, unit int64, example string) string {
	if n, err := scaled(digits, unit); err != nil || n == 0 {
		return example
	}
	return digits
}

// withUnit suggests a size for a bare number. A very large one is probably in bytes.
func withUnit(digits string) string {
	if n, _ := scaled(digits, 1); n >= 1<<20 {
		return digits + "B"
	}
	return usable(digits, 1<<20, "512") + "MiB"
}

// sizeFactor returns the bytes in a lower-case unit, or 0 for an unknown one.
func sizeFactor(unit string) int64 {
	switch unit {
	case "b":
		return 1
	case "kb":
		return 1e3
	case "mb":
		return 1e6
	case "gb":
		return 1e9
	case "tb":
		return 1e12
	case "kib":
		return 1 << 10
	case "mib":
		return 1 << 20
	case "gib":
		return 1 << 30
	case "tib":
		return 1 << 40
	}
	return 0
}

// durationFactor returns the length of a unit that [time.ParseDuration] lacks, or else 0.
func durationFactor(unit string) time.Duration {
	switch unit {
	case "sec", "secs", "second", "seconds":
		return time.Second
	case "min", "mins", "minute", "minutes":
		return time.Minute
	case "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

// parseDuration parses "90s" or "1h30m". It ignores letter case and spaces.
func parseDuration(text string) (time.Duration, error) {
	digits, unit := splitUnit(text)
	if digits != "" && unit == "" {
		return 0, fmt.Errorf("%s needs a unit, as in \"%ss\"", digits, usable(digits, int64(time.Second), "30"))
	}
	if factor := durationFactor(unit); digits != "" && factor != 0 {
		if n, err := scaled(digits, int64(factor)); err == nil {
			return time.Duration(n), nil
		}
	}
	d, err := time.ParseDuration(digits + unit)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as \"30s\", \"5m\" or \"1h30m\"", text)
	}
	return d, nil
}
