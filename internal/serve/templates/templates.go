//go:build linux

// Package templates loads the policies that clients may ask for by name, and refuses those that would let one tenant
// reach another.
package templates

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbxc/sbxc/internal/launch"
	"github.com/sbxc/sbxc/policy"
)

// defaultDisk bounds the sandboxes of a template that does not state quota.disk, since all tenants share one disk.
var defaultDisk = policy.Limit{Value: 2 << 30, Text: "2GiB"}

// Template is a policy or a bundle of the directory.
type Template struct {
	Name string
	// Launcher is nil if the template is refused.
	*launch.Launcher
}

// Load loads each NAME.sbx and each bundle in a directory, in the order of their names. The request's workspace must be an
// empty one. A template that is refused is logged with the reason, and at least one must not be.
func Load(dir string, request launch.Request, rules Rules, log *slog.Logger) ([]Template, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("--policies: %w", err)
	}
	var all []Template
	var refusals []error
	paths := map[string]string{}
	for _, entry := range entries {
		request.Ref = filepath.Join(dir, entry.Name())
		name, isPolicy := strings.CutSuffix(entry.Name(), ".sbx")
		if _, err := os.Stat(filepath.Join(request.Ref, "manifest.json")); err != nil && !isPolicy || strings.HasPrefix(entry.Name(), ".") {
			continue
		} else if other := paths[name]; other != "" {
			return nil, fmt.Errorf("both %s and %s would be the template %s; move one away", other, request.Ref, name)
		}
		paths[name] = request.Ref
		launcher, err := prepare(request, rules)
		if all = append(all, Template{name, launcher}); err != nil {
			refusals = append(refusals, fmt.Errorf("the template %s is refused: %w", name, err))
			continue
		}
		for _, quota := range []policy.QuotaName{policy.QuotaMemory, policy.QuotaCPU, policy.QuotaProcesses, policy.QuotaDisk} {
			if launcher.Policy().Quota(quota).Unlimited {
				log.Warn(fmt.Sprintf("one tenant can use up what all share; set quota.%s", quota), "template", name)
			}
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no template; add a policy such as base.sbx, or a bundle", dir)
	} else if len(refusals) == len(all) {
		return nil, errors.Join(refusals...)
	}
	for _, refusal := range refusals {
		log.Error(refusal.Error())
	}
	return all, nil
}

func prepare(request launch.Request, rules Rules) (*launch.Launcher, error) {
	launcher, err := launch.Prepare(request)
	if err != nil {
		return nil, err
	}
	resolution, err := launcher.Resolve()
	if err != nil {
		return nil, err
	} else if err := rules.Check(launcher.Policy(), resolution); err != nil {
		return nil, err
	}
	launcher.DefaultQuota(policy.QuotaDisk, defaultDisk)
	return launcher, nil
}
