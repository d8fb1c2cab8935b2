//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	filesOnly = `capabilities = ["full_file", "spawn_process"]
paths { write = ["./"] }`

	// The launches run true, so nothing is ever sent to this host.
	withEgress = `capabilities = ["full_file", "full_network", "spawn_process"]
paths { write = ["./"] }
egress "api" { hosts = ["api.example.com"] }`

	withPresets = `extends = ["std/secrets", "std/repo", "std/git", "std/node"]
` + withEgress

	deniesEnvFiles = `capabilities = ["full_file"]
paths {
  write = ["./"]
  deny  = ["**/.env"]
}`

	// forAgent also inspects requests, holds a secret and has quotas.
	forAgent = `extends = ["std/secrets", "std/repo", "std/git", "std/node"]
capabilities = ["full_file", "full_network", "spawn_process", "environment_access"]
paths { write = ["./"] }
egress "packages" {
  hosts   = ["packages.example.com"]
  methods = ["GET", "HEAD"]
}
egress "model" {
  hosts   = ["model.example.com"]
  methods = ["POST"]
  paths   = ["/v1/messages"]
}
secret "MODEL_KEY" {
  env    = "MODEL_KEY"
  egress = ["model"]
}
quota {
  memory  = "4GiB"
  cpu     = 2
  scratch = "2GiB"
  timeout = "2h"
  upload  = "200MiB"
}`

	launchRounds = 200
)

func (s *benchEnv) launch(policy string) trial {
	return s.timedIn(s.workspace, s.sbxc, "run", policy, "--", "true")
}

// compareWithBubblewrap compares one command line of sbxc, and of sbxc-run, with the barest bubblewrap.
func (s *benchEnv) compareWithBubblewrap(measure string, g goal, args ...string) error {
	timedWith := func(program string) trial { return s.timedIn(s.workspace, append([]string{program}, args...)...) }
	got, err := s.interleave(launchRounds, s.bubblewrap(), timedWith(s.sbxc), timedWith(s.slim))
	if err != nil {
		return err
	}
	s.ratio(measure+" / bubblewrap", "ms", got[1], got[0], g)
	s.ratio("  with sbxc-run", "ms", got[2], got[0], g)
	return nil
}

func startOnly(s *benchEnv) error { return s.compareWithBubblewrap("--version", goal{}, "--version") }

func launchFilesOnly(s *benchEnv) error {
	c, err := s.compile("files", filesOnly)
	if err != nil {
		return err
	}
	return s.compareWithBubblewrap("run BUNDLE, files only", atMost(2), "run", c.bundle, "--", "true")
}

func launchForAgent(s *benchEnv) error {
	c, err := s.compile("agent", forAgent)
	if err != nil {
		return err
	}
	// Git's rules cost more in a repository.
	if _, err := output(s.command("git", "init", "--quiet")); err != nil {
		return err
	}
	err = s.compareWithBubblewrap("run BUNDLE, a coding agent's", atMost(3), "run", c.bundle, "--", "true")
	return errors.Join(err, os.RemoveAll(filepath.Join(s.workspace, ".git")))
}

func execInSession(s *benchEnv) error {
	c, err := s.compile("session", filesOnly+"\nquota { timeout = \"10m\" }")
	if err != nil {
		return err
	}
	name, err := output(s.command(s.sbxc, "start", c.bundle))
	if err != nil {
		return err
	}
	err = s.compareWithBubblewrap("exec in a session", atMost(1.5), "exec", name, "--", "true")
	// The session is stopped after an interrupt too.
	stop := exec.Command(s.sbxc, "stop", name)
	stop.Env = s.command(s.sbxc).Env
	_, stopErr := output(stop)
	return errors.Join(err, stopErr)
}

func launchAgainstPeers(s *benchEnv) error {
	c, err := s.compile("egress", withEgress)
	if err != nil {
		return err
	}
	srt, err := s.sandboxRuntime("api.example.com")
	if err != nil {
		return err
	}
	got, err := s.interleave(10, s.launch(c.bundle), s.timedIn(s.workspace, append(srt, "true")...))
	if err != nil {
		return err
	}
	s.ratio("with egress / sandbox-runtime", "ms", got[0], got[1], atMost(0.022))
	// As root, runc would create cgroups outside the caller's own.
	if os.Geteuid() == 0 {
		return nil
	}
	runc, err := s.runc(c)
	if err != nil {
		return err
	}
	if got, err = s.interleave(50, s.launch(c.bundle), runc); err != nil {
		return err
	}
	s.ratio("with egress / rootless runc", "ms", got[0], got[1], atMost(0.5))
	return nil
}

func launchFromSource(s *benchEnv) error {
	for _, p := range []struct{ name, body, label string }{
		{"files", filesOnly, "files only"},
		{"presets", withPresets, "four presets"},
	} {
		c, err := s.compile(p.name, p.body)
		if err != nil {
			return err
		}
		got, err := s.interleave(launchRounds/2, s.launch(c.source), s.launch(c.bundle))
		if err != nil {
			return err
		}
		s.added("run POLICY - run BUNDLE, "+p.label, got[0], got[1], atMost(5))
	}
	return nil
}

func launchThroughAPI(s *benchEnv) error {
	c, err := s.compile("files", filesOnly)
	if err != nil {
		return err
	}
	return errors.Join(s.embed("runner.Run, files only / bubblewrap", c.bundle), s.embed("  after warm.Start", "-warm", c.bundle))
}

func (s *benchEnv) embed(measure string, args ...string) error {
	embedder := s.command(append([]string{s.embedder}, args...)...)
	embedder.Stderr = os.Stderr
	stdin, inErr := embedder.StdinPipe()
	out, outErr := embedder.StdoutPipe()
	if err := errors.Join(inErr, outErr, embedder.Start()); err != nil {
		return err
	}
	results := bufio.NewReader(out)
	got, err := s.interleave(launchRounds, s.bubblewrap(), func() (float64, error) {
		var taken time.Duration
		fmt.Fprintln(stdin)
		_, err := fmt.Fscanln(results, &taken)
		return milliseconds(taken), err
	})
	if err == nil {
		s.ratio(measure, "ms", got[1], got[0], atMost(1.2))
	}
	return errors.Join(err, stdin.Close(), embedder.Wait())
}

// launchWithMasks compares two trees, one with four times the denied files of the other.
func launchWithMasks(s *benchEnv) error {
	c, err := s.compile("glob", deniesEnvFiles)
	if err != nil {
		return err
	}
	var trials []trial
	for _, files := range []int{16000, 4000} {
		tree := filepath.Join(s.home, fmt.Sprint("masks", files))
		for i := range files {
			dir := filepath.Join(tree, fmt.Sprint(i/100), fmt.Sprint(i%100))
			if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, ".env"), nil, 0o644)); err != nil {
				return err
			}
		}
		trials = append(trials, s.timedIn(tree, s.sbxc, "run", c.bundle, "--", "true"))
	}
	got, err := s.interleave(10, trials...)
	if err == nil {
		s.ratio("16,000 masked files / 4,000", "ms", got[0], got[1], atMost(4.4))
	}
	return err
}
