package gate

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/lint"
	"github.com/sbxc/sbxc/policy"
)

// An effect is one gain or weakening of one policy, which package lint reports as a finding. This file finds the
// edit that caused it. That decides only which finding lists the effect, and never whether one does.

// cause is the edit of one policy block.
type cause struct {
	kind causeKind
	at   policyID
}

type causeKind uint8

const (
	// ownEdit is any edit of the policy itself that has no other kind. Each of its effects is a finding.
	ownEdit causeKind = iota
	newPolicy
	newParents
	parentEdit
)

// isEffect leaves out an undecided comparison, which cannot be waived.
func isEffect(f lint.Finding) bool { return f.Rule == waiving.AccessWidened && f.Waiver != "" }

func effectsIn(findings []lint.Finding) (matches []string) {
	for _, f := range findings {
		if isEffect(f) {
			matches = append(matches, f.Match)
		}
	}
	return matches
}

// causes maps the match of each of a member's effects to its cause. Without a base, h is nil and there are none.
func (h *history) causes(m *member, result *lint.Result) map[string]cause {
	open := effectsIn(result.Findings)
	if len(open) == 0 {
		return nil
	}
	causes := map[string]cause{}
	blame := func(c cause, explains func(match string) bool) {
		open = slices.DeleteFunc(open, func(match string) bool {
			if explains(match) {
				causes[match] = c
			}
			return causes[match] == c
		})
	}
	always := func(string) bool { return true }
	if m.self.earlier == nil {
		blame(cause{newPolicy, m.self.id}, always)
		return causes
	}
	edited := h.editedAncestors(m)
	ownEdited := h.fileEdited(&m.self)
	if ownEdited || len(edited) > 1 {
		for _, parent := range edited {
			if len(open) > 0 {
				blame(cause{parentEdit, parent.id}, h.undoneBy(m, parent, h.revertedBlock(m, parent)))
			}
		}
	}
	// Undoing one edit shows nothing if two suffice, or if the result does not load. The entries themselves are then the evidence.
	for _, parent := range edited {
		// A vendored file does not load once it differs from the lock.
		if len(open) > 0 && (!ownEdited || !h.bodyEdited(&m.self) || isVendored(parent.id.file)) {
			entries := entriesOf(m, result)
			blame(cause{parentEdit, parent.id}, func(match string) bool { return slices.Contains(entries[match], parent) })
		}
	}
	if !ownEdited && len(edited) > 0 {
		blame(cause{parentEdit, edited[0].id}, always)
	}
	if len(open) > 1 && !sameParents(m.Base.Policy, m.Policy) {
		blame(cause{newParents, m.self.id}, h.undoneBy(m, &m.self, h.revertedExtends(&m.self)))
	}
	blame(cause{ownEdit, m.self.id}, always)
	return causes
}

var refArgument = regexp.MustCompile(`\?ref=[^"\s]*`)

// fileEdited ignores layout, the waivers of gains, and the versions of vendored parents. Taking another version is an edit of the parent.
func (h *history) fileEdited(b *block) bool {
	essence := func(text []byte) []string {
		outline := h.outline(text)
		if outline == nil {
			return nil
		}
		return strings.Fields(refArgument.ReplaceAllString(outline.WithoutWaivers(hcl.Range{End: hcl.Pos{Byte: len(outline.Text)}}), ""))
	}
	return !bytes.Equal(b.text, b.earlier.text) && !slices.Equal(essence(b.text), essence(b.earlier.text))
}

func sameParents(a, b *policy.Policy) bool {
	return slices.EqualFunc(a.Parents, b.Parents, func(x, y policy.Parent) bool { return x.Name == y.Name })
}

// editedAncestors returns the ancestors whose file has changed, unless the change is all in other policies of that file.
func (h *history) editedAncestors(m *member) (edited []*block) {
	for i := range m.ancestors {
		b := &m.ancestors[i]
		if b.earlier != nil && h.fileEdited(b) && (h.bodyEdited(b) || h.declarationsEdited(b)) &&
			!slices.ContainsFunc(edited, func(other *block) bool { return other.id == b.id }) {
			edited = append(edited, b)
		}
	}
	return edited
}

func (h *history) body(b *block) string {
	outline := h.outline(b.text)
	found, ok := outline.Policy(b.Name)
	if !ok {
		return ""
	}
	return outline.Slice(found.Body)
}

func (h *history) bodyEdited(b *block) bool { return h.body(b) != h.body(b.earlier) }

func (h *history) declarationsEdited(b *block) bool {
	return h.outline(b.text).Declarations != h.outline(b.earlier.text).Declarations
}

// revertedBlock returns the text of a parent's file without the parent's edit, or nil.
func (h *history) revertedBlock(m *member, parent *block) []byte {
	sharesFile := func(b block) bool { return b.Declared.File == parent.Declared.File && b.id != parent.id }
	if !sharesFile(m.self) && !slices.ContainsFunc(m.ancestors, sharesFile) {
		return parent.earlier.text
	}
	found, ok := h.outline(parent.text).Policy(parent.Name)
	if !ok {
		return nil
	}
	return spliced(parent.text, found.Body, h.body(parent.earlier))
}

// revertedExtends returns the text of a policy's file with its earlier extends attribute, or nil.
func (h *history) revertedExtends(b *block) []byte {
	before := h.outline(b.earlier.text)
	was, wasFound := before.Policy(b.earlier.Name)
	is, isFound := h.outline(b.text).Policy(b.Name)
	if !wasFound || !isFound {
		return nil
	}
	if is.Extends.Empty() {
		is.Extends.Start.Byte, is.Extends.End.Byte = is.Body.Start.Byte+1, is.Body.Start.Byte+1
	}
	return spliced(b.text, is.Extends, "\n"+before.Slice(was.Extends)+"\n")
}

func spliced(text []byte, at hcl.Range, replacement string) []byte {
	return slices.Concat(text[:at.Start.Byte], []byte(replacement), text[at.End.Byte:])
}

// undoneBy loads a member with another text for one block's file. It returns a test for the effects that are then gone.
func (h *history) undoneBy(m *member, b *block, text []byte) func(match string) bool {
	never := func(string) bool { return false }
	resolved, err := filepath.EvalSymlinks(filepath.Join(h.Root(), b.id.file))
	if err != nil || text == nil {
		return never
	}
	opts := m.env.now
	opts.Source = overlay{path: resolved, text: text}
	file, err := lang.Load(m.file.Path, opts)
	if err != nil {
		return never
	}
	p, err := file.Policy(m.Policy.Name)
	if err != nil {
		return never
	}
	remaining := map[string]bool{}
	for _, match := range effectsIn(lint.CheckChange(lint.Subject{Policy: p, File: m.File, Base: m.Base})) {
		remaining[match] = true
	}
	return func(match string) bool { return !remaining[match] }
}

// overlay is the disk with one file replaced.
type overlay struct {
	sbxfile.Disk
	path string
	text []byte
}

func (o overlay) ReadFile(path string) ([]byte, error) {
	if path == o.path {
		return o.text, nil
	}
	return o.Disk.ReadFile(path)
}

// entriesOf maps each gain to the blocks with the entry that now allows it, and with the entry that denied it.
func entriesOf(m *member, result *lint.Result) map[string][]*block {
	blocks := map[string][]*block{}
	decider := sync.OnceValue(func() *policy.Decider { return m.Base.Policy.Decider(policy.AssumedLayout()) })
	for _, gain := range result.Change.Gained {
		blocks[gain.Text] = append(blocks[gain.Text], m.blockAt(gain.Origin.Editable(), false))
		if gain.Access != nil {
			blocks[gain.Text] = append(blocks[gain.Text], m.blockAt(decider().Decide(*gain.Access).Origin.Editable(), true))
		}
	}
	return blocks
}
