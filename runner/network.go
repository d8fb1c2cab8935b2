package runner

import "github.com/sbxc/sbxc/runner/internal/wire"

// network is the supervisor's side of the sandbox's network.
type network struct{}

// prepareNetwork runs once the files are planned, and before the launch is sent.
func (s *Sandbox) prepareNetwork(*wire.Launch) error { return nil }

// networkDefaults gives variables that env.set may replace.
func (s *Sandbox) networkDefaults() map[string]string { return nil }

// networkVariables gives variables that nothing may replace.
func (s *Sandbox) networkVariables() map[string]string { return nil }

// serveNetwork takes the listeners that init opened.
func (s *Sandbox) serveNetwork([]int) error { return nil }

// closeNetwork runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) closeNetwork() {}
