package compile_test

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"go.yaml.in/yaml/v3"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/testutil/randpolicy"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
)

// eachExport exports seeded random policies.
func eachExport(t *testing.T, target compile.Target, count int, check func(*policy.Decider, *export.Result)) {
	t.Parallel()
	generator := randpolicy.Default().Policy()
	for seed := range count {
		p := generator.Example(seed)
		if len(p.Validate()) > 0 {
			continue
		}
		result, err := compile.Export(p, target, assumedOptions())
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if check(p.Decider(policy.AssumedLayout()), result); t.Failed() {
			t.Fatalf("seed %d: %v %v %v %v", seed, p.Paths, p.Programs, p.Network, p.Egress)
		}
	}
}

func TestEveryWitnessShowsARealDifference(t *testing.T) {
	for _, target := range compile.Targets() {
		t.Run(string(target), func(t *testing.T) {
			eachExport(t, target, 50, func(d *policy.Decider, result *export.Result) {
				for _, gap := range result.Gaps {
					if gap.Access == nil {
						continue
					}
					if decision := d.Decide(*gap.Access); decision.Effect == policy.Allow && !decision.Private {
						t.Errorf("the policy allows the gap %q", gap.Witness)
					}
				}
				for _, loss := range result.Losses {
					if loss.Access != nil && d.Decide(*loss.Access).Effect == policy.Deny {
						t.Errorf("the policy denies the loss %q", loss.Witness)
					}
				}
			})
		})
	}
}

// mount is an entry of an export, as its runtime reads it.
type mount struct {
	path                  string
	host, write, executes bool
}

func decode[T any](t *testing.T, text []byte, document int) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(strings.Split(string(text), "\n---\n")[document]), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func ociMounts(t *testing.T, result *export.Result) (mounts []mount) {
	var config specs.Spec
	if err := json.Unmarshal(result.Files[0].Content, &config); err != nil {
		t.Fatal(err)
	}
	for _, m := range config.Mounts {
		mounts = append(mounts, mount{m.Destination, m.Type == "bind", !slices.Contains(m.Options, "ro"), !slices.Contains(m.Options, "noexec")})
	}
	return mounts
}

func composeMounts(t *testing.T, result *export.Result) (mounts []mount) {
	service := decode[struct {
		Services map[string]struct {
			Tmpfs   []string
			Volumes []struct {
				Target   string
				ReadOnly bool `yaml:"read_only"`
			}
		}
	}](t, result.Files[1].Content, 0).Services["random"]
	for _, volume := range service.Volumes {
		mounts = append(mounts, mount{volume.Target, true, !volume.ReadOnly, true})
	}
	for _, tmpfs := range service.Tmpfs {
		mounts = append(mounts, mount{path: strings.Split(tmpfs, ":")[0]})
	}
	return mounts
}

func podMounts(t *testing.T, result *export.Result) (mounts []mount) {
	type container struct {
		VolumeMounts []struct {
			Name      string
			MountPath string `yaml:"mountPath"`
			ReadOnly  bool   `yaml:"readOnly"`
		} `yaml:"volumeMounts"`
	}
	job := decode[struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}](t, result.Files[0].Content, 1)
	for _, m := range job.Spec.Template.Spec.Containers[0].VolumeMounts {
		mounts = append(mounts, mount{m.MountPath, m.Name == "workspace", !m.ReadOnly, true})
	}
	return mounts
}

func unitMounts(_ *testing.T, result *export.Result) (mounts []mount) {
	text := string(result.Files[0].Content)
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if abs := strings.TrimPrefix(value, "-"); strings.HasPrefix(key, "Bind") && abs != "" {
			mounts = append(mounts, mount{abs, true, key == "BindPaths", !strings.Contains(text, "\nNoExecPaths="+value+"\n")})
		} else if key == "TemporaryFileSystem" && value != "" {
			mounts = append(mounts, mount{path: strings.Split(value, ":")[0]})
		}
	}
	return mounts
}

func nearestMount(mounts []mount, abs string) (nearest mount) {
	for _, m := range mounts {
		if policy.Within(abs, m.path) && len(m.path) > len(nearest.path) {
			nearest = m
		}
	}
	return nearest
}

func reaches(mounts []mount, verb policy.Verb, abs string) bool {
	nearest := nearestMount(mounts, abs)
	switch verb {
	case policy.Write, policy.Delete:
		return nearest.host && nearest.write
	case policy.Exec:
		return nearest.host && nearest.executes
	}
	return nearest.host
}

// causes names the features that may let a denied access through.
func causes(d *policy.Decider, a policy.Access) []export.Feature {
	at := d.Tree().At(d.Tree().Layout().Resolve(a.Path))
	var features []export.Feature
	if at.Guard() != nil || at.Approval() != nil || a.Verb == policy.Delete && at.Pinned() {
		features = append(features, export.Deny, export.Protect, export.Globs, export.Links)
	}
	if at.Region().Rights.Has(policy.MayConnect) {
		features = append(features, export.Sockets)
	}
	if d.Policy().Programs != nil && (a.Verb == policy.Exec || d.Tree().IsBinFolder(at.Region())) {
		features = append(features, export.Programs)
	}
	if a.Verb == policy.Exec && !at.Region().Rights.Has(policy.MayExecute) {
		features = append(features, export.Execute)
	}
	if a.Verb == policy.Delete && (at.Pinned() || !at.Region().Rights.Has(policy.MayDelete)) {
		features = append(features, export.Delete)
	}
	return features
}

func TestMountsDifferFromDecideOnlyWhereTheExportSaysSo(t *testing.T) {
	paths := randpolicy.Default().Paths(2)
	for target, read := range map[compile.Target]func(*testing.T, *export.Result) []mount{
		compile.OCI: ociMounts, compile.Docker: composeMounts, compile.Kubernetes: podMounts, compile.Systemd: unitMounts,
	} {
		t.Run(string(target), func(t *testing.T) {
			agreed := 0
			eachExport(t, target, 180, func(d *policy.Decider, result *export.Result) {
				mounts, layout := read(t, result), d.Tree().Layout()
				for _, path := range paths {
					abs := layout.Resolve(path)
					image := target != compile.Systemd && !slices.ContainsFunc(d.Tree().At(abs).Region().Grants, func(g *policy.Grant) bool { return !g.System })
					for _, verb := range []policy.Verb{policy.Read, policy.Write, policy.Delete, policy.Exec} {
						a := policy.Access{Verb: verb, Path: path}
						switch got, want := reaches(mounts, verb, abs), d.Decide(a).ReachesHost(); {
						case got && want && d.Decide(a).Effect == policy.Allow:
							agreed++
						case got && !mentions(result.Gaps, causes(d, a)...):
							t.Errorf("%q is allowed, but no gap is listed", a)
							return
						case !got && want && !image && !mentions(result.Losses, export.Paths, export.Sockets, export.Approve):
							t.Errorf("%q is denied, but no loss is listed", a)
							return
						}
					}
				}
				for _, gap := range result.Gaps {
					if a := gap.Access; a != nil && slices.Contains([]export.Feature{export.Delete, export.Deny, export.Protect, export.Globs, export.Execute}, gap.Feature) {
						abs := layout.Resolve(a.Path)
						// An export that omits a grant may show scratch that a guard in that grant hides.
						if m := nearestMount(mounts, abs); m.path != "" && !m.host && d.Tree().At(m.path).Guard().Denies() {
							continue
						}
						if d.Tree().At(abs).Region().Backing == policy.BackedByHost && policy.Within(abs, layout.Home) && !reaches(mounts, a.Verb, abs) {
							t.Errorf("the export does not allow its gap %q", gap.Witness)
						}
					}
				}
			})
			if agreed < 1000 {
				t.Errorf("only %d allowed accesses were compared", agreed)
			}
		})
	}
}

type networkPolicy struct {
	Spec struct {
		Egress []struct {
			To []struct {
				IPBlock struct {
					CIDR   netip.Prefix
					Except []netip.Prefix
				} `yaml:"ipBlock"`
			}
			Ports []struct {
				Port    uint16
				EndPort uint16 `yaml:"endPort"`
			}
		}
	}
}

func (n networkPolicy) allows(addr netip.Addr, port uint16) bool {
	for _, rule := range n.Spec.Egress {
		inBlock, inRange := len(rule.To) == 0, len(rule.Ports) == 0
		for _, to := range rule.To {
			inBlock = inBlock || to.IPBlock.CIDR.Contains(addr) && !slices.ContainsFunc(to.IPBlock.Except, func(p netip.Prefix) bool { return p.Contains(addr) })
		}
		for _, r := range rule.Ports {
			inRange = inRange || r.Port <= port && port <= max(r.Port, r.EndPort)
		}
		if inBlock && inRange {
			return true
		}
	}
	return false
}

func TestNetworkPolicyDiffersFromDecideOnlyWhereTheExportSaysSo(t *testing.T) {
	universe, agreed := randpolicy.Default(), 0
	eachExport(t, compile.Kubernetes, 250, func(d *policy.Decider, result *export.Result) {
		rules := decode[networkPolicy](t, result.Files[0].Content, 0)
		for _, host := range universe.Hosts {
			addr, err := netip.ParseAddr(host)
			named := err != nil
			if named {
				// Any public address that no rule blocks.
				addr = netip.MustParseAddr("198.51.100.1")
			}
			for _, port := range universe.Ports {
				a := policy.Access{Verb: policy.Connect, Host: policy.Host(host), Port: port}
				switch got, want := rules.allows(addr, port), d.Decide(a).Effect; {
				case a.Host == policy.Localhost:
				case got && want == policy.Allow:
					agreed++
				case got && want == policy.Ask && !mentions(result.Gaps, export.Approve, export.Names),
					got && want == policy.Deny && (!mentions(result.Gaps, export.Names) || policy.Classify(addr) == policy.MetadataAddress):
					t.Errorf("%q is allowed, but no gap is listed", a)
				case !got && want != policy.Deny && !mentions(result.Losses, export.Approve):
					t.Errorf("%q is denied, but no loss is listed", a)
				}
			}
		}
	})
	if agreed < 100 {
		t.Errorf("only %d allowed connections were compared", agreed)
	}
}
