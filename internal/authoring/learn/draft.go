package learn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/authoring/suggest"
	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/lang"
	"github.com/sbxc/sbxc/policy"
)

// draft is the text of a policy under construction. Its lists may be shared
// with an earlier draft, so they are replaced and never changed in place.
type draft struct {
	name, description string
	extends           []string
	capabilities      []policy.Capability
	programs          []string
	paths             []policy.PathRule
	egress            []policy.Egress
	sockets           []policy.Path
	pass              []string
	// vars are passed to the first entry of extends.
	vars []policy.Variable
	// quotas holds lines of the quota block.
	quotas []string
}

// with returns a list extended by the entries that it lacks. It never modifies the original.
func with[T comparable](list []T, entries ...T) []T {
	for _, entry := range entries {
		if !slices.Contains(list, entry) {
			list = append(slices.Clip(list), entry)
		}
	}
	return list
}

func (d *draft) grant(kind policy.PathKind, p policy.Path) {
	d.paths = with(d.paths, policy.PathRule{Kind: kind, Path: p})
	switch kind {
	case policy.PathRead, policy.PathExecute:
		d.capabilities = with(d.capabilities, policy.FileRead)
	case policy.PathWrite:
		d.capabilities = with(d.capabilities, policy.FileWrite)
	}
}

func (d *draft) extend(preset string) {
	if d.extends = with(d.extends, preset); preset != secretsPreset && preset != repoPreset {
		d.capabilities = with(d.capabilities, policy.FileRead)
	}
}

// render writes the policy, and leaves its layout to the formatter.
func (d draft) render() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "policy %s {\n", hclquote.Quote(cmp.Or(d.name, "draft")))
	if d.description != "" {
		fmt.Fprintf(&b, "description = %s\n", hclquote.Quote(d.description))
	}
	b.WriteString(d.renderExtends() + attribute("capabilities", shorten(d.capabilities)) + attribute("programs", d.programs))
	block := func(head, body string) {
		if body != "" {
			fmt.Fprintf(&b, "\n%s {\n%s}\n", head, body)
		}
	}
	var paths string
	for _, kind := range []policy.PathKind{policy.PathRead, policy.PathExecute, policy.PathWrite, policy.PathState, policy.PathDeny} {
		var list []policy.Path
		for _, rule := range d.paths {
			if rule.Kind == kind {
				list = append(list, rule.Path)
			}
		}
		slices.Sort(list)
		paths += attribute(string(kind), list)
	}
	block("paths", paths)
	for _, rule := range d.egress {
		lines := suggest.Attributes(&rule)
		if rule.Private {
			lines = append(lines, "private = true")
		}
		block("egress "+hclquote.Quote(rule.Name), strings.Join(lines, "\n")+"\n")
	}
	block("network", attribute("sockets", d.sockets))
	block("env", attribute("pass", d.pass))
	if d.quotas != nil {
		block("quota", strings.Join(d.quotas, "\n")+"\n")
	}
	b.WriteString("}\n")
	return b.Bytes()
}

func (d draft) renderExtends() string {
	if len(d.vars) == 0 {
		return attribute("extends", d.extends)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "extends = [\n{\npolicy = %s\nvars = {\n", hclquote.Quote(d.extends[0]))
	for _, variable := range d.vars {
		fmt.Fprintf(&b, "%s = %s\n", hclquote.Quote(variable.Name), variable.Value)
	}
	b.WriteString("}\n},\n")
	for _, parent := range d.extends[1:] {
		b.WriteString(hclquote.Quote(parent) + ",\n")
	}
	return b.String() + "]\n"
}

func attribute[S ~string](name string, list []S) string {
	if len(list) == 0 {
		return ""
	}
	return name + " = " + suggest.WrappedList(list) + "\n"
}

// shorten puts capabilities in the manual's order, with shorthands where they fit.
func shorten(capabilities []policy.Capability) (words []policy.Capability) {
	for _, group := range [][]policy.Capability{
		{"full_file", policy.FileRead, policy.FileWrite, policy.FileDelete},
		{"", policy.SpawnProcess, policy.EnvironmentAccess},
		{"full_network", policy.NetworkRead, policy.NetworkWrite},
		{"", policy.DatabaseRead, policy.DatabaseWrite, policy.CacheAccess, policy.QueuePublish},
	} {
		held := slices.DeleteFunc(slices.Clone(group[1:]), func(c policy.Capability) bool { return !slices.Contains(capabilities, c) })
		if group[0] != "" && len(held) == len(group)-1 {
			held = group[:1]
		}
		words = append(words, held...)
	}
	return words
}

// policy loads the draft and adds it to a base, which may be nil.
func (d draft) policy(base *policy.Policy) (*policy.Policy, error) {
	file, err := lang.Load(draftFile, lang.Options{Source: draftSource(d.render())})
	if err != nil {
		return nil, err
	}
	p := file.Policies[0]
	if base != nil {
		p = merge(base, p)
	}
	if problems := p.Validate(); len(problems) > 0 {
		return nil, errors.New(problems[0].Message)
	}
	return p, nil
}

func merge(base, added *policy.Policy) *policy.Policy {
	p := *base
	for _, c := range added.Capabilities {
		if !base.Has(c.Name) {
			p.Capabilities = append(slices.Clip(p.Capabilities), c)
		}
	}
	for _, set := range added.Env.Set {
		if !slices.ContainsFunc(base.Env.Set, func(v policy.EnvValue) bool { return v.Name == set.Name }) {
			p.Env.Set = append(slices.Clip(p.Env.Set), set)
		}
	}
	if added.Programs != nil {
		p.Programs = append(slices.Clip(base.Programs), added.Programs...)
	}
	p.Paths, p.Egress = slices.Concat(base.Paths, added.Paths), slices.Concat(base.Egress, added.Egress)
	p.Network.Sockets, p.Env.Pass = slices.Concat(base.Network.Sockets, added.Network.Sockets), slices.Concat(base.Env.Pass, added.Env.Pass)
	p.Quotas = map[policy.QuotaName]policy.Limit{}
	maps.Copy(p.Quotas, base.Quotas)
	maps.Copy(p.Quotas, added.Quotas)
	return &p
}

const draftFile = "/learned" + lang.Extension

// draftSource is a [lang.Source] whose only file is a draft.
type draftSource []byte

func (draftSource) EvalSymlinks(path string) (string, error) { return filepath.Clean(path), nil }

func (t draftSource) ReadFile(path string) ([]byte, error) {
	if path != draftFile {
		return nil, fs.ErrNotExist
	}
	return t, nil
}
