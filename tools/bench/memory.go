//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// footprint is memory in MB. rss counts a shared page once for each process, and pss
// counts it once in total.
type footprint struct{ pss, rss float64 }

func idleMemory(s *benchEnv) error {
	c, err := s.compile("presets", withPresets)
	if err != nil {
		return err
	}
	var pss, rss series
	for range 5 {
		f, err := s.idle(c)
		if err != nil {
			return err
		}
		pss, rss = append(pss, f.pss), append(rss, f.rss)
	}
	s.print("idle with egress, shared pages once (PSS)", amount(pss, "MB"), "", pss, " MB", atMost(25))
	s.print("  shared pages in each process (RSS)", amount(rss, "MB"), "", rss, " MB", goal{})
	return nil
}

// idle measures the memory of a sandbox whose workload is waiting for input.
func (s *benchEnv) idle(c compiled) (f footprint, err error) {
	cmd := s.command(s.sbxc, "run", c.bundle, "--", "cat")
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return f, err
	}
	fmt.Fprintln(in)
	if _, err = bufio.NewReader(out).ReadString('\n'); err == nil {
		time.Sleep(300 * time.Millisecond)
		err = f.add(fmt.Sprint(cmd.Process.Pid))
	}
	return f, errors.Join(err, in.Close(), cmd.Wait())
}

// add counts a process and its descendants, except the workload.
func (f *footprint) add(pid string) error {
	dir := filepath.Join("/proc", pid)
	if name, err := os.ReadFile(dir + "/comm"); err != nil || string(name) == "cat\n" {
		return err
	}
	rollup, err := os.ReadFile(dir + "/smaps_rollup")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(rollup)) {
		var kiB float64
		if _, err := fmt.Sscanf(line, "Pss: %f", &kiB); err == nil {
			f.pss += kiB * 1024 / 1e6
		} else if _, err := fmt.Sscanf(line, "Rss: %f", &kiB); err == nil {
			f.rss += kiB * 1024 / 1e6
		}
	}
	lists, err := filepath.Glob(dir + "/task/*/children")
	if len(lists) == 0 {
		return errors.Join(err, errors.New("this kernel's /proc does not list a process's children"))
	}
	for _, list := range lists {
		children, readErr := os.ReadFile(list)
		err = errors.Join(err, readErr)
		for child := range strings.FieldsSeq(string(children)) {
			err = errors.Join(err, f.add(child))
		}
	}
	return err
}
