package cgroup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const scopeTimeout = 5 * time.Second

// delegatedScope asks systemd to move a process into a new scope with Delegate=yes. It moves
// the process on to a child cgroup, enables the scope's controllers, and returns the scope's
// directory. It runs busctl, because a D-Bus library would add to the start-up time of every
// launch.
func delegatedScope(pid int, wanted []Controller) (string, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return "", errors.New("systemd is not running")
	}
	manager := "--user"
	if os.Geteuid() == 0 {
		manager = "--system"
	}
	ctx, cancel := context.WithTimeout(context.Background(), scopeTimeout)
	defer cancel()
	unit := fmt.Sprintf("sbxc-%d-%x.scope", pid, rand.Uint32())
	// The path is fixed, since PATH may hold a directory that a workload can write.
	out, err := exec.CommandContext(ctx, "/usr/bin/busctl", manager, "--quiet", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4",
		"PIDs", "au", "1", strconv.Itoa(pid), "Delegate", "b", "true",
		"CollectMode", "s", "inactive-or-failed", "Description", "s", "sbxc sandbox", "0").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("systemd could not create a scope (%w: %s)", err, bytes.TrimSpace(out))
	}
	// The call only queues the job.
	scope := cgroupsOf(strconv.Itoa(pid)).unified
	for ; path.Base(scope) != unit; scope = cgroupsOf(strconv.Itoa(pid)).unified {
		if ctx.Err() != nil {
			return "", errors.New("systemd did not start the scope in time")
		}
		time.Sleep(500 * time.Microsecond)
	}
	if err := unix.Mkdir(scope+"/init", 0o755); err != nil {
		return "", fmt.Errorf("the scope %s is not delegated (%w)", scope, err)
	}
	if err := write(scope+"/init", "cgroup.procs", strconv.Itoa(pid)); err != nil {
		return "", err
	}
	return scope, enable(scope, listedControllers(scope, "cgroup.controllers", wanted))
}
