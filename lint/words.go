package lint

import (
	"fmt"
	"strings"
)

// some lists about limit items in prose, and counts the rest.
func some(items []string, limit int) string { return listed(items, limit, "and") }

func listed(items []string, limit int, conjunction string) string {
	if len(items) == limit+1 {
		limit++
	}
	var shown []string
	for _, item := range items[:min(limit, len(items))] {
		shown = append(shown, clip(item))
	}
	if rest := len(items) - len(shown); rest > 0 {
		shown = append(shown, fmt.Sprintf("%d more", rest))
	}
	if len(shown) < 2 {
		return strings.Join(shown, "")
	}
	last := len(shown) - 1
	return strings.Join(shown[:last], ", ") + " " + conjunction + " " + shown[last]
}

// clip shortens a name that would fill the screen, and keeps both of its ends.
func clip(name string) string {
	const half = 36
	if len(name) <= 2*half {
		return name
	}
	runes := []rune(name)
	if len(runes) <= 2*half {
		return name
	}
	return string(runes[:half]) + "…" + string(runes[len(runes)-half:])
}

// describe returns the distinct descriptions of items, in order, less the empty one.
func describe[T any](items []T, text func(T) string) []string {
	var texts []string
	seen := map[string]bool{"": true}
	for _, item := range items {
		if t := text(item); !seen[t] {
			seen[t] = true
			texts = append(texts, t)
		}
	}
	return texts
}
