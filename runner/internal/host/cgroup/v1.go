package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// defaultPeriod is cpu.cfs_period_us in a new cgroup.
const defaultPeriod = "100000"

func (g *Group) addV1(parent string, controller Controller, settings map[string]string) error {
	i := slices.IndexFunc(g.V1, func(d *Dir) bool { return path.Dir(d.Path) == parent })
	if i < 0 {
		dir, err := makeDir(parent)
		if err != nil {
			g.Unavailable[controller] = fmt.Sprintf("no cgroup can be created in %s (%v)", parent, errors.Unwrap(err))
			return nil
		}
		i, g.V1 = len(g.V1), append(g.V1, dir)
		if dir.FD, err = open(dir.Path, "tasks", unix.O_WRONLY); err != nil {
			return err
		}
	}
	g.V1[i].Controllers = append(g.V1[i].Controllers, controller)
	if controller == Memory {
		g.oomEvent = newOOMEvent(g.V1[i].Path)
	}
	return limitV1(g.V1[i].Path, controller, settings[string(controller)+".max"])
}

// limitV1 translates a cgroup v2 limit to the files of cgroup v1.
func limitV1(dir string, controller Controller, value string) (err error) {
	switch controller {
	case Memory:
		if err = write(dir, "memory.limit_in_bytes", value); err != nil {
			return err
		}
		// Without swap accounting, keep the memory from being swapped at all.
		if err = write(dir, "memory.memsw.limit_in_bytes", value); errors.Is(err, fs.ErrNotExist) {
			err = write(dir, "memory.swappiness", "0")
		}
	case Pids:
		err = write(dir, "pids.max", value)
	case CPU:
		quota, period, _ := strings.Cut(value, " ")
		if period != "" && period != defaultPeriod {
			err = write(dir, "cpu.cfs_period_us", period)
		}
		// The kernel returns EINVAL for a quota above an ancestor's. The ancestor's stricter
		// limit then applies.
		if failed := write(dir, "cpu.cfs_quota_us", quota); !errors.Is(failed, unix.EINVAL) {
			err = errors.Join(err, failed)
		}
	case IO:
		for setting := range strings.FieldsSeq(value) {
			key, rate, _ := strings.Cut(setting, "=")
			var file string
			switch key {
			case "rbps":
				file = "blkio.throttle.read_bps_device"
			case "wbps":
				file = "blkio.throttle.write_bps_device"
			}
			for _, line := range perDiskValues(rate) {
				if rate != "max" {
					err = errors.Join(err, write(dir, file, line))
				}
			}
		}
	}
	return err
}
