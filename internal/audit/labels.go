package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Labels are in every record of a run, so they are kept small.
const maxLabels, maxLabelKey, maxLabelValue = 32, 64, 256

// Labels are the caller's own keys and values, such as the id of a CI job.
type Labels map[string]string

// Add parses KEY=VALUE, and adds the label.
func (l *Labels) Add(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	_, repeated := (*l)[key]
	switch {
	case !ok || key == "":
		return errors.New("write KEY=VALUE, as in job=1234")
	case len(key) > maxLabelKey || strings.TrimLeft(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/") != "":
		return fmt.Errorf("a label's key has at most %d letters, digits, dots, slashes, hyphens and underscores", maxLabelKey)
	case len(value) > maxLabelValue || !utf8.ValidString(value):
		return fmt.Errorf("a label's value is at most %d bytes of UTF-8", maxLabelValue)
	case repeated:
		return fmt.Errorf("the label %s is given twice; keep one", key)
	case len(*l) == maxLabels:
		return fmt.Errorf("give at most %d labels", maxLabels)
	case *l == nil:
		*l = Labels{}
	}
	(*l)[key] = value
	return nil
}

func (l Labels) keys() []string { return slices.Sorted(maps.Keys(l)) }

func (l Labels) includes(wanted Labels) bool {
	for key, want := range wanted {
		if value, ok := l[key]; !ok || value != want {
			return false
		}
	}
	return true
}
