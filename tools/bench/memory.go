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

// footprint is memory in MB. pss counts a shared page once in total, and private leaves out
// the pages of files, which all sandboxes share.
type footprint struct{ pss, private float64 }

func idleMemory(s *benchEnv) error {
	c, err := s.compile("presets", withPresets)
	if err != nil {
		return err
	}
	for _, program := range []string{s.sbxc, s.slim} {
		var pss, private series
		for range 5 {
			f, err := s.idle(program, c)
			if err != nil {
				return err
			}
			pss, private = append(pss, f.pss), append(private, f.private)
		}
		s.print(filepath.Base(program)+" idle with egress (PSS)", amount(pss, "MB"), "", pss, " MB", atMost(25))
		s.print("  private (Pss_Anon)", amount(private, "MB"), "", private, " MB", goal{})
	}
	return nil
}

// idle measures the memory of a sandbox whose workload is waiting for input.
func (s *benchEnv) idle(program string, c compiled) (f footprint, err error) {
	cmd := s.command(program, "run", c.bundle, "--", "cat")
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return f, err
	}
	fmt.Fprintln(in)
	if _, err = bufio.NewReader(out).ReadString('\n'); err == nil {
		time.Sleep(time.Second)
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
		} else if _, err := fmt.Sscanf(line, "Pss_Anon: %f", &kiB); err == nil {
			f.private += kiB * 1024 / 1e6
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
