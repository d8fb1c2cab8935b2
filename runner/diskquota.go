package runner

import (
	"errors"

	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

// checkDiskQuota warns of a disk quota that no write broker can enforce, and refuses a strict run.
func checkDiskQuota(c *config, plan *resolve.Plan, events *eventLog) error {
	const problem = "quota.disk is not enforced, because the write broker cannot run here"
	switch {
	case c.policy.Quota(policy.QuotaDisk).Unlimited || plan.Guards.Broker:
	case c.Strict:
		return optionerr.Wrap(errors.New("a strict run needs every quota to be enforced, but "+problem), optionerr.Strict)
	default:
		events.warn(problem)
	}
	return nil
}
