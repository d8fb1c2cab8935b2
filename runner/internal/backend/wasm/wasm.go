// Package wasm is the back end for WASI modules. Its guest is the wazero engine, which is
// confined like any native command, so the module sees the same files.
package wasm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/host/quota"
	"github.com/sbxc/sbxc/runner/internal/protocol"
	"github.com/sbxc/sbxc/runner/internal/resolve"
)

const name = "wazero"

// The engine needs this much beside what the module uses.
const (
	engineMemory  = 256 << 20
	engineThreads = 16
	engineFiles   = 8
)

// Backend implements [backend.Backend].
type Backend struct{}

// config holds the limit on the module's linear memory. Zero means no limit.
type config struct{ Memory int64 }

// Traits implements [backend.Backend].
func (Backend) Traits() backend.Traits { return backend.Traits{Name: name, Isolation: policy.Wasm} }

// Budget implements [backend.Backend]. A module cannot start processes, so only the
// engine's threads count.
func (Backend) Budget(quota policy.QuotaName, limit int64) int64 {
	switch quota {
	case policy.QuotaMemory:
		return limit + engineMemory
	case policy.QuotaProcesses:
		return engineThreads
	}
	return limit
}

// Check implements [backend.Backend].
func (Backend) Check(r backend.Request) ([]byte, error) {
	if r.Command != "" {
		if err := checkModule(r); err != nil {
			return nil, err
		}
	}
	if p := r.Policy; len(p.Egress)+len(p.Network.Listen)+len(p.Network.Sockets) > 0 {
		r.Warn("WASI preview 1 has no way to connect or listen, so the module cannot use the policy's network")
	}
	return protocol.Encode(&config{quota.Limit(r.Policy, policy.QuotaMemory)}), guest.CheckPlan(r.Plan, name)
}

// checkModule makes the checks on the module that execve makes on a program.
func checkModule(r backend.Request) error {
	module := r.Command
	if !filepath.IsAbs(module) {
		module = "./" + module
	}
	file := r.Plan.FindOnHost(module)
	if file == "" {
		return &resolve.CommandError{NotFound: true, Err: fmt.Errorf(`%s: no such module; under isolation = "wasm" the command is the path of a .wasm file`, r.Command)}
	}
	if !r.Plan.Decider.Decide(policy.Access{Verb: policy.Exec, Path: policy.Path(file)}).ReachesHost() {
		return r.Plan.ExplainHidden(r.Command, file)
	}
	return nil
}

// Prepare implements [backend.Backend].
func (Backend) Prepare(launch *protocol.Launch) error {
	c, err := protocol.Decode[config](launch.Backend.Config)
	if err != nil {
		return err
	}
	if launch.OpenFiles > 0 {
		launch.OpenFiles += engineFiles
	}
	return guest.Install(launch, *c, guest.Visible)
}

// Start starts the engine. It gets none of the module's variables, since one such as
// LD_PRELOAD would run native code.
func (Backend) Start(s *backend.Sandbox) (backend.Started, error) {
	spec, err := guest.SpecOf[config](s.Launch)
	if err != nil {
		return backend.Started{}, err
	}
	reports, err := guest.NewPipe()
	if err != nil {
		return backend.Started{}, err
	}
	command := spec.CommandWith("engine")
	pid, err := s.Workload.StartProgram(s.Handles, command[0], command, []string{"GOMAXPROCS=2"}, reports.WriteEnd)
	return backend.Started{PID: pid, Outcome: func() *protocol.Ended { return reports.Collect().Ended }}, err
}

// RunGuest runs the command as a WASI module.
func (Backend) RunGuest([]string) int {
	status := statusUnusable
	spec, err := guest.ReadSpec[config]()
	if err == nil {
		status, err = module{process: spec.Workload.Process, maxMemory: spec.Config.Memory, exhausted: exitOverQuota}.run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sbxc:", plain.Line(err.Error()))
	}
	return status
}

func exitOverQuota() {
	guest.WriteReport(guest.ReportsFD, protocol.Report{Ended: &protocol.Ended{Quota: policy.QuotaMemory}})
	os.Exit(1)
}

// Open implements [backend.Backend].
func (Backend) Open(*backend.Sandbox, backend.Reporter) (backend.Commands, error) {
	return nil, errors.New("a session cannot run under WebAssembly; use sbxc run for each command")
}
