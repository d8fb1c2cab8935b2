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

const scopePatience = 5 * time.Second

// delegatedScope has systemd move a process into a new scope whose cgroup is ours to
// divide, and gives that cgroup, emptied and with its controllers enabled. It calls
// systemd's own busctl, which spares every launch the start-up of a D-Bus library.
func delegatedScope(pid int, wanted []Controller) (string, error) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return "", errors.New("systemd is not running")
	}
	manager := "--user"
	if os.Geteuid() == 0 {
		manager = "--system"
	}
	ctx, cancel := context.WithTimeout(context.Background(), scopePatience)
	defer cancel()
	unit := fmt.Sprintf("sbxc-%d-%x.scope", pid, rand.Uint32())
	// The path is fixed, since PATH may hold a directory that a workload can write.
	out, err := exec.CommandContext(ctx, "/usr/bin/busctl", manager, "--quiet", "call",
		"org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
		"StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", "4",
		"PIDs", "au", "1", strconv.Itoa(pid), "Delegate", "b", "true",
		"CollectMode", "s", "inactive-or-failed", "Description", "s", "sbxc sandbox", "0").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("systemd made no scope (%w: %s)", err, bytes.TrimSpace(out))
	}
	// The call only queues the job.
	scope := placesOf(strconv.Itoa(pid)).unified
	for ; path.Base(scope) != unit; scope = placesOf(strconv.Itoa(pid)).unified {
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
	return scope, enable(scope, listed(scope, "cgroup.controllers", wanted))
}
