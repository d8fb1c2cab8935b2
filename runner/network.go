package runner

import "github.com/sbxc/sbxc/runner/internal/wire"

// network is the supervisor's side of the sandbox's network.
type network struct{}

// prepareNetwork runs once the files are planned, and before the launch is sent.
func (s *Sandbox) prepareNetwork(*wire.Launch) error {
	if p := s.policy; len(p.Egress) > 0 {
		return unenforced("egress", p.Egress[0].Origin)
	} else if len(p.Network.Listen) > 0 {
		return unenforced("network.listen", p.Network.Listen[0].Origin)
	} else if len(p.Secrets) > 0 {
		return unenforced("secret", p.Secrets[0].Origin)
	}
	return nil
}

// networkDefaults gives variables that env.set may replace.
func (s *Sandbox) networkDefaults() map[string]string { return nil }

// networkVariables gives variables that nothing may replace.
func (s *Sandbox) networkVariables() map[string]string { return nil }

// serveNetwork takes the listeners that init opened.
func (s *Sandbox) serveNetwork([]int) error { return nil }

// closeNetwork runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) closeNetwork() {}
