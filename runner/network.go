package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/proxy"
	"github.com/sbxc/sbxc/runner/internal/proxy/trust"
)

// network is the supervisor's side of the sandbox's network.
type network struct {
	// gate is nil for a policy without egress, published ports or secrets.
	gate *proxy.Proxy

	mu sync.Mutex
	// failures holds the messages about servers that have been given already.
	failures map[string]bool
}

// prepareNetwork runs once the files are planned, and before the launch is sent.
func (s *Sandbox) prepareNetwork(ctx context.Context, launch *protocol.Launch) error {
	plan := s.bundle.Network
	if plan.Ruleset == nil && len(plan.Listen) == 0 && len(s.policy.Secrets) == 0 {
		return nil
	}
	for _, rule := range s.policy.Egress {
		if !proxy.Speaks(rule.Protocol) {
			return fmt.Errorf("this runner cannot enforce protocol = %q (%s); upgrade sbxc, or remove the rule", rule.Protocol, rule.Origin)
		}
	}
	config, err := s.proxyConfig()
	if err != nil {
		return err
	}
	if s.network.gate, err = proxy.New(ctx, config); err != nil {
		return err
	}
	files := s.network.gate.Files
	if len(files) > 0 && config.Trust.Dir == "" {
		return errors.New("the sandbox has no place for the certificates that it must trust; leave /run, /dev or /tmp out of its grants and its state")
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !s.plan.Add(name, files[name]) {
			return fmt.Errorf("cannot put the certificates that the sandbox must trust at %s, since a grant hides that file", name)
		}
	}
	launch.Network = &plan
	return nil
}

func (s *Sandbox) proxyConfig() (proxy.Config, error) {
	config := proxy.Config{
		Decider: s.plan.Decider, Plan: s.bundle.Network, Layout: s.plan.Layout, Getenv: caller(s.options.Env).get, Environ: s.options.Env,
		Resolve: map[policy.Host][]netip.Addr{}, Roots: s.options.Roots, Trust: s.trustPlace(), DryRun: s.options.DryRun,
		Decided: s.decided, Failed: s.serverFailed,
		SecretUsed: func(name string, access policy.Access) {
			s.events.record(SecretUsed, policy.Access{Verb: policy.SendSecret, Name: name, Host: access.Host},
				fmt.Sprintf("secret %s went with %s", name, access))
		},
		QuotaReached: func(name policy.QuotaName) { s.stop(s.overQuota(name)) },
	}
	if s.options.Approve != nil {
		config.Approve = s.approve
	}
	for name, addresses := range s.options.Resolve {
		host, err := policy.ParseHost(name)
		if err != nil {
			return config, fmt.Errorf("cannot replace the lookup of %q: %w", name, err)
		}
		if _, address := host.Addr(); address || len(addresses) == 0 || slices.Contains(addresses, netip.Addr{}) {
			return config, fmt.Errorf("cannot replace the lookup of %q: it takes a name, and one address or more", name)
		}
		config.Resolve[host] = append(config.Resolve[host], addresses...)
	}
	return config, nil
}

// trustPlace finds a directory that holds none of the host's files, and the system's
// bundle of roots if the sandbox only reads it.
func (s *Sandbox) trustPlace() (place trust.Place) {
	for _, directory := range []string{"/run/sbxc", "/dev/sbxc", "/tmp/.sbxc"} {
		at := s.plan.Tree.At(directory)
		if backing := at.Region().Backing; at.Guard() == nil && (backing == policy.BackedByNothing || backing == policy.BackedByScratch) {
			place.Dir = directory
			break
		}
	}
	root, err := filepath.EvalSymlinks(cmp.Or(s.options.RootFS, "/"))
	if err != nil {
		return place
	}
	root = strings.TrimSuffix(root, "/")
	for _, name := range trust.SystemBundles() {
		// An image's link that leads out of it is not followed.
		if file, err := filepath.EvalSymlinks(root + name); err == nil && strings.HasPrefix(file, root+"/") {
			at := s.plan.Tree.At(file[len(root):])
			if region := at.Region(); at.Guard() == nil && region.Backing == policy.BackedByHost && region.Rights&^policy.MayExecute == policy.MayRead {
				place.Bundle = file[len(root):]
			}
			break
		}
	}
	return place
}

func (s *Sandbox) decided(access policy.Access, decision policy.Decision) {
	if decision.Effect == policy.Deny {
		s.events.deny(access, decision.Reason)
	} else {
		s.events.record(Allowed, access, fmt.Sprintf("%s (%s)", access, decision.Reason))
	}
}

func (s *Sandbox) approve(ctx context.Context, access policy.Access) bool {
	kind := Declined
	if s.options.Approve(ctx, access) {
		kind = Approved
	}
	s.events.record(kind, access, access.String())
	return kind == Approved
}

// serverFailed warns once of each failure, since a client often tries again.
func (s *Sandbox) serverFailed(access policy.Access, err error) {
	message := fmt.Sprintf("%s failed (%v)", access, err)
	n := &s.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.failures[message] {
		return
	}
	if n.failures == nil {
		n.failures = map[string]bool{}
	}
	if len(n.failures) < keptEvents {
		n.failures[message] = true
	}
	s.events.emit(Warning, message)
}

// networkDefaults returns variables that env.set may replace.
func (s *Sandbox) networkDefaults() map[string]string {
	if s.network.gate == nil {
		return nil
	}
	return s.network.gate.Env
}

// networkVariables returns variables that nothing may replace.
func (s *Sandbox) networkVariables() map[string]string {
	values, defaults := map[string]string{}, s.networkDefaults()
	if ours := defaults[trust.JavaOptions]; ours != "" {
		// Java takes the last of two settings, so the policy's own still win.
		values[trust.JavaOptions] = strings.TrimSpace(ours + " " + s.policyVariable(trust.JavaOptions))
	}
	for _, secret := range s.policy.Secrets {
		values[secret.Name] = defaults[secret.Name]
	}
	return values
}

// policyVariable returns the value that the policy sets or passes.
func (s *Sandbox) policyVariable(name string) string {
	for _, set := range s.bundle.Manifest.Env.Set {
		if set.Name == name {
			return set.Value
		}
	}
	if s.plan.Decider.Decide(policy.Access{Verb: policy.ReadEnv, Name: name}).Effect == policy.Allow {
		return caller(s.options.Env).get(name)
	}
	return ""
}

// serveNetwork takes the listeners that init opened.
func (s *Sandbox) serveNetwork(fds []int) error {
	files := make([]*os.File, len(fds))
	for i, fd := range fds {
		files[i] = os.NewFile(uintptr(fd), "sandbox socket")
	}
	return s.network.gate.Serve(files)
}

// closeNetwork runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) closeNetwork() {
	if g := s.network.gate; g != nil {
		g.Close()
		s.result.Usage.Upload, s.result.Usage.Download = g.Traffic()
	}
}
