package importer

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/sbxc/sbxc/internal/base/hclquote"
	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/internal/base/units"
	"github.com/sbxc/sbxc/policy"
)

// The headings of the two lists.
const (
	omittedHeading    = "The source allows these, and the policy does not:"
	unenforcedHeading = "The source has these restrictions, which a policy cannot state:"
)

func (d *draft) render(file string) []byte {
	var text strings.Builder
	fmt.Fprintf(&text, "# Imported from %s. Check it with sbxc lint.\n", plain.Line(file))
	for i, notes := range [][]string{d.unenforced, d.omitted} {
		if len(notes) > 0 {
			fmt.Fprintf(&text, "#\n# %s\n", []string{unenforcedHeading, omittedHeading}[i])
		}
		for _, note := range notes {
			fmt.Fprintf(&text, "# - %s\n", plain.Line(note))
		}
	}
	top := list("extends", d.extends) + list("capabilities", d.capabilities()) + list("programs", d.programs)
	if d.programs != nil && len(d.programs) == 0 {
		top += "programs = []\n"
	}
	if d.isolation != "" {
		top += fmt.Sprintf("isolation = %q\n", d.isolation)
	}
	if d.noSystem {
		top += "system = false\n"
	}
	parts := []string{top, block("paths", d.pathLists())}
	for _, rule := range d.egress {
		parts = append(parts, block("egress "+hclquote.Quote(rule.name), rule.body()))
	}
	listen := ""
	if len(d.listen) > 0 {
		listen = "listen = [" + strings.Join(d.listen, ", ") + "]\n"
	}
	parts = append(parts, block("network", list("deny", d.deniedHosts)+listen+list("sockets", d.sockets)),
		block("env", list("pass", d.pass)+d.variables()), block("syscalls", list("deny", d.deniedCalls())), block("quota", d.quotaLines()))
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	fmt.Fprintf(&text, "policy %s {\n%s}\n", hclquote.Quote(d.name), strings.Join(parts, "\n"))
	return hclwrite.Format([]byte(text.String()))
}

func block(heading, body string) string {
	if body == "" {
		return ""
	}
	return heading + " {\n" + body + "}\n"
}

// list returns an attribute without its repeated entries, or "" if it has none.
func list[S ~string](name string, entries []S) string {
	var lines []string
	seen := map[S]bool{}
	for _, entry := range entries {
		const width = 100
		quoted := hclquote.Quote(string(entry))
		if last := len(lines) - 1; seen[entry] {
			continue
		} else if last >= 0 && len(lines[last])+len(quoted) < width {
			lines[last] += ", " + quoted
		} else {
			lines = append(lines, quoted)
		}
		seen[entry] = true
	}
	switch len(lines) {
	case 0:
		return ""
	case 1:
		return name + " = [" + lines[0] + "]\n"
	}
	return name + " = [\n" + strings.Join(lines, ",\n") + ",\n]\n"
}

func (d *draft) capabilities() (names []string) {
	if len(d.paths[policy.PathWrite]) > 0 {
		names = append(names, "full_file")
	} else if len(d.hostGrants()) > 0 {
		names = append(names, "file_read")
	}
	if !d.refusedCalls["clone"] {
		names = append(names, "spawn_process")
	}
	if len(d.listen)+len(d.sockets) > 0 || slices.ContainsFunc(d.egress, func(rule *egressRule) bool { return !rule.readOnly }) {
		names = append(names, "full_network")
	} else if len(d.egress) > 0 {
		names = append(names, "network_read")
	}
	if len(d.pass) > 0 {
		names = append(names, "environment_access")
	}
	return names
}

func (d *draft) pathLists() (text string) {
	for _, kind := range []policy.PathKind{
		policy.PathRead, policy.PathWrite, policy.PathExecute, policy.PathScratch, policy.PathState, policy.PathProtect, policy.PathDeny, policy.PathApprove,
	} {
		paths := slices.Clone(d.paths[kind])
		if kind == policy.PathRead {
			paths = slices.DeleteFunc(paths, func(p policy.Path) bool {
				return slices.Contains(d.paths[policy.PathWrite], p) || slices.Contains(d.paths[policy.PathExecute], p)
			})
		}
		text += list(string(kind), paths)
	}
	return text
}

func (rule *egressRule) body() string {
	text := list("hosts", rule.hosts)
	if rule.tcp {
		text += "protocol = \"tcp\"\n"
	}
	if rule.ports != "" {
		text += "ports = [" + rule.ports + "]\n"
	}
	if rule.readOnly {
		text += "methods = [\"GET\"]\n"
	}
	return text
}

func (d *draft) variables() (text string) {
	for _, name := range slices.Sorted(maps.Keys(d.set)) {
		key := name
		if !hclsyntax.ValidIdentifier(name) || name == "for" {
			key = hclquote.Quote(name)
		}
		text += key + " = " + hclquote.Quote(d.set[name]) + "\n"
	}
	return block("set =", text)
}

// quotaLines also raises the defaults that would stop ordinary work, where the source has no limit.
func (d *draft) quotaLines() string {
	generous := map[policy.QuotaName]int64{
		policy.QuotaMemory: 4 << 30, policy.QuotaCPU: 2000, policy.QuotaTimeout: int64(8 * time.Hour), policy.QuotaProcesses: 1024,
	}
	var stated, chosen string
	for _, name := range policy.QuotaNames() {
		if value, ok := d.quotas[name]; ok {
			stated += fmt.Sprintf("%s = %s\n", name, quantity(value, name.Unit()))
		} else if value, ok := generous[name]; ok {
			chosen += fmt.Sprintf("%s = %s\n", name, quantity(value, name.Unit()))
		}
	}
	if chosen != "" {
		chosen = "# The source does not limit these.\n" + chosen
	}
	return stated + chosen
}

func quantity(value int64, unit policy.Unit) string {
	switch unit {
	case policy.Bytes:
		return strconv.Quote(units.Size(value))
	case policy.BytesPerSecond:
		return strconv.Quote(units.Size(value) + "/s")
	case policy.Nanoseconds:
		return strconv.Quote(units.Duration(time.Duration(value)))
	case policy.Millicores:
		return strconv.FormatFloat(float64(value)/1000, 'f', -1, 64)
	}
	return strconv.FormatInt(value, 10)
}
