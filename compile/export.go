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
	// options names the fields of [export.Options] that the target uses.
	options string
}

var exporters = [...]exporter{
	{OCI, oci.Export, "workspace home rootfs user command"},
	{Docker, docker.Export, "workspace home image user command"},
	{Kubernetes, kubernetes.Export, "image claim user command"},
	{Systemd, systemd.Export, "workspace home"},
	{AppArmor, apparmor.Export, "workspace home"},
	{Deno, deno.Export, "workspace home"},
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

// Export translates a policy into another runtime's configuration. The result may allow
// more than the policy does, so the caller must check its Gaps. Its last file records them.
func Export(p *policy.Policy, target Target, o export.Options) (*export.Result, error) {
	i := slices.Index(Targets(), target)
	if i < 0 {
		return nil, fmt.Errorf("unknown target %q; the targets are %s", target, strings.Trim(fmt.Sprint(Targets()), "[]"))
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
		result.Notes = append(result.Notes, "this target ignores these options: "+strings.Join(ignored, ", "))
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

// check rejects an option that an export could not hold, and lists those that the target ignores.
func (e exporter) check(o export.Options) (ignored []string, err error) {
	for _, option := range []struct {
		name, text string
		given      bool
	}{
		{"workspace", o.Workspace, false}, {"home", o.Home, false}, {"rootfs", o.Rootfs, false}, {"image", o.Image, false},
		{"claim", o.Claim, false}, {"user", "", o.User != nil}, {"command", strings.Join(o.Command, " "), len(o.Command) > 0},
	} {
		if (option.given || option.text != "") && !slices.Contains(strings.Fields(e.options), option.name) {
			ignored = append(ignored, option.name)
		}
		if !utf8.ValidString(option.text) || strings.ContainsRune(option.text, 0) {
			return nil, fmt.Errorf("the %s option holds a NUL byte or invalid UTF-8, which an export cannot represent", option.name)
		}
	}
	return ignored, nil
}
