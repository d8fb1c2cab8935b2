package runner

import "context"

// admission is what a run holds from being let in.
type admission struct{}

// checkIn makes the input checks and takes a place in each pool, before anything starts.
func (s *Sandbox) checkIn(context.Context) error {
	if p := s.policy; p.Input != nil {
		return unenforced("input", p.Input.Origin)
	} else if p.Output != nil {
		return unenforced("output", p.Output.Origin)
	} else if limit := p.Quota("output"); !limit.Unlimited {
		return unenforced("quota.output", limit.Origin)
	} else if len(p.Pools) > 0 {
		return unenforced("pool", p.Pools[0].Origin)
	}
	return nil
}

// checkOut runs once the sandbox is gone, whether or not it started.
func (s *Sandbox) checkOut() {}
