package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/check/gate"
)

// gainLine is one line of a finding's gains: what one or more policies newly allow.
type gainLine struct {
	// policies is empty if all of the finding's gains are those of its own policy.
	policies []string
	text     string
	// Parts lists the gains of a preset, if the line stands for them.
	Parts []string
}

// gainLines groups a finding's gains for people. A preset's gains are one line, and policies that
// have the same line share it.
func gainLines(f finding) []gainLine {
	type owner struct {
		gate.PolicyRef
		preset, environments string
	}
	ownerOf := func(gain gate.Gain) owner {
		return owner{gain.PolicyRef, gain.Preset, inEnvironments(gain.Environments)}
	}
	fromPreset, files, ambiguous := map[owner][]string{}, map[string]string{}, map[string]bool{}
	for _, gain := range f.Gains {
		if gain.Preset != "" {
			fromPreset[ownerOf(gain)] = append(fromPreset[ownerOf(gain)], gain.Text)
		}
		if file, known := files[gain.Name]; known && file != gain.File {
			ambiguous[gain.Name] = true
		}
		files[gain.Name] = gain.File
	}
	own := f.subject != nil && !slices.ContainsFunc(f.Gains, func(gain gate.Gain) bool { return gain.Name != f.Policy || ambiguous[gain.Name] })

	var lines []gainLine
	index, done := map[string]int{}, map[owner]bool{}
	for _, gain := range f.Gains {
		o, line := ownerOf(gain), gainLine{text: gain.Text}
		switch parts := fromPreset[o]; {
		case done[o]:
			continue
		case len(parts) == 1:
			line.text += " (from " + gain.Preset + ")"
		case len(parts) > 1:
			line.text, line.Parts, done[o] = fmt.Sprintf("%d gains from the preset %s", len(parts), gain.Preset), parts, true
		}
		line.text += o.environments
		key := line.text + "\x00" + strings.Join(line.Parts, "\x00")
		if _, known := index[key]; !known {
			index[key], lines = len(lines), append(lines, line)
		}
		if name := gain.Name; !own {
			if ambiguous[name] {
				name += " (" + gain.File + ")"
			}
			lines[index[key]].policies = append(lines[index[key]].policies, name)
		}
	}
	return lines
}

// whole returns the line with all its policies.
func (l gainLine) whole() string { return l.format(len(l.policies)) }

// short returns the line with its first policies, and counts the others.
func (l gainLine) short() string { return l.format(3) }

func (l gainLine) format(limit int) string {
	if len(l.policies) == 0 {
		return l.text
	}
	shown, rest := firstOf(l.policies, limit)
	names := strings.Join(shown, ", ")
	if rest > 0 {
		names += fmt.Sprintf(" and %d more", rest)
	}
	return names + ": " + l.text
}

// maxGainLines is how many lines of gains a folded finding shows.
const maxGainLines = 12

// shortGains returns the folded form of a finding's gains.
func shortGains(f finding) []string {
	lines, rest := firstOf(gainLines(f), maxGainLines)
	var texts []string
	for _, line := range lines {
		texts = append(texts, line.short())
	}
	if rest > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", rest))
	}
	return texts
}

// firstOf returns up to limit items, and the number of the others. It never leaves out just one,
// because that takes no more space than its count.
func firstOf[T any](items []T, limit int) (shown []T, rest int) {
	if len(items) <= limit+1 {
		return items, 0
	}
	return items[:limit], len(items) - limit
}

// hasFoldedGains reports whether [shortGains] leaves anything out.
func hasFoldedGains(f finding) bool {
	lines, rest := firstOf(gainLines(f), maxGainLines)
	return rest > 0 || slices.ContainsFunc(lines, func(l gainLine) bool { return l.Parts != nil || l.short() != l.whole() })
}
