package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

var (
	localLink   = regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)\s]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// anchorsOf returns the anchors that GitHub generates for a page's headings.
func anchorsOf(page []byte) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(string(page), -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	lab.Check(t, err)
	for _, page := range append(pages, "../README.md", "../SECURITY.md") {
		content, err := os.ReadFile(page)
		lab.Check(t, err)
		for _, link := range localLink.FindAllStringSubmatch(string(content), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if linked, _ := os.ReadFile(target); anchor != "" && !slices.Contains(anchorsOf(linked), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}
