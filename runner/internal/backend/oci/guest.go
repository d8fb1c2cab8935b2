package oci

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
)

// After its reports pipe the guest inherits the Landlock ruleset, and then the files
// through which it joins its cgroups.
const (
	landlockFD    = guest.ReportsFD + 1
	firstCgroupFD = guest.ReportsFD + 2
)

// RunGuest applies the layers that a runtime knows nothing of, and executes the command.
// The runtime has dropped the capabilities. The argument is the number of cgroup files, or [roleHolder].
func (b Backend) RunGuest(args []string) int {
	if err := checkPropagation(); err != nil {
		return guest.Fail(guest.ReportsFD, fmt.Errorf("this version of %s %w; use another runtime", b.name, err))
	}
	if args[0] == roleHolder {
		holdContainer()
	}
	return guest.Fail(guest.ReportsFD, execCommand(args[0]))
}

func execCommand(cgroupCount string) error {
	spec, err := guest.ReadSpec[config]()
	if err != nil {
		return err
	}
	count, err := strconv.Atoi(cgroupCount)
	if err != nil {
		return err
	}
	if spec.Workload.Terminal {
		if err := confine.SetControllingTerminal(0); err != nil {
			return err
		}
	}
	script := new(spawn.Script)
	script.Call("close other descriptors", unix.SYS_CLOSE_RANGE, guest.ReportsFD, uintptr(^uint32(0)), unix.CLOSE_RANGE_CLOEXEC)
	for i := range count {
		confine.JoinCgroups(script, []int{firstCgroupFD + i})
	}
	guest.WriteStarted(guest.ReportsFD)
	return spec.Workload.Exec(script, landlockFD)
}

// checkPropagation makes sure that a mask which init mounts later appears here too.
func checkPropagation() error {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return fmt.Errorf("hides the mount table (%w)", err)
	}
	for line := range strings.Lines(string(table)) {
		// The fifth field is the mount point. The seventh is "-" if the mount has no peer
		// group and no master.
		fields := strings.Fields(line)
		if len(fields) > 6 && fields[6] == "-" && fields[4] != "/" && !policy.Within(fields[4], "/dev") {
			return fmt.Errorf("does not propagate the sandbox's guards to %s", fields[4])
		}
	}
	return nil
}
