//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// This file has the rows in which the write broker does the most work. They run under the policy that sbxc init writes.

// initProject makes a directory a Node project with init's policy. This program is copied there, where the policy lets it run.
func (s *benchEnv) initProject(dir string) error {
	cmd := s.command("sh", "-ec", `git init -q; printf '%s\n' node_modules .npm >.gitignore; test -e package.json || echo {} >package.json
		cp "$1" bench; "$0" init`, s.sbxc, s.self)
	cmd.Dir = dir
	_, err := output(cmd)
	unix.Sync()
	return err
}

// compareCreating times a command that creates a directory, which is removed before each round.
func (s *benchEnv) compareCreating(measure string, rounds int, g goal, dir, created string, command ...string) error {
	job := append([]string{"./bench", workloadArg, "time"}, command...)
	afresh := func(run trial) trial {
		return func() (float64, error) {
			if err := os.RemoveAll(filepath.Join(dir, created)); err != nil {
				return 0, err
			}
			unix.Sync()
			return run()
		}
	}
	got, err := s.interleave(rounds, afresh(s.reported(dir, []string{s.sbxc, "run", "sandbox.sbx", "--"}, job)), afresh(s.reported(dir, job)))
	if err != nil {
		return err
	}
	files, err := countFiles(filepath.Join(dir, created))
	if err == nil {
		s.ratio(fmt.Sprintf("%s of %d files, inside / outside", measure, files), "ms", got[0], got[1], g)
	}
	return err
}

func countFiles(dir string) (files int, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files++
		}
		return err
	})
	return files, err
}

// writeSmallFiles fills a directory with files of 100 bytes to 4 KB, twenty to a subdirectory.
func writeSmallFiles(dir string, count int) (err error) {
	for i := 0; i < count && err == nil; i++ {
		parent := filepath.Join(dir, fmt.Sprintf("package%d/part%d", i/500, i/20%25))
		content := strings.Repeat("0123456789", 10+i*37%400)
		err = errors.Join(os.MkdirAll(parent, 0o755), os.WriteFile(filepath.Join(parent, fmt.Sprintf("source%d.js", i%20)), []byte(content), 0o644))
	}
	return err
}

// extract passes tar the defaults of an ordinary user. As root it would also set each file's owner and mode.
func extract(s *benchEnv) error {
	dir := filepath.Join(s.home, "extract")
	if err := writeSmallFiles(filepath.Join(dir, "src"), 10_000); err != nil {
		return err
	}
	if _, err := output(s.command("tar", "-C", dir, "-czf", filepath.Join(dir, "src.tar.gz"), "src")); err != nil {
		return err
	}
	if err := s.initProject(dir); err != nil {
		return err
	}
	return s.compareCreating("tar -xz", 15, atMost(2), dir, "src", "tar", "-xzf", "src.tar.gz", "--no-same-owner", "--no-same-permissions")
}

func npmInstall(s *benchEnv) error {
	dir := filepath.Join(s.home, "site")
	if err := os.CopyFS(dir, os.DirFS(s.site)); err != nil {
		return err
	}
	if err := s.initProject(dir); err != nil {
		return err
	}
	return s.compareCreating("npm ci", 7, atMost(1.3), dir, "node_modules",
		"npm", "ci", "--offline", "--cache", ".npm", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")
}

// launchWithDependencies shows whether launch reads node_modules.
func launchWithDependencies(s *benchEnv) error {
	var trials []trial
	for _, files := range []int{100_000, 1} {
		dir := filepath.Join(s.home, fmt.Sprintf("dependencies%d", files))
		if err := writeSmallFiles(filepath.Join(dir, "node_modules"), files); err != nil {
			return err
		}
		if err := s.initProject(dir); err != nil {
			return err
		}
		trials = append(trials, s.timedIn(dir, s.sbxc, "run", "sandbox.sbx", "--", "true"))
	}
	got, err := s.interleave(launchRounds, trials...)
	if err == nil {
		s.ratio("launch, 100,000 files in node_modules / one", "ms", got[0], got[1], atMost(1.05))
	}
	return err
}
