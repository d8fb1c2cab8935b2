package lang

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/sbxc/sbxc/policy"
)

// block is one policy block as it was written.
type block struct {
	doc *document
	// own contains the entries that extends merges, and those that are not inherited.
	own      policy.Policy
	settings settings
	extends  []entry
	// invalid means that part of the block could not be decoded.
	invalid bool
}

func decodePolicy(b *body) *block {
	before := len(b.diagnostics)
	k := &block{doc: b.doc, own: policy.Policy{Name: b.label, Origin: b.origin}, settings: settings{}}
	if strings.ContainsAny(b.label, "/:") {
		b.errorf(b.origin.Position, "a policy's name cannot contain / or :, since it follows the file in file.sbx:NAME")
	}
	k.own.Description, _ = scalar(b, "description", asText)
	k.extends = list(b, "extends", asEntry)
	k.decodeAttributes(b)
	b.single("paths", k.decodePaths)
	b.labelled("egress", k.decodeEgress)
	b.single("network", k.decodeNetwork)
	b.single("quota", k.decodeQuota)
	b.single("undo", k.decodeUndo)
	b.single("env", k.decodeEnv)
	b.labelled("secret", k.decodeSecret)
	b.single("syscalls", k.decodeSyscalls)
	b.single("input", k.decodeInput)
	b.single("output", k.decodeOutput)
	b.labelled("pool", k.decodePool)
	b.labelled("test", k.decodeTest)
	b.labelled("waive", k.decodeWaiver)
	b.finish()
	k.invalid = len(b.diagnostics) > before || b.failures > 0
	b.failures = 0
	return k
}

func (k *block) decodeAttributes(b *body) {
	if words := list(b, "capabilities", asCapabilities); words != nil {
		var rules []policy.CapabilityRule
		var names []string
		for _, rule := range slices.Concat(words...) {
			if !slices.Contains(names, string(rule.Name)) {
				rules, names = append(rules, rule), append(names, string(rule.Name))
			}
		}
		k.set(b, "capabilities", setOf(names), func(p *policy.Policy) { p.Capabilities = slices.Clone(rules) })
	}
	if programs := list(b, "programs", asProgram); programs != nil {
		names := make([]string, len(programs))
		for i, program := range programs {
			names[i] = program.Name
		}
		k.set(b, "programs", setOf(names), func(p *policy.Policy) { p.Programs = slices.Clone(programs) }).size = len(programs)
	}
	if isolation, ok := scalar(b, "isolation", oneOf("isolation", policy.Process, policy.GVisor, policy.MicroVM, policy.Wasm)); ok {
		k.set(b, "isolation", string(isolation), func(p *policy.Policy) { p.Isolation = isolation })
	}
	if system, ok := scalar(b, "system", asBool); ok {
		k.set(b, "system", fmt.Sprint(system), func(p *policy.Policy) { p.NoSystem = !system })
	}
}

func setOf(names []string) string {
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "\x00")
}

// asCapabilities parses one entry of capabilities, which may be a shorthand for several.
func asCapabilities(e entry) ([]policy.CapabilityRule, error) {
	word, err := oneOf("capability", policy.FileRead, policy.FileWrite, policy.FileDelete, policy.SpawnProcess,
		policy.EnvironmentAccess, policy.NetworkRead, policy.NetworkWrite, policy.DatabaseRead, policy.DatabaseWrite,
		policy.CacheAccess, policy.QueuePublish, "full_file", "full_network", "read_only")(e)
	var names []policy.Capability
	switch word {
	case "full_file":
		names = []policy.Capability{policy.FileRead, policy.FileWrite, policy.FileDelete}
	case "full_network":
		names = []policy.Capability{policy.NetworkRead, policy.NetworkWrite}
	case "read_only":
		names = []policy.Capability{policy.FileRead, policy.NetworkRead, policy.DatabaseRead}
	default:
		return []policy.CapabilityRule{{Name: word, Origin: e.origin}}, err
	}
	rules := make([]policy.CapabilityRule, len(names))
	for i, name := range names {
		rules[i] = policy.CapabilityRule{Name: name, Shorthand: string(word), Origin: e.origin}
	}
	return rules, nil
}

func asProgram(e entry) (policy.Program, error) {
	if !strings.ContainsAny(e.text, `/\`) {
		return policy.Program{Name: e.text, Origin: e.origin}, nil
	}
	path, err := parsePath(e.text)
	return policy.Program{Name: string(path), Origin: e.origin}, err
}

// parsePath improves the error for a Windows path whose backslashes HCL parsed as escapes.
func parsePath(text string) (policy.Path, error) {
	path, err := policy.ParsePath(text)
	if err != nil {
		written := strings.NewReplacer("\t", `\t`, "\n", `\n`, "\r", `\r`).Replace(text)
		if _, better := policy.ParsePath(written); better != nil {
			err = better
		}
	}
	return path, err
}

func (k *block) decodePaths(b *body) {
	for _, kind := range [...]policy.PathKind{
		policy.PathRead, policy.PathWrite, policy.PathExecute, policy.PathScratch, policy.PathState, policy.PathProtect, policy.PathDeny,
		policy.PathBlank, policy.PathExcept, policy.PathApprove, policy.PathGit,
	} {
		k.own.Paths = append(k.own.Paths, list(b, string(kind), func(e entry) (policy.PathRule, error) {
			path, err := parsePath(e.text)
			return policy.PathRule{Kind: kind, Path: path, Origin: e.origin}, err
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

func (k *block) decodeQuota(b *body) {
	for _, name := range policy.QuotaNames() {
		if limit, ok := scalar(b, string(name), asLimit(name.Unit())); ok {
			k.set(b, string(name), fmt.Sprint(limit.Value, limit.Unlimited), func(p *policy.Policy) {
				if p.Quotas == nil {
					p.Quotas = map[policy.QuotaName]policy.Limit{}
				}
				p.Quotas[name] = limit
			})
		}
	}
}

func (k *block) decodeUndo(b *body) {
	k.own.Undo = &policy.Undo{Keep: 7 * 24 * time.Hour, Size: 2 << 30, Origin: b.origin}
	if keep, ok := scalar(b, "keep", asBound(policy.Nanoseconds, "7d")); ok {
		k.set(b, "keep", fmt.Sprint(keep), func(p *policy.Policy) { p.Undo.Keep = time.Duration(keep) })
	}
	if size, ok := scalar(b, "size", asBound(policy.Bytes, "2GiB")); ok {
		k.set(b, "size", fmt.Sprint(size), func(p *policy.Policy) { p.Undo.Size = size })
	}
}

func (k *block) decodeSyscalls(b *body) {
	asRule := func(e entry) (policy.SyscallRule, error) {
		return policy.SyscallRule{Name: strings.ToLower(strings.TrimSpace(e.text)), Origin: e.origin}, nil
	}
	k.own.Syscalls = policy.Syscalls{Allow: list(b, "allow", asRule), Deny: list(b, "deny", asRule)}
}

func (k *block) decodePool(name string, b *body) {
	// In the model zero means no limit, so a zero in the source must not be stored.
	bound := func(attribute string, unit policy.Unit) int64 {
		limit, ok := scalar(b, attribute, asLimit(unit))
		if ok && !limit.Unlimited && limit.Value == 0 {
			b.errorf(limit.Origin.Position, "no sandbox can start in a pool with %s of zero; leave it out for no limit", attribute)
		}
		return limit.Value
	}
	pool := policy.Pool{Name: name, Sandboxes: int(bound("sandboxes", policy.Count)), Memory: bound("memory", policy.Bytes), Origin: b.origin}
	pool.Wait, _ = scalar(b, "wait", via(parseDuration))
	k.own.Pools = append(k.own.Pools, pool)
}

func (k *block) decodeTest(name string, b *body) {
	test := policy.Test{Name: name, Claims: []policy.Claim{}, Origin: b.origin}
	for _, want := range [...]policy.Effect{policy.Allow, policy.Deny, policy.Ask} {
		test.Claims = append(test.Claims, list(b, string(want), func(e entry) (policy.Claim, error) {
			access, err := policy.ParseAccess(e.text)
			return policy.Claim{Access: access, Want: want, Origin: e.origin}, err
		})...)
	}
	k.own.Tests = append(k.own.Tests, test)
}

func (k *block) decodeWaiver(rule string, b *body) {
	waiver := policy.Waiver{Rule: rule, Origin: b.origin}
	waiver.Reason, _ = scalar(b, "reason", asText)
	waiver.Match, _ = scalar(b, "match", asText)
	waiver.Expires, _ = scalar(b, "expires", func(e entry) (string, error) {
		day := strings.TrimSpace(e.text)
		if _, err := time.Parse(time.DateOnly, day); err != nil {
			return "", fmt.Errorf("%q is not a date; write it in quotes as \"YYYY-MM-DD\"", e.text)
		}
		return day, nil
	})
	b.require("reason", `"Why this is acceptable."`)
	k.own.Waivers = append(k.own.Waivers, waiver)
}
