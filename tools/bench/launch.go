//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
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

	launchRounds = 100
)

func (s *benchEnv) launch(policy string) trial {
	return s.timedIn(s.workspace, s.sbxc, "run", policy, "--", "true")
}

// compareWithBubblewrap compares launches of a policy with equivalent bubblewrap launches.
func (s *benchEnv) compareWithBubblewrap(c compiled, ours trial, measure string, g goal) error {
	bwrap, err := s.bubblewrap(c)
	if err != nil {
		return err
	}
	// Bubblewrap's cost grows with each mount, so its minimal configuration is shown too.
	bare := s.timedIn(s.workspace, "bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/usr", "/usr",
		"--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--proc", "/proc", "--dev", "/dev", "true")
	got, err := s.interleave(launchRounds, ours, bwrap, bare)
	if err != nil {
		return err
	}
	s.ratio(measure+" / bubblewrap", "ms", got[0], got[1], g)
	s.ratio("  / bubblewrap with /usr alone, no filter", "ms", got[0], got[2], goal{})
	return nil
}

func launchFilesOnly(s *benchEnv) error {
	c, err := s.compile("files", filesOnly)
	if err != nil {
		return err
	}
	return s.compareWithBubblewrap(c, s.launch(c.bundle), "run BUNDLE, files only", atMost(1.5))
}

func launchWithEgress(s *benchEnv) error {
	c, err := s.compile("egress", withEgress)
	if err != nil {
		return err
	}
	return s.compareWithBubblewrap(c, s.launch(c.bundle), "run BUNDLE, with egress", atMost(2))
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
	embedder := s.command(s.embedder, c.bundle)
	embedder.Stderr = os.Stderr
	stdin, inErr := embedder.StdinPipe()
	out, outErr := embedder.StdoutPipe()
	if err := errors.Join(inErr, outErr, embedder.Start()); err != nil {
		return err
	}
	results := bufio.NewReader(out)
	err = s.compareWithBubblewrap(c, func() (float64, error) {
		var taken time.Duration
		fmt.Fprintln(stdin)
		_, err := fmt.Fscanln(results, &taken)
		return milliseconds(taken), err
	}, "runner.Run, files only", atMost(1))
	return errors.Join(err, stdin.Close(), embedder.Wait())
}
