package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/units"
)

// limits compares the settings that the access notation cannot express.
func (s *search) limits() {
	older, newer := s.old.policy, s.new.policy
	if !newer.Isolation.Meets(older.Isolation) {
		s.record(Change{
			Area: AreaKernel, Witness: fmt.Sprintf("isolation %s", newer.Isolation),
			Text: fmt.Sprintf("run under %s isolation instead of %s", newer.Isolation, older.Isolation),
		})
	}
	for _, name := range QuotaNames() {
		was, now := older.Quota(name), newer.Quota(name)
		if _, stated := older.Quotas[name]; now.Exceeds(was) && (stated || !s.boundary) {
			s.record(Change{
				Area: AreaResources, Witness: fmt.Sprintf("quota.%s %s", name, now.Text), Origin: now.Origin,
				Text: fmt.Sprintf("run with quota.%s at %s instead of %s", name, now.Text, was.Text),
			})
		}
	}
	s.undo()
	s.pools()
	s.input()
	s.output()
}

func (s *search) undo() {
	was, now := s.old.policy.Undo, s.new.policy.Undo
	if was == nil {
		return
	}
	if now == nil {
		s.record(Change{Area: AreaChecks, Witness: "undo none", Text: "make changes that cannot be undone"})
		return
	}
	shrunk := func(what, before, after string) {
		s.record(Change{
			Area: AreaChecks, Witness: fmt.Sprintf("undo.%s %s", what, after), Origin: now.Origin,
			Text: fmt.Sprintf("run with undo.%s at %s instead of %s", what, after, before),
		})
	}
	if now.Keep < was.Keep {
		shrunk("keep", units.Duration(was.Keep), units.Duration(now.Keep))
	}
	if now.Size < was.Size {
		shrunk("size", units.Size(was.Size), units.Size(now.Size))
	}
}

func (s *search) pools() {
	pools := map[string]Pool{}
	for _, pool := range s.new.policy.Pools {
		pools[pool.Name] = pool
	}
	for _, was := range s.old.policy.Pools {
		now := pools[was.Name]
		bound := func(what string, before, after int64) {
			if before == 0 || after != 0 && after <= before {
				return
			}
			value := fmt.Sprint(after)
			if after == 0 {
				value = "unlimited"
			}
			s.record(Change{
				Area: AreaResources, Witness: fmt.Sprintf("pool %s %s %s", was.Name, value, what), Origin: now.Origin,
				Text: fmt.Sprintf("share pool %q among %s %s instead of %d", was.Name, value, what, before),
			})
		}
		bound("sandboxes", int64(was.Sandboxes), int64(now.Sandboxes))
		bound("bytes", was.Memory, now.Memory)
	}
}

func (s *search) input() {
	was, now := s.old.policy.Input, s.new.policy.Input
	if was == nil {
		return
	}
	if now == nil {
		now = &Input{}
	}
	gain := func(witness, text string) {
		s.record(Change{Area: AreaChecks, Witness: witness, Text: text, Origin: now.Origin})
	}
	size := unlimited
	if now.MaxSize != nil {
		size = *now.MaxSize
	}
	if was.MaxSize != nil && size.Exceeds(*was.MaxSize) {
		gain("input.max_size "+size.Text, fmt.Sprintf("take input with max_size at %s instead of %s", size.Text, was.MaxSize.Text))
	}
	// Whether one schema accepts less than another cannot be decided in general.
	switch schema := canonicalJSON(now.Schema); {
	case was.Schema == "" || schema == canonicalJSON(was.Schema):
	case schema == "":
		gain("input.schema none", "take input that no schema checks")
	default:
		gain("input.schema "+shortDigest(schema), fmt.Sprintf("take input under another schema (digest %s), which may accept more", shortDigest(schema)))
	}
	kept := map[string]bool{}
	for _, expression := range now.Reject {
		kept[expression] = true
	}
	for _, expression := range was.Reject {
		if !kept[expression] {
			gain("input matching "+expression, fmt.Sprintf("take input that matches %q", expression))
		}
	}
}

func (s *search) output() {
	was, now := s.old.policy.Output, s.new.policy.Output
	if was == nil {
		return
	}
	if now == nil {
		now = &Output{}
	}
	for _, stream := range was.Redact {
		if !slices.Contains(now.Redact, stream) {
			s.record(Change{
				Area: AreaChecks, Witness: fmt.Sprintf("output %s unmasked", stream), Origin: now.Origin,
				Text: fmt.Sprintf("print credentials unmasked on %s", stream),
			})
		}
	}
}

// canonicalJSON normalises white space and the order of keys.
func canonicalJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	var out bytes.Buffer
	if decoder.Decode(&value) != nil || json.NewEncoder(&out).Encode(value) != nil {
		return text
	}
	return out.String()
}

func shortDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:8])
}
