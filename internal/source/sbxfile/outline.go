package sbxfile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/waiving"
)

// Outline is what a policy file declares, as far as that is known without evaluating it.
type Outline struct {
	// Text is the file as UTF-8. The ranges refer to it.
	Text     []byte
	Policies []Block
	// Declarations is the text of the other blocks, which declare variables and locals.
	Declarations string
	// waivers locates the blocks, dynamic or not, that waive a gain.
	waivers []hcl.Range
	// Required names the variables that have no default.
	Required []string
	// Generates means that a dynamic block generates policies, which Policies does not list.
	Generates bool
}

// Block locates a policy block.
type Block struct {
	Name string
	// Body is the text from one brace to the other. Extends is empty if the block lacks that attribute.
	Body, Extends hcl.Range
}

// OutlineOf returns nil if the text does not parse.
func OutlineOf(text []byte) *Outline {
	if hcleval.CheckSize(text) != nil {
		return nil
	}
	ev := hcleval.New()
	syntax := ev.Parse("file", text)
	if syntax == nil {
		return nil
	}
	o := &Outline{Text: ev.Sources["file"]}
	var declarations strings.Builder
	for _, block := range syntax.Blocks {
		if block.Type != "policy" {
			declarations.WriteString(o.Slice(block.Range()))
		}
		switch {
		case len(block.Labels) != 1:
		case block.Type == "variable" && block.Body.Attributes["default"] == nil:
			o.Required = append(o.Required, block.Labels[0])
		case block.Type == "dynamic":
			o.Generates = true
		case block.Type == "policy":
			found := Block{Name: block.Labels[0], Body: hcl.RangeBetween(block.OpenBraceRange, block.CloseBraceRange)}
			if extends := block.Body.Attributes["extends"]; extends != nil {
				found.Extends = extends.SrcRange
			}
			o.Policies = append(o.Policies, found)
		}
	}
	o.Declarations = declarations.String()
	o.findWaivers(syntax)
	return o
}

// Policy finds a block by name. The outline may be nil.
func (o *Outline) Policy(name string) (Block, bool) {
	if o != nil {
		for _, block := range o.Policies {
			if block.Name == name {
				return block, true
			}
		}
	}
	return Block{}, false
}

// Slice returns the text of a range.
func (o *Outline) Slice(r hcl.Range) string { return string(r.SliceBytes(o.Text)) }

func (o *Outline) findWaivers(body *hclsyntax.Body) {
	for _, block := range body.Blocks {
		if block.Type == "waive" && slices.Contains(block.Labels, waiving.AccessWidened) || block.Type == "dynamic" && slices.Contains(block.Labels, "waive") {
			o.waivers = append(o.waivers, block.Range())
		} else {
			o.findWaivers(block.Body)
		}
	}
}

func (o *Outline) waiverText(r hcl.Range) string {
	return strings.Join(strings.Fields(o.Slice(r)), " ")
}

// WaiversIn returns the text of each block that waives a gain in a policy, without its layout. If no block
// has that name, it returns those of the whole file. The outline may be nil.
func (o *Outline) WaiversIn(name string) (texts []string) {
	if o == nil {
		return nil
	}
	block, found := o.Policy(name)
	for _, r := range o.waivers {
		if !found || block.Body.Overlaps(r) {
			texts = append(texts, o.waiverText(r))
		}
	}
	return texts
}

// WaiverAt returns the text of such a block that has a line, or "". The outline may be nil.
func (o *Outline) WaiverAt(line int) string {
	if o != nil {
		for _, r := range o.waivers {
			if r.Start.Line <= line && line <= r.End.Line {
				return o.waiverText(r)
			}
		}
	}
	return ""
}

// WithoutWaivers returns the text of a range without those blocks. Adding one changes nothing that a policy allows.
func (o *Outline) WithoutWaivers(whole hcl.Range) string {
	var text strings.Builder
	at := whole.Start.Byte
	for _, r := range o.waivers {
		if whole.Start.Byte <= r.Start.Byte && r.End.Byte <= whole.End.Byte {
			text.Write(o.Text[at:r.Start.Byte])
			at = r.End.Byte
		}
	}
	text.Write(o.Text[at:whole.End.Byte])
	return text.String()
}
