// Package registry holds the table of back ends, and chooses one for a policy.
package registry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/internal/base/optionerr"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/gvisor"
	"github.com/sbxc/sbxc/runner/internal/backend/microvm"
	"github.com/sbxc/sbxc/runner/internal/backend/native"
	"github.com/sbxc/sbxc/runner/internal/backend/oci"
	"github.com/sbxc/sbxc/runner/internal/backend/wasm"
)

// backends is in order of preference: a policy gets the first that meets its isolation.
var backends = []backend.Backend{
	native.Backend{},
	oci.Runc,
	oci.Crun,
	gvisor.Backend{},
	microvm.QEMU,
	wasm.Backend{},
}

// Named returns the back end that has a name, or nil.
func Named(name string) backend.Backend {
	return find(func(t backend.Traits) bool { return t.Name == name })
}

// Choose returns the back end for a policy: the runtime that the caller named, or without
// one the first that meets the policy's isolation. It never returns a weaker one.
func Choose(p *policy.Policy, runtime string) (backend.Backend, error) {
	named := Named(runtime)
	if runtime != "" && (named == nil || !named.Traits().Runtime) {
		return nil, fmt.Errorf("unknown runtime %q; choose %s", runtime, runtimeNames())
	}
	first := find(func(t backend.Traits) bool { return t.Isolation.Meets(p.Isolation) })
	switch {
	case first == nil:
		return nil, fmt.Errorf("the runner has no back end that meets isolation = %q (%s)", p.Isolation, p.Origin)
	case named != nil && !named.Traits().Isolation.Meets(p.Isolation):
		return nil, optionerr.Wrap(fmt.Errorf("%s does not meet isolation = %q (%s); leave the choice of runtime to sbxc", runtime, p.Isolation, p.Origin), optionerr.Runtime)
	}
	return cmp.Or(named, first), nil
}

func find(matches func(backend.Traits) bool) backend.Backend {
	if i := slices.IndexFunc(backends, func(b backend.Backend) bool { return matches(b.Traits()) }); i >= 0 {
		return backends[i]
	}
	return nil
}

func runtimeNames() string {
	var names []string
	for _, b := range backends {
		if traits := b.Traits(); traits.Runtime {
			names = append(names, traits.Name)
		}
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
