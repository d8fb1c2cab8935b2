// Package inspect shows a bundle's artifacts in readable form.
package inspect

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/units"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/ebpf"
	"github.com/sbxc/sbxc/targets/nftables"
	"github.com/sbxc/sbxc/targets/seccomp"
)

// printer aligns cells in columns. It escapes every cell, because a bundle is untrusted.
type printer struct{ out *tabwriter.Writer }

func (p printer) heading(text string) { fmt.Fprintf(p.out, "\n%s\n", plain.Line(text)) }

func (p printer) row(cells ...string) {
	for len(cells) > 1 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		cells[i] = plain.Line(cell)
	}
	fmt.Fprintf(p.out, "  %s\n", strings.Join(cells, "\t"))
}

// Write prints what the runner would enforce, including the seccomp filter for one architecture.
func Write(w io.Writer, b *bundle.Bundle, arch bundle.Arch) error {
	filter, ok := b.Seccomp[arch]
	if !ok {
		return fmt.Errorf("the bundle has no filter for %q; name %s or %s", arch, bundle.AMD64, bundle.ARM64)
	}
	p := printer{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	p.summary(b)
	p.files(b.Manifest.Files)
	p.environment(b.Manifest)
	p.network(b.Network)
	p.heading("Cgroup (cgroup.json)")
	for _, name := range slices.Sorted(maps.Keys(b.Cgroup.Files)) {
		p.row(name, b.Cgroup.Files[name])
	}
	if err := p.syscalls(b.Manifest.Policy); err != nil {
		return err
	}
	p.heading(fmt.Sprintf("Seccomp filter (%s)", arch.FilterFile()))
	for _, line := range seccomp.Disassemble(filter, arch) {
		p.row(line)
	}
	for _, program := range b.EBPF.Programs {
		p.heading(fmt.Sprintf("eBPF program for %s (ebpf.json)", program.Hook))
		for _, line := range ebpf.Disassemble(program.Code) {
			p.row(line)
		}
	}
	return p.out.Flush()
}

func (p printer) summary(b *bundle.Bundle) {
	source := b.Manifest.Policy
	fmt.Fprintf(p.out, "Policy %q\n", source.Name)
	p.row("source", source.Origin.String())
	p.row("format", fmt.Sprint(b.Manifest.Format))
	p.row("digest", b.Digest())
	if _, signature := b.Signed(); signature != nil {
		p.row("signature", "present; sbxc verify checks it")
	} else {
		p.row("signature", "none")
	}
	p.row("isolation", string(source.Isolation))
	if undo := source.Undo; undo != nil {
		p.row("undo", fmt.Sprintf("keep %s, size %s", units.Duration(undo.Keep), units.Size(undo.Size)))
	}
	if disk, stated := source.Quotas[policy.QuotaDisk]; stated {
		p.row("quota.disk", disk.Text)
	}
	for _, parent := range source.Parents {
		p.row("parent", parent.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(source.Labels)) {
		p.row("labels."+key, source.Labels[key])
	}
	for _, variable := range source.Variables {
		p.row("var."+variable.Name, variable.Value)
	}
}

func (p printer) files(plan bundle.FilePlan) {
	p.heading("Mounts and Landlock rights (manifest.json)")
	for _, mount := range plan.Mounts {
		source := mount.Origin.String()
		if mount.System {
			source = "system base"
		}
		p.row(string(mount.Path), string(mount.Backing), mount.Rights.String(), source)
	}
	p.heading("Guards (manifest.json)")
	for _, guard := range plan.Guards {
		inherited := ""
		if guard.Scope != 0 {
			inherited = fmt.Sprint("parent ", guard.Scope)
		}
		p.row(string(guard.Kind), string(guard.Path), strings.TrimSpace(guard.Origin.String()+" "+guard.Why), inherited)
	}
	p.heading("Programs (manifest.json)")
	switch {
	case plan.Programs == nil:
		p.row("any program in an executable mount")
	case len(plan.Programs) == 0:
		p.row("none")
	}
	for _, program := range plan.Programs {
		p.row(program)
	}
}

func (p printer) environment(m bundle.Manifest) {
	p.heading("Environment (manifest.json)")
	p.row("base", "HOME LANG PATH TERM TMPDIR")
	for _, pass := range m.Env.Pass {
		p.row("pass", pass.Pattern, pass.Origin.String())
	}
	for _, set := range m.Env.Set {
		p.row("set", set.Name+"="+set.Value, set.Origin.String())
	}
	for _, secret := range m.Policy.Secrets {
		p.row("placeholder", secret.Name, secret.Origin.String())
	}
}

// network prints the ruleset that the runner loads. It is rendered from network.json, because the
// runner does not use the text in network.nft.
func (p printer) network(plan bundle.Network) {
	p.heading("Network (network.json)")
	for _, port := range plan.Listen {
		p.row(fmt.Sprintf("listen %d", port))
	}
	for line := range strings.Lines(string(nftables.Render(plan))) {
		if line = strings.TrimSuffix(line, "\n"); line != "" {
			p.row(strings.ReplaceAll(line, "\t", "  "))
		}
	}
}
