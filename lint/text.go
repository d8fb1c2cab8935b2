package lint

import (
	"fmt"
	"strings"
)

// joinAnd formats items as "a, b and c". Beyond the limit it only counts them: "a, b and 3 more".
func joinAnd(items []string, limit int) string { return joinList(items, limit, "and") }

func joinList(items []string, limit int, conjunction string) string {
	// The last item takes no more space than "1 more".
	if len(items) == limit+1 {
		limit++
	}
	var shown []string
	for _, item := range items[:min(limit, len(items))] {
		shown = append(shown, shorten(item))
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

// shorten cuts the middle out of a very long name.
func shorten(name string) string {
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

// distinct returns the distinct, non-empty texts of the items, in order.
func distinct[T any](items []T, text func(T) string) []string {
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
