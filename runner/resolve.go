package runner

import (
	"fmt"

	"github.com/sbxc/sbxc/compile/bundle"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// Resolve lays a bundle's policy over this machine, as [Start] does with the same options.
// It creates nothing and starts nothing, and needs neither [Init] nor a command. The error
// says why a run would be refused.
func Resolve(b *bundle.Bundle, options Options) (*Resolution, error) {
	c, err := newConfig(b, options)
	if err != nil {
		return nil, err
	}
	plan, err := resolvePlan(c)
	if err != nil {
		return nil, err
	}
	resolution := newResolution(plan)
	_, err = checkBackend(c, plan, "", func(warning string) { resolution.Warnings = append(resolution.Warnings, warning) })
	if err != nil {
		return nil, err
	}
	return resolution, nil
}

func checkBackend(c *config, plan *resolve.Plan, command string, warn func(string)) (config []byte, err error) {
	return c.backend.Check(backend.Request{
		Policy: c.policy, Plan: plan, Command: command, Path: c.getenv("PATH"), Warn: warn,
		Accel: string(c.Accel), GuestDir: c.Guest, HasImage: c.RootFS != "",
	})
}

func resolvePlan(c *config) (*resolve.Plan, error) {
	traits := c.backend.Traits()
	plan, err := resolve.Make(resolve.Request{
		Manifest: &c.bundle.Manifest, Home: c.getenv("HOME"), Workspace: c.Workspace, StateDir: c.stateDir, Path: c.getenv("PATH"),
		PolicyFile: c.PolicyFile, Tenant: c.Tenant,
		Protect: c.Protect, Deny: c.Deny, AllowHome: c.AllowHome, Image: c.RootFS, AsRoot: traits.MapToRoot, Staged: c.DryRun || c.Review != nil,
		MaskSockets: c.landlockABI < landlock.SocketABI || traits.NoLandlock && len(c.policy.Network.Sockets) > 0,
	})
	if err != nil {
		return nil, err
	}
	for _, m := range plan.Files.Mounts {
		// An older Landlock cannot refuse ioctl on a device.
		if c.landlockABI < landlock.DeviceABI && m.Devices && !m.System && !m.Rights.Has(policy.MayWrite) {
			return nil, fmt.Errorf("this kernel cannot refuse ioctl on the readable device %s; grant it in paths.write, or use Linux 6.10 or later", m.Path)
		}
	}
	return plan, nil
}
