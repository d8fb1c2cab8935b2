//go:build linux

package templates

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// Rules has the operator's exceptions to the isolation of tenants.
type Rules struct {
	AllowHostWrites, AllowHostSockets, AllowLocalhost bool
}

// Check returns the first way in which sandboxes of a policy would share something with others.
// All workspaces must have the same parent directory.
func (r Rules) Check(p *policy.Policy, resolution *runner.Resolution) error {
	workspace := resolution.Layout.Workspace
	workspaces := filepath.Dir(workspace)
	for _, mount := range resolution.Mounts {
		if mount.Backing == policy.BackedByHost && !within(mount.Source, workspace) && (within(workspaces, mount.Source) || within(mount.Source, workspaces)) {
			return fmt.Errorf("it grants %s, which would show other tenants' workspaces in %s; narrow the grant, or move them with --workspaces", mount.Source, workspaces)
		}
	}
	for _, rule := range p.Paths {
		if rule.Kind == policy.PathWrite && !r.AllowHostWrites && !within(resolution.Layout.Resolve(rule.Path), workspace) {
			return fmt.Errorf("it writes to %s (%s), which all tenants would share; use paths.scratch, or pass --allow-host-writes", rule.Path, rule.Origin)
		}
	}
	if sockets := p.Network.Sockets; len(sockets) > 0 && !r.AllowHostSockets {
		return fmt.Errorf("it grants a socket of the host (%s); remove it, or pass --allow-host-sockets", sockets[0].Origin)
	}
	for _, rule := range p.Egress {
		for _, host := range rule.Hosts {
			prefix, _ := host.Pattern.Prefix()
			if (policy.Host(host.Pattern) == policy.Localhost || prefix.Addr().IsLoopback()) && !r.AllowLocalhost {
				return fmt.Errorf("it grants the host's loopback (%s); remove it, or pass --allow-localhost", host.Origin)
			}
		}
	}
	return nil
}

func within(name, dir string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}
