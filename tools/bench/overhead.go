//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// generousPolicy returns the part of a policy that runs this program as the workload, under quotas
// that are enforced but never reached.
func (s *benchEnv) generousPolicy(execute ...string) string {
	list := fmt.Sprintf("%q", s.self)
	for _, path := range execute {
		list += fmt.Sprintf(", %q", path)
	}
	return fmt.Sprintf(`capabilities = ["full_file", "full_network", "spawn_process"]
paths {
  write   = ["./"]
  execute = [%s]
}
quota {
  cpu       = %d
  memory    = "8GiB"
  processes = 4096
  timeout   = "10m"
  disk      = "20GiB"
}
undo {}
`, list, runtime.NumCPU())
}

// compareInsideAndOutside compares a command's own run time in a sandbox with the usual presets and
// outside any sandbox.
func (s *benchEnv) compareInsideAndOutside(measure string, rounds int, dir, body string, command ...string) error {
	c, err := s.compile(s.row, `extends = ["std/secrets", "std/repo", "std/git"]`+"\n"+body)
	if err != nil {
		return err
	}
	job := append([]string{s.self, workloadArg, "time"}, command...)
	got, err := s.interleave(rounds, s.reported(dir, []string{s.sbxc, "run", c.bundle, "--"}, job), s.reported(dir, job))
	if err != nil {
		return err
	}
	s.ratio(measure+", inside / outside", "ms", got[0], got[1], atMost(1.06))
	return nil
}

// build compiles Go's parser and type checker. A new -D value each time bypasses the build
// cache. Both sides keep their temporary files in the workspace, so that the sandbox gains
// nothing from its in-memory /tmp.
func build(s *benchEnv) error {
	root, err := output(exec.CommandContext(s.ctx, "go", "env", "GOROOT"))
	if err != nil {
		return err
	}
	dir := filepath.Join(s.home, "build")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return s.compareInsideAndOutside("go build go/types", 9, dir, s.generousPolicy(root),
		"env", "GOCACHE="+dir+"/cache", "GOTMPDIR="+dir, "XDG_CONFIG_HOME="+s.path("absent")+"/config", "CGO_ENABLED=0",
		"sh", "-c", `"$0" build -gcflags="go/...=-D=$(date +%s%N)" go/types`, filepath.Join(root, "bin/go"))
}

func gitStatus(s *benchEnv) error {
	tree, err := s.tree()
	if err != nil {
		return err
	}
	return s.compareInsideAndOutside("git status of 100,000 files", 20, tree, s.generousPolicy(), "git", "status", "--porcelain")
}

// globOverTree times the whole run, not only the directory walk.
func globOverTree(s *benchEnv) error {
	tree, err := s.tree()
	if err != nil {
		return err
	}
	c, err := s.compile("glob", deniesEnvFiles)
	if err != nil {
		return err
	}
	probe := s.command(s.sbxc, "run", c.bundle, "--", "sh", "-c", "cd area9/package0/part0 && read -r line <../../../.gitignore && ! read -r line <.env")
	probe.Dir = tree
	if _, err := output(probe); err != nil {
		return fmt.Errorf("the glob does not deny just the .env files: %w", err)
	}
	got, err := s.interleave(30, s.timedIn(tree, s.sbxc, "run", c.bundle, "--", "true"), s.timedIn(tree, "rg", "--files", "-uu"))
	if err != nil {
		return err
	}
	s.ratio("run with deny **/.env / rg --files -uu", "ms", got[0], got[1], atMost(1))
	return nil
}

// createTree commits 100,000 files in 5,000 directories, and adds ten ignored .env files.
func (s *benchEnv) createTree() (string, error) {
	tree := filepath.Join(s.home, "tree")
	// Git rereads every file that is as new as its index.
	past := time.Now().Add(-time.Hour)
	for i := range 5000 {
		dir := filepath.Join(tree, fmt.Sprintf("area%d/package%d/part%d", i/500, i/25%20, i%25))
		err := errors.Join(s.ctx.Err(), os.MkdirAll(dir, 0o755))
		for j := range 20 {
			name := filepath.Join(dir, fmt.Sprintf("source%d.txt", j))
			err = errors.Join(err, os.WriteFile(name, nil, 0o644), os.Chtimes(name, past, past))
		}
		if i%500 == 0 {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, ".env"), []byte("KEY=1\n"), 0o644))
		}
		if err != nil {
			return "", err
		}
	}
	cmd := s.command("sh", "-ec", `git init -q; echo .env >.gitignore; git add -A
		git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm tree`)
	cmd.Dir = tree
	_, err := output(cmd)
	unix.Sync()
	return tree, err
}
