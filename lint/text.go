package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// listFormatter writes lists in full, and records a short form of each for [Result.Folder].
type listFormatter struct {
	// folds maps each list to its short form.
	folds map[string]string
}

// joinAnd formats all items as "a, b and c". Its short form counts those beyond the limit: "a, b and 3 more".
func (l *listFormatter) joinAnd(items []string, limit int) string {
	return l.joinList(items, limit, "and")
}

func (l *listFormatter) joinList(items []string, limit int, conjunction string) string {
	whole := join(items, conjunction)
	// The last item takes no more space than "1 more".
	if len(items) == limit+1 {
		limit++
	}
	var shown []string
	for _, item := range items[:min(limit, len(items))] {
		shown = append(shown, l.short(item))
	}
	if rest := len(items) - len(shown); rest > 0 {
		shown = append(shown, fmt.Sprintf("%d more", rest))
	}
	// A list that needs no folding is recorded too, so that no other list matches a part of it.
	if short := join(shown, conjunction); (short != whole || len(items) > 1) && len(short) > len(l.folds[whole]) {
		l.record(whole, short)
	}
	return whole
}

// phrase returns text that contains lists, for use as an item of another list.
func (l *listFormatter) phrase(before string, items []string, limit int) string {
	list := l.joinAnd(items, limit)
	l.record(before+list, shorten(before)+l.short(list))
	return before + list
}

func (l *listFormatter) short(item string) string {
	if short, known := l.folds[item]; known {
		return short
	}
	return shorten(item)
}

func (l *listFormatter) record(whole, short string) {
	if l.folds == nil {
		l.folds = map[string]string{}
	}
	l.folds[whole] = short
}

// joinDestinations formats hosts for a message that each of many findings repeats. It refers to a very
// long list instead, which keeps the size of a report linear in that of the policy.
func (l *listFormatter) joinDestinations(names []string) string {
	const maxRepeated = 50
	if len(names) > maxRepeated {
		return fmt.Sprintf("%d destinations, which the blast radius lists", len(names))
	}
	return l.joinAnd(names, 2)
}

func join(items []string, conjunction string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	last := len(items) - 1
	return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
}

// Folder returns a function that shortens one of the result's statements, notes or messages for
// display. It replaces a long list with its first items and a count, as in "a, b and 3 more".
func (r *Result) Folder() func(text string) string {
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, whole := range slices.SortedFunc(maps.Keys(r.folds), longestFirst) {
		pairs = append(pairs, whole, r.folds[whole])
	}
	return strings.NewReplacer(pairs...).Replace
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
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		if t := text(item); t != "" && !seen[t] {
			seen[t] = true
			texts = append(texts, t)
		}
	}
	return texts
}
