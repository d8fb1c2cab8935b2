package bundle

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// storedManifest is [Manifest] in its stored form. Presets add hundreds of paths,
// and parsing them is most of the time that a launch spends on a bundle, so their
// origins are one string each and not two nested objects.
type storedManifest struct {
	Format int           `json:"format"`
	Policy *storedPolicy `json:"policy"`
	Files  struct {
		Mounts   []storedGrant `json:"mounts"`
		Guards   []storedGuard `json:"guards"`
		Programs []string      `json:"programs,omitzero"`
	} `json:"files"`
	Env policy.Env `json:"env"`
}

// In each of these, the outer field hides the embedded one of the same key.
type (
	storedPolicy struct {
		policy.Policy
		Paths []storedPath `json:"paths,omitempty"`
	}
	storedPath struct {
		policy.PathRule
		At storedOrigin `json:"origin,omitzero"`
	}
	storedGrant struct {
		policy.Grant
		At storedOrigin `json:"origin,omitzero"`
	}
	storedGuard struct {
		policy.Guard
		At storedOrigin `json:"origin,omitzero"`
	}
)

func (b *Bundle) manifestArtifact() artifact {
	return artifact{
		name:   manifestFile,
		encode: func() ([]byte, error) { return EncodeJSON(store(b.Manifest)) },
		decode: func(text []byte) error {
			var stored storedManifest
			err := decodeJSON(text, &stored)
			b.Manifest = stored.restore()
			return err
		},
	}
}

func store(m Manifest) storedManifest {
	s := storedManifest{Format: m.Format, Env: m.Env}
	if m.Policy != nil {
		s.Policy = &storedPolicy{*m.Policy, convert(m.Policy.Paths, func(r policy.PathRule) storedPath { return storedPath{r, storedOrigin(r.Origin)} })}
	}
	s.Files.Mounts = convert(m.Files.Mounts, func(g policy.Grant) storedGrant { return storedGrant{g, storedOrigin(g.Origin)} })
	s.Files.Guards = convert(m.Files.Guards, func(g policy.Guard) storedGuard { return storedGuard{g, storedOrigin(g.Origin)} })
	s.Files.Programs = m.Files.Programs
	return s
}

func (s storedManifest) restore() Manifest {
	m := Manifest{Format: s.Format, Env: s.Env}
	if s.Policy != nil {
		m.Policy = &s.Policy.Policy
		m.Policy.Paths = convert(s.Policy.Paths, func(r storedPath) policy.PathRule { r.Origin = policy.Origin(r.At); return r.PathRule })
	}
	m.Files.Mounts = convert(s.Files.Mounts, func(g storedGrant) policy.Grant { g.Origin = policy.Origin(g.At); return g.Grant })
	m.Files.Guards = convert(s.Files.Guards, func(g storedGuard) policy.Guard { g.Origin = policy.Origin(g.At); return g.Guard })
	m.Files.Programs = s.Files.Programs
	return m
}

func convert[From, To any](list []From, each func(From) To) []To {
	if list == nil {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = each(item)
	}
	return converted
}

// storedOrigin is FILE:LINE:COLUMN. A preset's entry adds the position of the extends
// that included the preset, after a separator that no clean file name contains.
type storedOrigin policy.Origin

const viaSeparator = " // "

func (o storedOrigin) MarshalText() ([]byte, error) {
	text := fmt.Appendf(nil, "%s:%d:%d", o.File, o.Line, o.Column)
	if o.Via != (policy.Position{}) {
		text = fmt.Appendf(text, "%s%s:%d:%d", viaSeparator, o.Via.File, o.Via.Line, o.Via.Column)
	}
	return text, nil
}

func (o *storedOrigin) UnmarshalText(text []byte) (err error) {
	own, via, fromPreset := strings.Cut(string(text), viaSeparator)
	if o.Position, err = parsePosition(own); err == nil && fromPreset {
		o.Via, err = parsePosition(via)
	}
	return err
}

func parsePosition(text string) (p policy.Position, err error) {
	p.File = text
	for _, number := range []*int{&p.Column, &p.Line} {
		colon := strings.LastIndexByte(p.File, ':')
		if *number, err = strconv.Atoi(p.File[colon+1:]); colon < 0 || err != nil {
			return p, fmt.Errorf("origin %q is not FILE:LINE:COLUMN", text)
		}
		p.File = p.File[:colon]
	}
	return p, nil
}
