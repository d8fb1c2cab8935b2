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

// defaultPeriod is the period of a new cgroup's CPU share, in microseconds.
const defaultPeriod = "100000"

func (g *Group) addV1(parent string, controller Controller, settings map[string]string) error {
	i := slices.IndexFunc(g.V1, func(f *Dir) bool { return path.Dir(f.Path) == parent })
	if i < 0 {
		directory, err := makeDir(parent)
		if err != nil {
			g.Why[controller] = fmt.Sprintf("no cgroup can be made in %s (%v)", parent, errors.Unwrap(err))
			return nil
		}
		i, g.V1 = len(g.V1), append(g.V1, directory)
		if directory.FD, err = open(directory.Path, "tasks", unix.O_WRONLY); err != nil {
			return err
		}
	}
	g.V1[i].Controllers = append(g.V1[i].Controllers, controller)
	return limitV1(g.V1[i].Path, controller, settings[string(controller)+".max"])
}

// limitV1 writes a cgroup v2 limit in the words of cgroup v1.
func limitV1(directory string, controller Controller, value string) (err error) {
	switch controller {
	case Memory:
		if err = write(directory, "memory.limit_in_bytes", value); err != nil {
			return err
		}
		// Without swap accounting, keep the memory from being swapped at all.
		if err = write(directory, "memory.memsw.limit_in_bytes", value); errors.Is(err, fs.ErrNotExist) {
			err = write(directory, "memory.swappiness", "0")
		}
	case Pids:
		err = write(directory, "pids.max", value)
	case CPU:
		quota, period, _ := strings.Cut(value, " ")
		if period != "" && period != defaultPeriod {
			err = write(directory, "cpu.cfs_period_us", period)
		}
		// The kernel refuses a share above a parent's, which then is the stricter limit.
		if failed := write(directory, "cpu.cfs_quota_us", quota); !errors.Is(failed, unix.EINVAL) {
			err = errors.Join(err, failed)
		}
	case IO:
		for setting := range strings.FieldsSeq(value) {
			key, rate, _ := strings.Cut(setting, "=")
			file := map[string]string{"rbps": "blkio.throttle.read_bps_device", "wbps": "blkio.throttle.write_bps_device"}[key]
			for _, line := range forEachDisk(rate) {
				if rate != "max" {
					err = errors.Join(err, write(directory, file, line))
				}
			}
		}
	}
	return err
}
