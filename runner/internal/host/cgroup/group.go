// Package cgroup creates, monitors and removes the cgroups of one sandbox, on cgroup v2, v1 or
// both. It sets limits only on the cgroups that it creates, and moves only the sandbox's
// processes.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
)

// Group is the cgroups of one sandbox.
type Group struct {
	// Unified is the cgroup v2 directory, if the sandbox has one.
	Unified *Dir
	// V1 holds a directory for each cgroup v1 hierarchy in use.
	V1 []*Dir
	// Why holds the reason for each controller that is needed and not in use.
	Unavailable map[Controller]string
	// InScope says that systemd removes the cgroups, and their counters, as soon as init has exited.
	InScope bool
	// oomEvent is set only if the memory controller is on cgroup v1.
	oomEvent *oomEvent
	events   []int
}

// Dir is one cgroup.
type Dir struct {
	Path        string
	Controllers []Controller
	// FD is the descriptor through which a process joins the cgroup: the directory in v2, and
	// the tasks file in v1.
	FD int
}

// Request describes the cgroups to create.
type Request struct {
	// Settings are cgroup v2 file names and values.
	Settings map[string]string
	// Parent is the cgroup under which to create them. If it is empty, Create chooses one.
	Parent string
	// Init is the pid of the sandbox's init, which may be moved into a systemd scope.
	Init int
	// Unified asks for a cgroup v2 directory even if no controller is available there.
	Unified bool
}

// Create creates cgroups for as many of the settings as this machine allows.
func Create(request Request) (*Group, error) {
	g := &Group{Unavailable: map[Controller]string{}}
	err := g.create(request)
	if err != nil {
		return nil, errors.Join(err, g.Remove())
	}
	return g, nil
}

func (g *Group) create(request Request) error {
	wanted := controllersFor(request.Settings)
	own := cgroupsOf("self")
	if request.Parent != "" {
		if err := g.useParent(request, &own, wanted); err != nil {
			return fmt.Errorf("cannot use the cgroup parent %s: %w", request.Parent, err)
		}
	} else if own.unified != "" {
		if err := g.chooseUnified(request, own.unified, wanted); err != nil {
			return err
		}
	}
	for _, controller := range wanted {
		parent := own.v1[controller.v1Name()]
		switch {
		case g.dirOf(controller) != nil:
		case parent != "":
			if err := g.addV1(parent, controller, request.Settings); err != nil {
				return err
			}
		case g.Unavailable[controller] == "":
			g.Unavailable[controller] = fmt.Sprintf("the %s controller is not available to this cgroup", controller)
		}
	}
	return nil
}

// controllersFor lists the controllers that have a limit to enforce.
func controllersFor(settings map[string]string) []Controller {
	return slices.DeleteFunc([]Controller{Memory, Pids, CPU, IO}, func(c Controller) bool {
		value := settings[string(c)+".max"]
		return !slices.ContainsFunc(strings.Fields(value), func(word string) bool {
			return !strings.HasSuffix(word, "max") && (c != CPU || !strings.HasPrefix(value, "max"))
		})
	})
}

func (g *Group) useParent(request Request, own *cgroupPaths, wanted []Controller) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(request.Parent, &stat); err != nil {
		return err
	}
	switch stat.Type {
	case unix.CGROUP2_SUPER_MAGIC:
		available := listedControllers(request.Parent, "cgroup.controllers", wanted)
		if err := enable(request.Parent, available); errors.Is(err, unix.EBUSY) {
			return fmt.Errorf("%w; a cgroup that contains processes cannot enable controllers for its children, so choose an empty one", err)
		} else if err != nil {
			return err
		}
		return g.addUnified(request.Parent, available, request.Settings)
	case unix.CGROUP_SUPER_MAGIC:
		for controller, dir := range own.v1 {
			var ours, parent unix.Stat_t
			if unix.Stat(dir, &ours) == nil && unix.Stat(request.Parent, &parent) == nil && ours.Dev == parent.Dev {
				own.v1[controller] = request.Parent
			}
		}
		return unix.Access(request.Parent, unix.W_OK)
	}
	return errors.New("it is not a cgroup; choose a directory beneath /sys/fs/cgroup")
}

func enable(dir string, controllers []Controller) error {
	have := listedControllers(dir, "cgroup.subtree_control", controllers)
	for _, controller := range controllers {
		if !slices.Contains(have, controller) {
			if err := write(dir, "cgroup.subtree_control", "+"+string(controller)); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseUnified creates the cgroup v2 directory under the caller's own cgroup if that enables
// controllers for its children, and otherwise in a new systemd scope.
func (g *Group) chooseUnified(request Request, own string, wanted []Controller) error {
	writable := unix.Access(own+"/cgroup.procs", unix.W_OK) == nil
	enabled := listedControllers(own, "cgroup.subtree_control", wanted)
	if writable && len(enabled) > 0 {
		return g.addUnified(own, enabled, request.Settings)
	}
	if available := listedControllers(own, "cgroup.controllers", wanted); len(available) > 0 {
		scope, err := delegatedScope(request.Init, wanted)
		if g.InScope = err == nil; g.InScope {
			return g.addUnified(scope, listedControllers(scope, "cgroup.subtree_control", wanted), request.Settings)
		}
		for _, controller := range available {
			g.Unavailable[controller] = fmt.Sprintf("cgroup %s delegates no controllers, and %v", own, err)
		}
	}
	if writable && request.Unified {
		return g.addUnified(own, nil, nil)
	}
	return nil
}

func (g *Group) addUnified(parent string, controllers []Controller, settings map[string]string) (err error) {
	if g.Unified, err = makeDir(parent); err != nil {
		return err
	}
	g.Unified.Controllers = controllers
	for name, value := range settings {
		controller, _, _ := strings.Cut(name, ".")
		if !slices.Contains(controllers, Controller(controller)) {
			continue
		}
		values := []string{value}
		if name == "io.max" {
			values = perDiskValues(value)
		}
		for _, value := range values {
			// A kernel without swap accounting has no such file, and no swap to limit.
			if err := write(g.Unified.Path, name, value); err != nil && (name != "memory.swap.max" || !errors.Is(err, fs.ErrNotExist)) {
				return err
			}
		}
	}
	g.Unified.FD, err = open(g.Unified.Path, ".", unix.O_PATH)
	return err
}

// perDiskValues returns the value once for each disk, prefixed with the disk's MAJOR:MINOR.
func perDiskValues(value string) []string {
	var values []string
	disks, _ := os.ReadDir("/sys/block")
	for _, disk := range disks {
		dir := "/sys/block/" + disk.Name()
		if number := strings.TrimSpace(read(dir, "dev")); number != "" && readCounter(dir, "size", "") > 0 && readCounter(dir, "hidden", "") == 0 {
			values = append(values, number+" "+value)
		}
	}
	return values
}

func (g *Group) dirOf(controller Controller) *Dir {
	for _, dir := range g.dirs() {
		if slices.Contains(dir.Controllers, controller) {
			return dir
		}
	}
	return nil
}

func (g *Group) dirs() []*Dir {
	if g.Unified == nil {
		return g.V1
	}
	return append([]*Dir{g.Unified}, g.V1...)
}

// Version returns the cgroup version that enforces a controller, or zero if none does.
func (g *Group) Version(controller Controller) int {
	switch dir := g.dirOf(controller); dir {
	case nil:
		return 0
	case g.Unified:
		return 2
	}
	return 1
}

// Mounts returns the directories to mount in the sandbox, keyed by their names beneath
// /sys/fs/cgroup, so that language runtimes can read their limits. The key for cgroup v2 is
// "".
func (g *Group) Mounts() map[string]string {
	views := map[string]string{}
	if g.Unified != nil && len(g.Unified.Controllers) > 0 {
		return map[string]string{"": g.Unified.Path}
	}
	for _, dir := range g.V1 {
		views[dir.Controllers[0].v1Name()] = dir.Path
	}
	return views
}

// Exceeded returns the quota for which the kernel has killed a process or refused a fork, if
// any.
func (g *Group) Exceeded() policy.QuotaName {
	if g.OOMKills() > 0 && g.ranOutOfMemory() {
		return policy.QuotaMemory
	}
	if dir := g.dirOf(Pids); dir != nil && readCounter(dir.Path, "pids.events", "max ") > 0 {
		return policy.QuotaProcesses
	}
	return ""
}

// OpenEvents opens the file that counts the memory controller's OOM kills, or the pids controller's refused forks.
// The controller must be in use. The descriptor is closed with the group.
func (g *Group) OpenEvents(controller Controller) (int, error) {
	name := string(controller) + ".events"
	if controller == Memory && g.Version(Memory) == 1 {
		name = "memory.oom_control"
	}
	fd, err := open(g.dirOf(controller).Path, name, unix.O_RDONLY)
	if err == nil {
		g.events = append(g.events, fd)
	}
	return fd, err
}

// PeakMemory returns the sandbox's peak memory use in bytes, or zero if it is unknown.
func (g *Group) PeakMemory() int64 {
	return g.memoryCounter("memory.max_usage_in_bytes", "memory.peak", "")
}

// memoryCounter reads a counter of the memory controller, whose files have different
// names in v1 and v2. It returns zero if the controller is not in use.
func (g *Group) memoryCounter(v1File, v2File, key string) int64 {
	switch g.Version(Memory) {
	case 1:
		return readCounter(g.dirOf(Memory).Path, v1File, key)
	case 2:
		return readCounter(g.dirOf(Memory).Path, v2File, key)
	}
	return 0
}
