package runner

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

func (s *Sandbox) underVisor() bool { return s.guest != nil && s.guest.Engine == protocol.Runsc }

// fitVisor refuses what gVisor, which has no Landlock, cannot enforce.
func (s *Sandbox) fitVisor() error {
	p := s.policy
	if p.Programs != nil {
		return fmt.Errorf("gVisor cannot enforce programs (%s), since it lets whatever may be mapped be started; remove programs, or use the default isolation", p.Origin)
	}
	emulated := func(abs string) bool {
		return slices.ContainsFunc([]string{"/proc", "/sys", "/dev"}, func(top string) bool { return policy.Within(abs, top) }) && !policy.Within(abs, "/dev/shm")
	}
	for _, rule := range p.Paths {
		if emulated(s.plan.Layout.Resolve(rule.Path)) {
			return fmt.Errorf("gVisor has a /proc, /sys and /dev of its own, so it cannot enforce %s (%s); remove that entry", rule, rule.Origin)
		}
	}
	for _, region := range s.plan.Tree.Regions() {
		if region.Backing == policy.BackedByHost && !region.Grants[0].System && region.Rights&(policy.MayWrite|policy.MayDelete) == policy.MayWrite {
			s.guest.KeepFiles = true
		}
	}
	if s.guest.KeepFiles {
		s.events.warn("without file_delete, nothing can be removed or renamed under gVisor, not even in scratch")
	}
	s.guest.HostNetwork, s.guest.HostSockets = len(p.Egress)+len(p.Network.Listen) > 0, len(p.Network.Sockets) > 0
	return nil
}

// pipeRegularFiles has streams that are files copied through pipes. gVisor reads and
// writes a file from its start, whatever the descriptor's offset.
func (o *Options) pipeRegularFiles() {
	out, errors := regularFile(o.Stdout), regularFile(o.Stderr)
	if regularFile(o.Stdin) != nil {
		o.Stdin = struct{ io.Reader }{o.Stdin}
	}
	if out != nil {
		o.Stdout = struct{ io.Writer }{o.Stdout}
	}
	if errors != nil && out != nil && os.SameFile(out, errors) {
		o.Stderr = o.Stdout
	} else if errors != nil {
		o.Stderr = struct{ io.Writer }{o.Stderr}
	}
}

func regularFile[Stream any](stream Stream) os.FileInfo {
	if file, ok := any(stream).(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info
		}
	}
	return nil
}
