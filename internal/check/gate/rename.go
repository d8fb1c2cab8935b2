package gate

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// declaration is a policy that only one side of a change has, with its text.
type declaration struct {
	policyID
	text string
	// context is the text of its file's variables and locals.
	context string
}

var parentDirectory = regexp.MustCompile(`"[^"\n]*/([^/"\n]*\.sbx)`)

// normalised returns the lines of a policy's body without their layout, and without the directories of its
// parents, which change when it moves.
func normalised(body string) string {
	var lines []string
	for line := range strings.Lines(parentDirectory.ReplaceAllString(body, `"$1`)) {
		if line = strings.Join(strings.Fields(line), ""); strings.Trim(line, "{}[],") != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// pairRenames decides which new policy each vanished one has become. A wrong pair would let a new policy
// inherit access without review, so a policy with two equally good matches gets neither.
func pairRenames(vanished, appeared []declaration) (earlier map[policyID]policyID, gone []policyID) {
	earlier = map[policyID]policyID{}
	taken := map[policyID]bool{}
	pair := func(was, is declaration) { earlier[is.policyID], taken[was.policyID] = was.policyID, true }
	dropPaired := func() {
		vanished = slices.DeleteFunc(vanished, func(d declaration) bool { return taken[d.policyID] })
		appeared = slices.DeleteFunc(appeared, func(d declaration) bool { return earlier[d.policyID] != policyID{} })
	}
	// The strongest evidence comes first.
	for _, same := range []likeness{
		{name: true, fileName: true, text: true, context: true}, {name: true, text: true, context: true}, {text: true, context: true, file: true},
		{name: true, fileName: true, text: true}, {name: true, text: true}, {name: true, fileName: true}, {text: true, context: true},
		{file: true, text: true}, {text: true}, {name: true}, {file: true},
	} {
		olds, news := same.group(vanished), same.group(appeared)
		for key, was := range olds {
			// Among policies with the same text, it does not matter which becomes which.
			if is := news[key]; len(is) == len(was) && (len(was) == 1 || same.context) {
				for i := range was {
					pair(was[i], is[i])
				}
			}
		}
		dropPaired()
	}
	pairSimilar(vanished, appeared, pair)
	dropPaired()
	for _, d := range vanished {
		gone = append(gone, d.policyID)
	}
	return earlier, gone
}

// likeness says what two policies must have in common.
type likeness struct{ name, file, fileName, text, context bool }

func (l likeness) group(all []declaration) map[declaration][]declaration {
	groups := map[declaration][]declaration{}
	for _, d := range all {
		var key declaration
		if l.name {
			key.name = d.name
		}
		if l.text {
			key.text = d.text
		}
		if l.context {
			key.context = d.context
		}
		if l.file {
			key.file = d.file
		} else if l.fileName {
			key.file = path.Base(d.file)
		}
		groups[key] = append(groups[key], d)
	}
	return groups
}

// maxComparisons bounds the search for similar policies. Beyond it, those without a pair are new.
const maxComparisons = 250_000

// pairSimilar pairs two policies that share half of their lines, if neither does so with a third.
func pairSimilar(vanished, appeared []declaration, pair func(was, is declaration)) {
	if len(vanished)*len(appeared) > maxComparisons {
		return
	}
	sortedLines := func(all []declaration) (lines [][]string) {
		for _, d := range all {
			lines = append(lines, slices.DeleteFunc(slices.Sorted(strings.SplitSeq(d.text, "\n")), isBoilerplate))
		}
		return lines
	}
	oldLines, newLines := sortedLines(vanished), sortedLines(appeared)
	matches, matchedBy := make([][]int, len(vanished)), make([]int, len(appeared))
	for i, x := range oldLines {
		for j, y := range newLines {
			if common := countCommon(x, y); common > 0 && 4*common >= len(x)+len(y) {
				matches[i] = append(matches[i], j)
				matchedBy[j]++
			}
		}
	}
	for i, found := range matches {
		if len(found) == 1 && matchedBy[found[0]] == 1 {
			pair(vanished[i], appeared[found[0]])
		}
	}
}

// isBoilerplate reports whether unrelated policies are likely to share a normalised line.
func isBoilerplate(line string) bool {
	return strings.HasSuffix(line, "{") || strings.HasPrefix(line, "capabilities=") || strings.HasPrefix(line, "extends=")
}

func countCommon(x, y []string) (n int) {
	for len(x) > 0 && len(y) > 0 {
		switch order := strings.Compare(x[0], y[0]); {
		case order < 0:
			x = x[1:]
		case order > 0:
			y = y[1:]
		default:
			n, x, y = n+1, x[1:], y[1:]
		}
	}
	return n
}
