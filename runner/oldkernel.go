package runner

import (
	"fmt"
	"io"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/initproc/landlock"
)

// fitLandlock makes up for what an older Landlock lacks, or refuses the run.
func (s *Sandbox) fitLandlock() error {
	abi := s.enforcement.LandlockABI
	// The file's mount is the host's, and /dev/stdin leads to it.
	if abi < landlock.TruncateABI && regularFile(s.options.Stdin) != nil {
		s.options.Stdin = struct{ io.Reader }{s.options.Stdin}
	}
	for _, m := range s.plan.Files.Mounts {
		if abi < landlock.DeviceABI && m.Devices && !m.System && !m.Rights.Has(policy.MayWrite) {
			return fmt.Errorf("this kernel cannot keep %s from being controlled once it may be read; grant it in paths.write, or use Linux 6.10 or later", m.Path)
		}
	}
	return nil
}
