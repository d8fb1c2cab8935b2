// Package cgroup makes, watches and removes the cgroups of one sandbox, on cgroup
// v2, v1 or both. It changes no cgroup but its own, and moves no process of others.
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
	// Why says, for each controller that was wanted and is not in use, why not.
	Why map[Controller]string
}

// Dir is one cgroup.
type Dir struct {
	Path        string
	Controllers []Controller
	// FD is how a process joins: open on the directory in v2, on tasks in v1.
	FD int
}

// Request describes the cgroups to make.
type Request struct {
	// Settings are cgroup v2 file names and values.
	Settings map[string]string
	// Parent is the cgroup to make children of, or empty to choose one.
	Parent string
	// Init is the sandbox's init, which may be moved into a systemd scope.
	Init int
	// Unified asks for a cgroup v2 directory even if it has no controller to offer.
	Unified bool
}

// Create makes cgroups for as many of the settings as this machine allows.
func Create(request Request) (*Group, error) {
	g := &Group{Why: map[Controller]string{}}
	err := g.create(request)
	if err != nil {
		return nil, errors.Join(err, g.Remove())
	}
	return g, nil
}

func (g *Group) create(request Request) error {
	wanted := wantedBy(request.Settings)
	own := placesOf("self")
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
		case g.Why[controller] == "":
			g.Why[controller] = fmt.Sprintf("the %s controller is not available to this cgroup", controller)
		}
	}
	return nil
}

// wantedBy lists the controllers that have a limit to enforce.
func wantedBy(settings map[string]string) []Controller {
	return slices.DeleteFunc([]Controller{Memory, Pids, CPU, IO}, func(c Controller) bool {
		value := settings[string(c)+".max"]
		return !slices.ContainsFunc(strings.Fields(value), func(word string) bool {
			return !strings.HasSuffix(word, "max") && (c != CPU || !strings.HasPrefix(value, "max"))
		})
	})
}

func (g *Group) useParent(request Request, own *places, wanted []Controller) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(request.Parent, &stat); err != nil {
		return err
	}
	switch stat.Type {
	case unix.CGROUP2_SUPER_MAGIC:
		offered := listed(request.Parent, "cgroup.controllers", wanted)
		if err := enable(request.Parent, offered); errors.Is(err, unix.EBUSY) {
			return fmt.Errorf("%w; a cgroup that holds processes cannot give controllers to its children, so name an empty one", err)
		} else if err != nil {
			return err
		}
		return g.addUnified(request.Parent, offered, request.Settings)
	case unix.CGROUP_SUPER_MAGIC:
		for controller, directory := range own.v1 {
			var ours, given unix.Stat_t
			if unix.Stat(directory, &ours) == nil && unix.Stat(request.Parent, &given) == nil && ours.Dev == given.Dev {
				own.v1[controller] = request.Parent
			}
		}
		return unix.Access(request.Parent, unix.W_OK)
	}
	return errors.New("it is not a cgroup; name a directory beneath /sys/fs/cgroup")
}

func enable(directory string, controllers []Controller) error {
	have := listed(directory, "cgroup.subtree_control", controllers)
	for _, controller := range controllers {
		if !slices.Contains(have, controller) {
			if err := write(directory, "cgroup.subtree_control", "+"+string(controller)); err != nil {
				return err
			}
		}
	}
	return nil
}

// chooseUnified takes a child of the caller's own cgroup where that has controllers,
// and otherwise a systemd scope.
func (g *Group) chooseUnified(request Request, own string, wanted []Controller) error {
	writable := unix.Access(own+"/cgroup.procs", unix.W_OK) == nil
	given := listed(own, "cgroup.subtree_control", wanted)
	if writable && len(given) > 0 {
		return g.addUnified(own, given, request.Settings)
	}
	if offered := listed(own, "cgroup.controllers", wanted); len(offered) > 0 {
		scope, err := delegatedScope(request.Init, wanted)
		if err == nil {
			return g.addUnified(scope, listed(scope, "cgroup.subtree_control", wanted), request.Settings)
		}
		for _, controller := range offered {
			g.Why[controller] = fmt.Sprintf("cgroup %s has no controllers to give, and %v", own, err)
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
			values = forEachDisk(value)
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

// forEachDisk puts the number of each disk in front of a value.
func forEachDisk(value string) []string {
	var values []string
	disks, _ := os.ReadDir("/sys/block")
	for _, disk := range disks {
		directory := "/sys/block/" + disk.Name()
		if number := strings.TrimSpace(read(directory, "dev")); number != "" && counter(directory, "size", "") > 0 && counter(directory, "hidden", "") == 0 {
			values = append(values, number+" "+value)
		}
	}
	return values
}

func (g *Group) dirOf(controller Controller) *Dir {
	for _, directory := range g.directories() {
		if slices.Contains(directory.Controllers, controller) {
			return directory
		}
	}
	return nil
}

func (g *Group) directories() []*Dir {
	if g.Unified == nil {
		return g.V1
	}
	return append([]*Dir{g.Unified}, g.V1...)
}

// Version returns the cgroup version that enforces a controller, or zero if none does.
func (g *Group) Version(controller Controller) int {
	switch directory := g.dirOf(controller); directory {
	case nil:
		return 0
	case g.Unified:
		return 2
	}
	return 1
}

// Views maps names beneath /sys/fs/cgroup to the directories that belong there, so that
// runtimes can size themselves. The name of a cgroup v2 directory is empty.
func (g *Group) Views() map[string]string {
	views := map[string]string{}
	if g.Unified != nil && len(g.Unified.Controllers) > 0 {
		return map[string]string{"": g.Unified.Path}
	}
	for _, directory := range g.V1 {
		views[directory.Controllers[0].v1Name()] = directory.Path
	}
	return views
}

// Exceeded returns the quota that the kernel has had to enforce by force, if any.
func (g *Group) Exceeded() policy.QuotaName {
	events := map[int]string{1: "memory.oom_control", 2: "memory.events"}[g.Version(Memory)]
	if events != "" && counter(g.dirOf(Memory).Path, events, "oom_kill ") > 0 {
		return policy.QuotaMemory
	}
	if directory := g.dirOf(Pids); directory != nil && counter(directory.Path, "pids.events", "max ") > 0 {
		return policy.QuotaProcesses
	}
	return ""
}

// PeakMemory returns the most memory that the sandbox held, or zero if unknown.
func (g *Group) PeakMemory() int64 {
	if file := map[int]string{1: "memory.max_usage_in_bytes", 2: "memory.peak"}[g.Version(Memory)]; file != "" {
		return counter(g.dirOf(Memory).Path, file, "")
	}
	return 0
}
