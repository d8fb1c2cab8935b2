package compile

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/apparmor"
	"github.com/sbxc/sbxc/targets/deno"
	"github.com/sbxc/sbxc/targets/docker"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/firewall"
	"github.com/sbxc/sbxc/targets/kubernetes"
	"github.com/sbxc/sbxc/targets/oci"
	"github.com/sbxc/sbxc/targets/systemd"
)

// Target is a runtime that a policy can be exported to.
type Target string

// The targets.
const (
	OCI        Target = "oci"
	Docker     Target = "docker"
	Kubernetes Target = "kubernetes"
	Systemd    Target = "systemd"
	AppArmor   Target = "apparmor"
	Deno       Target = "deno"
	Nftables   Target = "nftables"
)

type exporter struct {
	target Target
	export func(*policy.Policy, export.Options) (*export.Result, error)
	// reads names the options that the target has a use for.
	reads string
}

var exporters = [...]exporter{
	{OCI, oci.Export, "--workspace --home --rootfs --user COMMAND"},
	{Docker, docker.Export, "--workspace --home --image --user COMMAND"},
	{Kubernetes, kubernetes.Export, "--image --claim --user COMMAND"},
	{Systemd, systemd.Export, "--workspace --home"},
	{AppArmor, apparmor.Export, "--workspace --home"},
	{Deno, deno.Export, "--workspace --home"},
	{Nftables, firewall.Export, ""},
}

// Targets lists the targets.
func Targets() []Target {
	targets := make([]Target, len(exporters))
	for i, e := range exporters {
		targets[i] = e.target
	}
	return targets
}

// Export returns a policy in another runtime's terms. The result may grant more than
// the policy: the caller must look at its Gaps. Its last file is the record of them.
func Export(p *policy.Policy, target Target, o export.Options) (*export.Result, error) {
	i := slices.Index(Targets(), target)
	if i < 0 {
		return nil, fmt.Errorf("there is no target %q; the targets are %s", target, strings.Trim(fmt.Sprint(Targets()), "[]"))
	}
	if problems := p.Validate(); len(problems) > 0 {
		return nil, fmt.Errorf("policy %q: %w", p.Name, problems[0])
	}
	ignored, err := exporters[i].check(o)
	if err != nil {
		return nil, err
	}
	result, err := exporters[i].export(p, o)
	if err != nil {
		return nil, fmt.Errorf("exporting policy %q to %s: %w", p.Name, target, err)
	}
	if ignored != nil {
		result.Notes = append(result.Notes, "this target has no use for "+strings.Join(ignored, ", "))
	}
	record := export.Record{Version: 1, Target: string(target), Policy: p.Name, Gaps: result.Gaps, Losses: result.Losses, Notes: result.Notes}
	for _, file := range result.Files {
		record.Files = append(record.Files, file.Name)
	}
	text, err := record.Encode()
	if err != nil {
		return nil, err
	}
	result.Files = append(result.Files, export.File{Name: export.RecordFile, Content: text})
	return result, nil
}

// check refuses an option that could not be written, and names those that the target ignores.
func (e exporter) check(o export.Options) (ignored []string, err error) {
	for _, option := range []struct {
		name, text string
		given      bool
	}{
		{"--workspace", o.Workspace, false}, {"--home", o.Home, false}, {"--rootfs", o.Rootfs, false}, {"--image", o.Image, false},
		{"--claim", o.Claim, false}, {"--user", "", o.User != nil}, {"COMMAND", strings.Join(o.Command, " "), len(o.Command) > 0},
	} {
		if (option.given || option.text != "") && !slices.Contains(strings.Fields(e.reads), option.name) {
			ignored = append(ignored, option.name)
		}
		if !utf8.ValidString(option.text) || strings.ContainsRune(option.text, 0) {
			return nil, fmt.Errorf("%s is not plain UTF-8 text, which every export is", option.name)
		}
	}
	return ignored, nil
}
