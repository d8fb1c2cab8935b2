package lang

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/internal/base/label"
	"github.com/sbxc/sbxc/internal/base/waiving"
	"github.com/sbxc/sbxc/policy"
)

// block is one policy block as it was written.
type block struct {
	doc *document
	// own contains the entries that extends merges, and those that are not inherited.
	own      policy.Policy
	settings settings
	extends  []parentRef
	// invalid means that part of the block could not be decoded.
	invalid bool
}

func (s *scope) decodePolicy(b *hcleval.Body) *block {
	before := b.ErrorCount()
	k := &block{doc: s.doc, own: policy.Policy{Name: b.Label, Origin: b.Origin}, settings: settings{}}
	if strings.ContainsAny(b.Label, "/:") {
		b.Errorf(b.Origin.Position, "a policy's name cannot contain / or :, since it follows the file in file.sbx:NAME")
	}
	k.own.Description, _ = hcleval.Scalar(b, "description", hcleval.AsText)
	k.decodeLabels(b)
	k.decodeExtends(b)
	k.decodeAttributes(b)
	b.Block("paths", k.decodePaths)
	b.Block("egress", k.decodeEgress)
	b.Block("network", k.decodeNetwork)
	b.Block("quota", k.decodeQuota)
	b.Block("undo", k.decodeUndo)
	b.Block("env", k.decodeEnv)
	b.Block("secret", k.decodeSecret)
	b.Block("syscalls", k.decodeSyscalls)
	b.Block("input", func(b *hcleval.Body) { k.decodeInput(b, s.readSchema) })
	b.Block("output", k.decodeOutput)
	b.Block("pool", k.decodePool)
	b.Block("test", k.decodeTest)
	b.Block("waive", k.decodeWaiver)
	b.Finish()
	k.invalid = b.ErrorCount() > before || s.failures > 0
	s.failures = 0
	return k
}

func (k *block) decodeLabels(b *hcleval.Body) {
	pairs := hcleval.Map(b, "labels", `{ owner = "data" }`)
	if len(pairs) > label.MaxCount {
		b.Errorf(pairs[0].Origin.Position, "a policy is limited to %d labels", label.MaxCount)
	}
	if len(pairs) > 0 {
		k.own.Labels = map[string]string{}
	}
	for _, pair := range pairs {
		if err := label.Check(pair.Key, pair.Text); err != nil {
			b.Errorf(pair.Origin.Position, "%v", err)
		}
		k.own.Labels[pair.Key] = pair.Text
	}
}

func (k *block) decodeAttributes(b *hcleval.Body) {
	asCapability := hcleval.Keyword[policy.Capability](b, "capabilities")
	if words := hcleval.List(b, "capabilities", func(e hcleval.Entry) ([]policy.CapabilityRule, error) {
		word, err := asCapability(e)
		return expandCapability(word, e.Origin), err
	}); words != nil {
		var rules []policy.CapabilityRule
		var names []string
		for _, rule := range slices.Concat(words...) {
			if !slices.Contains(names, string(rule.Name)) {
				rules, names = append(rules, rule), append(names, string(rule.Name))
			}
		}
		k.set(b, "capabilities", setOf(names), func(p *policy.Policy) { p.Capabilities = slices.Clone(rules) })
	}
	if programs := hcleval.List(b, "programs", asProgram); programs != nil {
		names := make([]string, len(programs))
		for i, program := range programs {
			names[i] = program.Name
		}
		k.set(b, "programs", setOf(names), func(p *policy.Policy) { p.Programs = slices.Clone(programs) }).size = len(programs)
	}
	if isolation, ok := hcleval.Scalar(b, "isolation", hcleval.Keyword[policy.Isolation](b, "isolation")); ok {
		k.set(b, "isolation", string(isolation), func(p *policy.Policy) { p.Isolation = isolation })
	}
	if system, ok := hcleval.Scalar(b, "system", hcleval.AsBool); ok {
		k.set(b, "system", fmt.Sprint(system), func(p *policy.Policy) { p.NoSystem = !system })
	}
}

func setOf(names []string) string {
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "\x00")
}

// expandCapability returns the rules for one entry of capabilities, which may be a shorthand for several.
func expandCapability(word policy.Capability, origin policy.Origin) []policy.CapabilityRule {
	var names []policy.Capability
	switch word {
	case "full_file":
		names = []policy.Capability{policy.FileRead, policy.FileWrite, policy.FileDelete}
	case "full_network":
		names = []policy.Capability{policy.NetworkRead, policy.NetworkWrite}
	case "read_only":
		names = []policy.Capability{policy.FileRead, policy.NetworkRead, policy.DatabaseRead}
	default:
		return []policy.CapabilityRule{{Name: word, Origin: origin}}
	}
	rules := make([]policy.CapabilityRule, len(names))
	for i, name := range names {
		rules[i] = policy.CapabilityRule{Name: name, Shorthand: string(word), Origin: origin}
	}
	return rules
}

func asProgram(e hcleval.Entry) (policy.Program, error) {
	if !strings.ContainsAny(e.Text, `/\`) {
		return policy.Program{Name: e.Text, Origin: e.Origin}, nil
	}
	path, err := parsePath(e.Text)
	return policy.Program{Name: string(path), Origin: e.Origin}, err
}

// parsePath improves the error for a Windows path whose backslashes HCL parsed as escapes.
func parsePath(text string) (policy.Path, error) { return parsePathWith(policy.ParsePath, text) }

func parsePathWith(parse func(string) (policy.Path, error), text string) (policy.Path, error) {
	path, err := parse(text)
	if err != nil {
		written := strings.NewReplacer("\t", `\t`, "\n", `\n`, "\r", `\r`).Replace(text)
		if _, better := parse(written); better != nil {
			err = better
		}
	}
	return path, err
}

func (k *block) decodePaths(b *hcleval.Body) {
	for _, list := range b.Schema.Attributes {
		kind := policy.PathKind(list.Name)
		k.own.Paths = append(k.own.Paths, hcleval.List(b, string(kind), func(e hcleval.Entry) (policy.PathRule, error) {
			path, err := parsePathWith(kind.ParsePath, e.Text)
			return policy.PathRule{Kind: kind, Path: path, Origin: e.Origin}, err
		})...)
	}
	// HCL normalises strings to NFC, but a file created on macOS may have its name in NFD.
	for _, rule := range k.own.Paths {
		if (isScoped(rule) || rule.Kind == policy.PathApprove || rule.Kind == policy.PathGit) && !norm.NFD.IsNormalString(string(rule.Path)) {
			rule.Path = policy.Path(norm.NFD.String(string(rule.Path)))
			k.own.Paths = append(k.own.Paths, rule)
		}
	}
}

func (k *block) decodeQuota(b *hcleval.Body) {
	for _, name := range policy.QuotaNames() {
		if limit, ok := hcleval.Scalar(b, string(name), asLimit(name.Unit())); ok {
			k.set(b, string(name), fmt.Sprint(limit.Value, limit.Unlimited), func(p *policy.Policy) {
				if p.Quotas == nil {
					p.Quotas = map[policy.QuotaName]policy.Limit{}
				}
				p.Quotas[name] = limit
			})
		}
	}
}

func (k *block) decodeUndo(b *hcleval.Body) {
	k.own.Undo = &policy.Undo{Keep: 7 * 24 * time.Hour, Size: 2 << 30, Origin: b.Origin}
	if keep, ok := hcleval.Scalar(b, "keep", asBound(policy.Nanoseconds, "7d")); ok {
		k.set(b, "keep", fmt.Sprint(keep), func(p *policy.Policy) { p.Undo.Keep = time.Duration(keep) })
	}
	if size, ok := hcleval.Scalar(b, "size", asBound(policy.Bytes, "2GiB")); ok {
		k.set(b, "size", fmt.Sprint(size), func(p *policy.Policy) { p.Undo.Size = size })
	}
}

func (k *block) decodeSyscalls(b *hcleval.Body) {
	asRule := func(e hcleval.Entry) (policy.SyscallRule, error) {
		return policy.SyscallRule{Name: strings.ToLower(strings.TrimSpace(e.Text)), Origin: e.Origin}, nil
	}
	k.own.Syscalls = policy.Syscalls{Allow: hcleval.List(b, "allow", asRule), Deny: hcleval.List(b, "deny", asRule)}
}

func (k *block) decodePool(b *hcleval.Body) {
	// In the model zero means no limit, so a zero in the source must not be stored.
	bound := func(attribute string, unit policy.Unit) int64 {
		limit, ok := hcleval.Scalar(b, attribute, asLimit(unit))
		if ok && !limit.Unlimited && limit.Value == 0 {
			b.Errorf(limit.Origin.Position, "no sandbox can start in a pool with %s of zero; leave it out for no limit", attribute)
		}
		return limit.Value
	}
	pool := policy.Pool{Name: b.Label, Sandboxes: int(bound("sandboxes", policy.Count)), Memory: bound("memory", policy.Bytes), Origin: b.Origin}
	pool.Wait, _ = hcleval.Scalar(b, "wait", hcleval.Via(parseDuration))
	k.own.Pools = append(k.own.Pools, pool)
}

func (k *block) decodeTest(b *hcleval.Body) {
	test := policy.Test{Name: b.Label, Claims: []policy.Claim{}, Origin: b.Origin}
	test.Inherit, _ = hcleval.Scalar(b, "inherit", hcleval.AsBool)
	for _, want := range [...]policy.Effect{policy.Allow, policy.Deny, policy.Ask} {
		test.Claims = append(test.Claims, hcleval.List(b, string(want), func(e hcleval.Entry) (policy.Claim, error) {
			access, err := policy.ParseAccess(e.Text)
			return policy.Claim{Access: access, Want: want, Origin: e.Origin}, err
		})...)
	}
	k.own.Tests = append(k.own.Tests, test)
}

func (k *block) decodeWaiver(b *hcleval.Body) {
	waiver := policy.Waiver{Rule: b.Label, Origin: b.Origin}
	waiver.Reason, _ = hcleval.Scalar(b, "reason", hcleval.AsText)
	waiver.Match, _ = hcleval.Scalar(b, "match", hcleval.AsText)
	waiver.Expires, _ = hcleval.Scalar(b, "expires", hcleval.Via(waiving.ParseDay))
	k.own.Waivers = append(k.own.Waivers, waiver)
}
