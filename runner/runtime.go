package runner

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// Runtime is an OCI runtime that runs the command inside the sandbox's namespaces.
type Runtime string

// The runtimes. Runsc is gVisor.
const (
	Runc  Runtime = "runc"
	Crun  Runtime = "crun"
	Runsc Runtime = "runsc"
)

// What an engine that shares the workload's cgroup may use on top of the quotas.
const (
	visorMemory  = 64 << 20
	engineMemory = 256 << 20
	// gVisor has threads of its own, and dozens for each process of the workload's.
	visorThreads, visorThreadsEach = 512, 64
	engineThreads                  = 16
)

// chooseGuest decides what starts the workload, and refuses a boundary that is weaker
// than the policy's isolation.
func (s *Sandbox) chooseGuest() (err error) {
	p, runtime := s.policy, s.options.Runtime
	if runtime == "" && p.Isolation == policy.GVisor {
		runtime = Runsc
	}
	boundary := policy.Process
	switch {
	case runtime == "" && p.Isolation == policy.Wasm:
		boundary, s.guest = policy.Wasm, &protocol.Guest{Engine: protocol.Wazero, Watchdog: protocol.Watchdog{Memory: limitOf(p, policy.QuotaMemory)}}
	case runtime == Runsc:
		boundary, s.guest = policy.GVisor, &protocol.Guest{Engine: protocol.Runsc, Watchdog: protocol.Watchdog{Processes: limitOf(p, policy.QuotaProcesses)}}
	case runtime == Runc || runtime == Crun:
		s.guest = &protocol.Guest{Engine: protocol.Engine(runtime)}
	case runtime != "":
		return fmt.Errorf("unknown runtime %q; choose runc, crun or runsc", runtime)
	}
	switch {
	case p.Isolation == policy.MicroVM:
		return fmt.Errorf(`run has no boundary that meets isolation = "microvm" (%s); export the policy with compile --target kubernetes, which asks for Kata`, p.Origin)
	case !boundary.Meets(p.Isolation):
		return fmt.Errorf("%s does not meet isolation = %q (%s); leave out --runtime", runtime, p.Isolation, p.Origin)
	case s.guest == nil:
		return nil
	case s.options.Trace || s.options.Observe != nil:
		return fmt.Errorf("a workload under %s cannot be traced; trace it under a policy with the default isolation, and no --runtime", s.guest.Engine)
	}
	if s.underVisor() {
		s.options.pipeRegularFiles()
	}
	if s.enforcement.Runtime = string(s.guest.Engine); s.guest.OCI() {
		s.guest.Runtime, err = findRuntime(runtime, caller(s.options.Env).get("PATH"))
	}
	return err
}

func findRuntime(runtime Runtime, path string) (string, error) {
	for _, directory := range append(filepath.SplitList(path), "/usr/bin", "/usr/sbin") {
		file := filepath.Join(directory, string(runtime))
		if info, err := os.Stat(file); err == nil && filepath.IsAbs(file) && info.Mode().IsRegular() && unix.Access(file, unix.X_OK) == nil {
			return filepath.EvalSymlinks(file)
		}
	}
	return "", fmt.Errorf("%s is not on PATH; install it (on Debian and Ubuntu: apt install %[1]s)", runtime)
}

// withEngine returns a quota's limit for the cgroup or the watchdog, which may count an
// engine beside the workload.
func (s *Sandbox) withEngine(name policy.QuotaName) int64 {
	limit := limitOf(s.policy, name)
	switch {
	case limit == 0 || s.guest == nil:
	case name == policy.QuotaMemory:
		limit += map[protocol.Engine]int64{protocol.Runsc: visorMemory, protocol.Wazero: engineMemory}[s.guest.Engine]
	case name == policy.QuotaProcesses && s.underVisor():
		// The kernel takes no limit above its own.
		limit = min(limit*visorThreadsEach+visorThreads, 4<<20)
	case name == policy.QuotaProcesses && !s.guest.OCI():
		limit = engineThreads
	}
	return limit
}

func (s *Sandbox) cgroupSettings() map[string]string {
	settings := s.bundle.Cgroup.Files
	for file, name := range map[string]policy.QuotaName{"memory.max": policy.QuotaMemory, "pids.max": policy.QuotaProcesses} {
		if limit := s.withEngine(name); limit != limitOf(s.policy, name) {
			settings = maps.Clone(settings)
			settings[file] = strconv.FormatInt(limit, 10)
		}
	}
	return settings
}

// prepareGuest runs once the files are planned.
func (s *Sandbox) prepareGuest(launch *protocol.Launch) (err error) {
	switch launch.Guest = s.guest; {
	case s.guest == nil:
		return nil
	case !s.guest.OCI():
		err = s.checkModule()
	case s.policy.NoSystem:
		err = fmt.Errorf("%s needs the /proc and /dev of the system base; remove system = false", s.guest.Engine)
	case s.plan.Tree.At("/").Region().Backing == policy.BackedByHost:
		err = fmt.Errorf("%s cannot guard a grant of /; grant the directories beneath it", s.guest.Engine)
	case s.plan.Decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(s.guest.Runtime)}).ReachesHost():
		err = fmt.Errorf("the policy can change %s, which runs outside the sandbox; take its directory off PATH", s.guest.Runtime)
	case s.underVisor():
		// gVisor does not survive being paused from outside.
		s.guest.Watchdog.Millicores, launch.Watchdog.Millicores = launch.Watchdog.Millicores, 0
		err = s.fitVisor()
	}
	if err != nil {
		return err
	}
	return s.plan.AddGuest(s.guest)
}

// checkModule makes the checks that execve would.
func (s *Sandbox) checkModule() error {
	command := s.options.Args[0]
	file := s.plan.OnHost(map[bool]string{false: "./"}[filepath.IsAbs(command)] + command)
	if file == "" {
		return &StartError{Cause: NotFound, Err: fmt.Errorf(`%s: no such module; under isolation = "wasm" the command is the path of a .wasm file`, command)}
	}
	if !s.plan.Decider.Decide(policy.Access{Verb: policy.Exec, Path: policy.Path(file)}).ReachesHost() {
		return s.notPermitted(file, "it does not exist in the sandbox")
	}
	if len(s.policy.Egress)+len(s.policy.Network.Listen)+len(s.policy.Network.Sockets) > 0 {
		s.events.warn("WASI preview 1 has no way to connect or listen, so the module cannot use the policy's network")
	}
	return nil
}
