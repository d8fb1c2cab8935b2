package report

import (
	"fmt"
	"io"
)

// maxCommentBytes keeps the report below GitHub's limit of 65,536 characters for a comment.
const maxCommentBytes = 60_000

// comment collects the parts of a Markdown report, and writes as much of them as fits.
type comment struct {
	// parts format themselves, in full or with their long lists left out.
	parts []func(whole bool) string
}

func (c *comment) add(text string) { c.addFolded(func(bool) string { return text }) }

func (c *comment) addFolded(part func(whole bool) string) { c.parts = append(c.parts, part) }

// write first gives space to the short form of each part in order, and then to the whole forms, so that
// one long list cannot displace a later finding.
func (c *comment) write(w io.Writer) {
	var texts []string
	free := maxCommentBytes
	for _, part := range c.parts {
		text := part(false)
		if len(text) > free {
			break
		}
		texts, free = append(texts, text), free-len(text)
	}
	shortened := 0
	for i, short := range texts {
		if whole := c.parts[i](true); len(whole)-len(short) <= free {
			texts[i], free = whole, free-len(whole)+len(short)
		} else {
			shortened++
		}
		fmt.Fprint(w, texts[i])
	}
	if omitted := len(c.parts) - len(texts); omitted > 0 {
		fmt.Fprintf(w, "\n**%d more parts do not fit in a comment.** Run `sbxc lint --all` to see them.\n", omitted)
	} else if shortened > 0 {
		fmt.Fprint(w, "\n**Some lists do not fit in a comment.** Run `sbxc lint --all` to see them.\n")
	}
}
