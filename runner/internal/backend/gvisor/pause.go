package gvisor

import (
	"time"

	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/backend/oci"
)

// A pause also fails while gVisor exits, so a failure counts only if it lasts for pauseGrace.
const pauseGrace, pauseRetry = 2 * time.Second, 20 * time.Millisecond

// Pause implements [backend.Pauser]. gVisor does not survive SIGSTOP from outside. Inside, it sends SIGHUP to an
// orphaned process group whenever one member ends while another is stopped.
func (Backend) Pause(s *backend.Sandbox, paused bool) error {
	spec, err := guest.SpecOf[config](s.Launch)
	if err != nil {
		return err
	}
	runsc, command := oci.Invocation{Program: spec.Config.Program, GlobalFlags: flags(spec.Config)}, "resume"
	if paused {
		command = "pause"
	}
	for deadline := time.Now().Add(pauseGrace); !hasExited(oci.FirstProcess(s)); time.Sleep(pauseRetry) {
		if err := runsc.Control(s, command); err == nil || time.Now().After(deadline) {
			return err
		}
	}
	return nil
}
