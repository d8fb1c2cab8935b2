package cgroup

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/hostpath"
)

// Controller is a cgroup controller, by its name in cgroup v2.
type Controller string

// The controllers that enforce quotas.
const (
	Memory Controller = "memory"
	Pids   Controller = "pids"
	CPU    Controller = "cpu"
	IO     Controller = "io"
)

// v1Name returns the controller's name in cgroup v1.
func (c Controller) v1Name() string {
	if c == IO {
		return "blkio"
	}
	return string(c)
}

// cgroupPaths holds the directories of one process's cgroups.
type cgroupPaths struct {
	// unified is empty where cgroup v2 is not mounted.
	unified string
	// v1 is keyed by controller name.
	v1 map[string]string
}

// cgroupsOf finds the cgroups of a process, which is named as in /proc: by its pid, or "self".
func cgroupsOf(process string) cgroupPaths {
	found := cgroupPaths{v1: map[string]string{}}
	membership, _ := os.ReadFile("/proc/" + process + "/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	cgroupOf := map[string]string{}
	for line := range strings.Lines(string(membership)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				cgroupOf[controller] = fields[2]
			}
		}
	}
	for line := range strings.Lines(string(mounts)) {
		before, after, ok := strings.Cut(line, " - cgroup")
		if !ok {
			continue
		}
		mount, kind := strings.Fields(before), strings.Fields("cgroup"+after)
		if len(mount) < 5 || len(kind) < 3 {
			continue
		}
		locate := func(controller string) string {
			root := hostpath.Unescape(mount[3])
			if own, ok := cgroupOf[controller]; ok && policy.Within(own, root) {
				return path.Join(hostpath.Unescape(mount[4]), strings.TrimPrefix(own, root))
			}
			return ""
		}
		if kind[0] == "cgroup2" && found.unified == "" {
			found.unified = locate("")
		}
		for controller := range strings.SplitSeq(kind[2], ",") {
			if kind[0] == "cgroup" && found.v1[controller] == "" {
				found.v1[controller] = locate(controller)
			}
		}
	}
	return found
}

// listedControllers returns those of the wanted controllers that a cgroup v2 file lists.
func listedControllers(dir, file string, wanted []Controller) []Controller {
	names := strings.Fields(read(dir, file))
	return slices.DeleteFunc(slices.Clone(wanted), func(c Controller) bool { return !slices.Contains(names, string(c)) })
}
