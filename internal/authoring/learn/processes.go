package learn

import (
	"fmt"
	"math/bits"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

const (
	secretsPreset = "std/secrets"
	repoPreset    = "std/repo"
)

// toolchain is a preset, and the programs that indicate its use.
type toolchain struct {
	preset   string
	programs []string
	// heavy marks a toolchain that exceeds the default quotas on all but the smallest projects.
	heavy bool
}

var toolchains = []toolchain{
	{"std/git", []string{"git"}, false},
	{"std/go", []string{"go"}, true},
	{"std/node", []string{"node", "nodejs"}, true},
	{"std/python", []string{"python", "uv"}, false},
	{"std/rust", []string{"cargo", "rustc"}, true},
	{"std/java", []string{"java"}, true},
}

// choosePresets extends the preset of each toolchain that the command used. With a base
// policy, it adds a preset only for accesses that the base denies.
func (p *proposer) choosePresets() {
	for _, t := range toolchains {
		if slices.ContainsFunc(p.needs, func(n need) bool {
			if p.Base == nil && n.Verb == policy.Exec && slices.Contains(t.programs, strings.TrimRight(path.Base(string(n.Path)), "0123456789.")) {
				return true
			}
			return n.Path != "" && p.belongsTo(n, t.preset) && p.decide(n).Effect == policy.Deny
		}) {
			// If the preset is rejected, its paths are granted one by one later.
			p.try(func(d *draft) { d.extend(t.preset) })
		}
	}
}

// belongsTo reports whether a need is within what a preset grants outside the workspace.
func (p *proposer) belongsTo(n need, preset string) bool {
	return slices.ContainsFunc(p.presets[preset].Paths, func(rule policy.PathRule) bool {
		return rule.Kind != policy.PathDeny && !rule.Path.InWorkspace() && policy.Within(p.Layout.Expand(n.Path), p.Layout.Expand(rule.Path))
	})
}

func (p *proposer) grantProcesses() {
	if spawns := p.unmet(policy.Spawn); len(spawns) > 0 {
		p.leaveOut(spawns, p.try(func(d *draft) { d.capabilities = with(d.capabilities, policy.SpawnProcess) }))
	}
	// Listing a link in programs also allows its target, as listing sh allows dash.
	targets := map[policy.Path]bool{}
	for _, n := range p.needs {
		if n.Verb != policy.Exec {
			continue
		}
		if real := p.realPath(n.Path); path.Base(string(real)) != path.Base(string(n.Path)) {
			targets[real] = true
		}
	}
	p.needs = slices.DeleteFunc(p.needs, func(n need) bool { return targets[n.Path] && p.decide(n).Cause == policy.CausePrograms })
	for _, n := range p.unmet(policy.Exec) {
		if n.library || p.decide(n).Cause != policy.CausePrograms {
			continue
		}
		name, abs := string(n.Path), p.Layout.Resolve(n.Path)
		if slices.Contains(policy.BinFolders(), policy.Path(path.Dir(abs))) {
			name = path.Base(abs)
		}
		p.leaveOut([]need{n}, p.try(func(d *draft) { d.programs = with(d.programs, name) }))
	}
}

// sizeQuotas adds a generous margin, because one run is a small sample. A new policy for more than
// a small script gets quotas that suit a build. With a base, only the quotas that the run approached are raised.
func (p *proposer) sizeQuotas(used runner.Usage) {
	current := p.decider.Policy()
	near := func(name policy.QuotaName, value int64) bool {
		limit := current.Quota(name)
		return !limit.Unlimited && value > limit.Value/2
	}
	var largest int64
	for _, n := range p.needs {
		if n.Verb != policy.Write {
			continue
		}
		if info, err := os.Stat(p.Layout.Expand(n.Path)); err == nil && info.Mode().IsRegular() {
			largest = max(largest, info.Size())
		}
	}
	build := p.Base == nil && (near(policy.QuotaMemory, used.PeakMemory) || near(policy.QuotaTimeout, 2*int64(used.Wall)) ||
		slices.ContainsFunc(toolchains, func(t toolchain) bool { return t.heavy && slices.Contains(p.draft.extends, t.preset) }))
	memory := gibibytes(max(4*used.PeakMemory, 2<<30))
	var lines []string
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	add(build || near(policy.QuotaMemory, used.PeakMemory), `memory = "%dGiB"`, memory)
	add(build, "cpu = 4")
	add(build || near(policy.QuotaTimeout, int64(used.Wall)), `timeout = "%dm"`, 10*(1+5*used.Wall/(10*time.Minute)))
	add(build, "processes = 1024\nopen_files = 8192\nscratch = \"%dGiB\"", memory/2)
	add(near(policy.QuotaFileSize, largest), `file_size = "%dGiB"`, gibibytes(2*largest))
	add(near(policy.QuotaUpload, used.Upload), `upload = "%dMiB"`, 1+4*used.Upload>>20)
	add(near(policy.QuotaDownload, used.Download), `download = "%dMiB"`, 1+4*used.Download>>20)
	p.try(func(d *draft) { d.quotas = lines })
}

// gibibytes rounds a size up to a power of two.
func gibibytes(size int64) int64 { return 1 << bits.Len64(uint64(max(size, 1)-1)>>30) }
