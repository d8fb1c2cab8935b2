package resolve

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// agentSettings are the system-wide settings that come with an agent's preset, for what the agent
// has no variable. An agent's own sandbox needs namespaces, which the workload cannot create.
var agentSettings = []struct{ preset, path, content string }{
	{"std/claude-code", "/etc/claude-code/managed-settings.json", `{"sandbox": {"enabled": false}}`},
	{"std/codex", "/etc/codex/config.toml", `sandbox_mode = "danger-full-access"
check_for_update_on_startup = false

[analytics]
enabled = false

[features]
# These two call servers other than the model's.
api_key_model_discovery = false
plugins = false
# The daemon would not outlive the run.
daemon_auto_start = false`},
}

// Gemini CLI ignores system-wide settings that root does not own, so these are its user's first settings.
const (
	geminiPreset   = "std/gemini-cli"
	geminiHome     = "~/.sbxc-agents/gemini-cli"
	geminiSettings = `{
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false}
}
`
)

// addAgentSettings adds the settings of each preset that the policy extends. A file of the host's
// that the policy grants is kept instead.
func addAgentSettings(p *planner) {
	for _, s := range agentSettings {
		switch {
		case !Extends(p.request.Manifest.Policy, s.preset):
		case isVacant(p.Tree, s.path):
			p.AddFile(s.path, []byte(s.content+"\n"))
		default:
			if _, err := os.Lstat(p.host.Source(s.path)); err != nil {
				p.warn("%s cannot put the agent's settings at %s, because a rule or an image covers that path; create the file yourself, or narrow the rule", s.preset, s.path)
			}
		}
	}
}

// seedState writes Gemini CLI's first settings into its state, unless it has run there before.
func seedState(p *Plan) error {
	home := p.Layout.Resolve(geminiHome)
	i := slices.IndexFunc(p.Files.Mounts, func(m protocol.Mount) bool { return m.Backing == policy.BackedByState && m.Path == home })
	if i < 0 || !Extends(p.request.Manifest.Policy, geminiPreset) {
		return nil
	}
	// A workload may have left links there, which a Root follows only within the state.
	state, err := os.OpenRoot(p.Files.Mounts[i].Source)
	if err != nil {
		return fmt.Errorf("cannot open the state of %s: %w", geminiPreset, err)
	}
	defer state.Close()
	if err = state.Mkdir(".gemini", privateMode); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err == nil {
		err = state.WriteFile(".gemini/settings.json", []byte(geminiSettings), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot write the first settings of %s: %w", geminiPreset, err)
	}
	return nil
}

// Extends reports whether a policy has the paths of a preset.
func Extends(source *policy.Policy, preset string) bool {
	return slices.ContainsFunc(source.Paths, func(rule policy.PathRule) bool {
		return rule.Origin.FromPreset() && rule.Origin.File == preset
	})
}

// isVacant reports whether no grant and no guard covers a path.
func isVacant(tree *policy.Tree, abs string) bool {
	at := tree.At(abs)
	return at.Guard() == nil && at.Region().Backing == policy.BackedByNothing
}

// AddListedFile is [Plan.AddFile] for a program that finds the file by listing its directory.
// It reports false if a grant or a guard covers the path.
func (p *Plan) AddListedFile(abs string, content []byte) bool {
	if !isVacant(p.Tree, abs) {
		return false
	}
	dir := path.Dir(abs)
	insertMounts(&p.Files, dir, protocol.Mount{Path: dir, Backing: policy.BackedByNothing, Rights: policy.MayRead})
	return p.AddFile(abs, content)
}

// insertMounts adds mounts at or beneath a directory, ahead of any grant that they would hide.
func insertMounts(files *protocol.Files, dir string, added ...protocol.Mount) {
	at := slices.IndexFunc(files.Mounts, func(m protocol.Mount) bool { return strings.HasPrefix(m.Path, dir+"/") })
	if at < 0 {
		at = len(files.Mounts)
	}
	files.Mounts = slices.Insert(files.Mounts, at, added...)
}
