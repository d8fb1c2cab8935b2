package autofix

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sbxc/sbxc/internal/authoring/textedit"
	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/policy"
)

// proposer finds the edits for one finding of the policy in a block.
type proposer struct {
	*Editor
	block   *hclsyntax.Block
	finding gate.Finding
}

func (p proposer) propose() []Fix {
	witness, _ := policy.ParseAccess(p.finding.Witness)
	part, isOwn := p.file.At(p.finding.Line, p.finding.Column)
	// A parent's entry may matter to its other children, and a preset's entry is reported at extends.
	isOwn = isOwn && p.finding.File == gate.DisplayPath(p.path) && p.finding.Preset == "" && len(part.Blocks) > 0 &&
		(part.Blocks[0] == p.block || part.Blocks[0].Type != "policy")
	var removal Fix
	if isOwn {
		removal = p.remove(part)
	}

	switch p.finding.Rule {
	case "secret-read", "secret-exfiltration":
		return []Fix{p.add(true, "", "extends", "std/secrets"), removal}
	case "host-executed-write":
		return []Fix{p.add(true, "", "extends", "std/repo"), p.add(false, "paths", "protect", string(witness.Path)), removal}
	case "policy-write":
		names := []string{"**/*.sbx"}
		for _, name := range knownpaths.PolicyInputs {
			names = append(names, "**/"+name)
		}
		return []Fix{p.add(true, "paths", "protect", names...)}
	case "ci-config-write", "instruction-write":
		return []Fix{p.add(false, "paths", "protect", string(witness.Path))}
	}
	if removal.edits == nil {
		return nil
	}
	switch p.finding.Rule {
	case "container-socket", "host-control-socket", "credential-agent", "daemon-socket", "kernel-interface-write",
		"metadata-endpoint", "egress-filter-bypass", "kernel-attack-surface", "process-inspection":
		removal.Automatic = namesOnly(part, witness)
	case "dead-rule", "shadowed-rule":
		// Even where it grants nothing new, such an entry has its directory created.
		creates := part.Attribute != nil && part.Attribute.Name == "write" && p.finding.Rule == "shadowed-rule" && !isPlainPath(part.Entry)
		removal.Automatic, removal.redundant = !creates && !p.dependsOnValues(part), true
	case "unused-capability":
		removal.Automatic = !p.dependsOnValues(part)
		if word, _ := textedit.Literal(part.Entry); word == string(policy.NetworkWrite) {
			narrower := Fix{Finding: p.finding, Title: `Replace "network_write" with "network_read"`, Automatic: removal.Automatic}
			narrower.edits = textedit.Replace(part.Entry, `"network_read"`)
			return []Fix{removal, narrower}
		}
	case "unused-declaration":
		// A caller may still pass --var for a variable.
		removal.Automatic, removal.redundant = part.Blocks[0].Type == "locals", true
	case "stale-waiver":
		removal.Automatic, removal.redundant = p.isUseless(part.Block()), true
	case "plaintext-egress":
		return []Fix{p.dropPlaintext(part.Block())}
	}
	return []Fix{removal}
}

// add proposes the entries that a list lacks.
func (p proposer) add(automatic bool, inner, list string, entries ...string) Fix {
	body := p.block.Body
	if i := slices.IndexFunc(body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == inner }); i >= 0 {
		body = body.Blocks[i].Body
	}
	var quoted []string
	for _, entry := range entries {
		if entry != "" && entryOf(body.Attributes[list], entry) == nil {
			quoted = append(quoted, hclquote.Quote(entry))
		}
	}
	if quoted == nil {
		return Fix{}
	}
	return Fix{
		Finding: p.finding, Title: fmt.Sprintf("Add %s to %s", strings.Join(quoted, ", "), strings.TrimPrefix(inner+"."+list, ".")),
		Automatic: automatic, edits: p.file.Append(p.block, inner, list, quoted...),
	}
}

func entryOf(attribute *hclsyntax.Attribute, text string) hclsyntax.Expression {
	for _, entry := range textedit.Entries(attribute) {
		if literal, _ := textedit.Literal(entry); literal == text {
			return entry
		}
	}
	return nil
}

// remove proposes to remove a part, together with what would be left empty. The part of a dynamic block, and a list that is
// computed, stand for several entries, and are left alone.
func (p proposer) remove(part textedit.Part) Fix {
	isDynamic := func(b *hclsyntax.Block) bool { return b.Type == "dynamic" }
	if slices.ContainsFunc(part.Blocks, isDynamic) || part.Attribute == nil && part.Block().Type == "policy" {
		return Fix{}
	}
	block, what := part.Block(), ""
	switch {
	case part.Entry != nil:
		what = string(part.Entry.Range().SliceBytes(p.file.Text)) + " from " + strings.TrimPrefix(block.Type+"."+part.Attribute.Name, "policy.")
		// An empty programs or capabilities differs from none at all.
		if isLast := len(textedit.Entries(part.Attribute)) == 1; isLast && block.Type == "egress" && part.Attribute.Name == "hosts" {
			part.Attribute, part.Entry, what = nil, nil, ""
		} else if isLast && block.Type != "policy" {
			part.Entry = nil
		}
	case part.Attribute != nil && block.Type != "quota" && block.Type != "locals":
		return Fix{}
	case part.Attribute != nil:
		what = part.Attribute.Name + " from " + block.Type
	}
	if part.Entry == nil && len(block.Labels) == 0 && len(block.Body.Attributes) == 1 {
		part.Attribute = nil
	}
	if what == "" && len(block.Labels) > 0 {
		what = block.Type + " " + hclquote.Quote(block.Labels[0])
	}
	return Fix{Finding: p.finding, Title: "Remove " + cmp.Or(what, block.Type), edits: p.file.Remove(part)}
}

func isPlainPath(entry hclsyntax.Expression) bool {
	text, isLiteral := textedit.Literal(entry)
	return isLiteral && !strings.HasSuffix(text, "/")
}

// namesOnly reports whether an entry grants the witness and little else, unlike a directory or a wildcard that includes it.
func namesOnly(part textedit.Part, witness policy.Access) bool {
	text, isLiteral := textedit.Literal(part.Entry)
	if !isLiteral {
		return false
	} else if part.Block().Type == "syscalls" || part.Attribute.Name == "sockets" {
		return true
	} else if host, err := policy.ParseHost(text); err == nil && host == witness.Host {
		return true
	}
	path, err := policy.ParsePath(text)
	return err == nil && path == witness.Path
}

func (p proposer) hasVariables() bool {
	return slices.ContainsFunc(p.file.Body.Blocks, func(b *hclsyntax.Block) bool { return b.Type == "variable" })
}

// dependsOnValues reports whether other values of the file's variables could give a redundant part an effect.
func (p proposer) dependsOnValues(part textedit.Part) bool {
	if !p.hasVariables() {
		return false
	}
	related := map[string][]string{
		"paths": {"paths", "secret"}, "egress": {"egress", "network"}, "network": {"network", "paths"},
		"env": {"env", "secret"}, "syscalls": {"syscalls"}, "policy": {"paths", "egress", "network", "env"},
	}[part.Block().Type]
	// Whether a capability is used depends on which lists have entries, and on protocols and methods.
	isCapability := part.Attribute != nil && part.Attribute.Name == "capabilities"
	varies := func(a *hclsyntax.Attribute) bool {
		if isCapability && a.Name != "methods" && a.Name != "extends" && textedit.Entries(a) != nil {
			return false
		}
		return len(a.Expr.Variables()) > 0
	}
	for _, top := range p.file.Body.Blocks {
		if top.Type != "policy" {
			continue
		}
		for name, attribute := range top.Body.Attributes {
			if name != "description" && name != "labels" && varies(attribute) {
				return true
			}
		}
		for _, block := range top.Body.Blocks {
			for _, attribute := range block.Body.Attributes {
				if block.Type == "dynamic" && slices.Contains(related, block.Labels[0]) || slices.Contains(related, block.Type) && varies(attribute) {
					return true
				}
			}
		}
	}
	return false
}

// isUseless reports whether a stale waiver has nothing to renew or correct. Some findings appear only with other policies or values.
func (p proposer) isUseless(waiver *hclsyntax.Block) bool {
	if waiver.Type != "waive" || p.hasVariables() {
		return false
	}
	rule := waiver.Labels[0]
	known := false
	for _, each := range p.outcome.Rules {
		known = known || each.Name == rule
	}
	return known && rule != "cross-sandbox-flow" && rule != "access-widened" && !slices.ContainsFunc(p.outcome.Results, func(result gate.Result) bool {
		return slices.ContainsFunc(result.Findings, func(f gate.Finding) bool { return f.Rule == rule && f.Policy == p.finding.Policy && !f.Waived })
	})
}

// dropPlaintext removes port 80 from a rule that has 443 too. Replacing it would grant another port.
func (p proposer) dropPlaintext(rule *hclsyntax.Block) Fix {
	ports := rule.Body.Attributes["ports"]
	if entryOf(ports, "80") == nil || entryOf(ports, "443") == nil {
		return Fix{}
	}
	fix := p.remove(textedit.Part{Blocks: []*hclsyntax.Block{rule}, Attribute: ports, Entry: entryOf(ports, "80")})
	fix.Automatic = true
	return fix
}
