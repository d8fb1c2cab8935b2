//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// ordinaryID is the user and group of the second pass. It needs no account.
const ordinaryID = 4242

type options struct {
	sbxc, slim, srt, site, parent string
	effort                        float64
}

// benchEnv is a temporary directory with a home, a workspace and copies of the programs.
type benchEnv struct {
	ctx                   context.Context
	effort                float64
	base, home, workspace string
	// These are in base, where every user can read them. slim is sbxc-run.
	sbxc, slim, self, embedder, srt string
	// site is the Node project that the npm row copies.
	site string
	// row is the one being measured.
	row string
	// tree returns a repository of many files.
	tree func() (string, error)
}

func newBenchEnv(ctx context.Context, o options) (s *benchEnv, err error) {
	// Avoid /tmp, which is scratch in a sandbox, and is not where people keep their work.
	if o.parent == "" {
		if o.parent = "/var/cache"; os.Geteuid() != 0 {
			if o.parent, err = os.UserCacheDir(); err != nil {
				return nil, err
			}
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(o.parent, 0o755); err != nil {
		return nil, err
	}
	s = &benchEnv{ctx: ctx, effort: o.effort, site: o.site}
	if s.base, err = os.MkdirTemp(o.parent, "sbxc-bench-"); err != nil {
		return nil, err
	}
	s.home, s.workspace, s.srt = s.path("home"), s.path("home/project"), s.path("srt")
	s.sbxc, s.slim, s.self, s.embedder = s.path("sbxc"), s.path("sbxc-run"), s.path("bench"), s.path("embedder")
	s.tree = sync.OnceValues(s.createTree)
	err = errors.Join(
		os.Chmod(s.base, 0o755), os.MkdirAll(s.workspace, 0o755),
		copyProgram(o.sbxc, s.sbxc), copyProgram(o.slim, s.slim), copyProgram(self, s.self),
		copyProgram(filepath.Join(filepath.Dir(self), "embedder"), s.embedder),
		os.CopyFS(s.srt, os.DirFS(o.srt)))
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	// Writeback of the copies would otherwise disturb the first row.
	unix.Sync()
	return s, nil
}

func copyProgram(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o755)
}

func (s *benchEnv) path(name string) string { return filepath.Join(s.base, name) }

func (s *benchEnv) remove() error { return os.RemoveAll(s.base) }

// command prepares a program to run in the workspace.
func (s *benchEnv) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = s.workspace, []string{"HOME=" + s.home, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "MODEL_KEY=not-a-real-key-0123456789"}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// output runs a command that must succeed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(stdout)), nil
}

// compiled is a policy as source, and as a bundle.
type compiled struct{ source, bundle string }

func (s *benchEnv) compile(name, body string) (compiled, error) {
	c := compiled{s.path(name + ".sbx"), s.path(name + ".bundle")}
	if err := os.WriteFile(c.source, fmt.Appendf(nil, "policy %q {\n%s\n}\n", name, body), 0o644); err != nil {
		return c, err
	}
	_, err := output(s.command(s.sbxc, "compile", c.source, "-o", c.bundle))
	return c, err
}

// describe prints the conditions of the measurement, and the table's header.
func (s *benchEnv) describe() error {
	c, err := s.compile("files", filesOnly)
	if err != nil {
		return err
	}
	if _, err := output(s.command(s.sbxc, "run", "--report", s.path("report.json"), c.bundle, "--", "true")); err != nil {
		return err
	}
	var result runner.Result
	var system unix.Utsname
	report, readErr := os.ReadFile(s.path("report.json"))
	load, loadErr := os.ReadFile("/proc/loadavg")
	version, versionErr := output(s.command(s.sbxc, "--version"))
	if err := errors.Join(readErr, loadErr, versionErr, json.Unmarshal(report, &result), unix.Uname(&system)); err != nil {
		return err
	}
	user := "an ordinary user"
	if os.Geteuid() == 0 {
		user = "root"
	}
	fmt.Printf("%s as %s; Linux %s, %d cores, load %s; memory quota by %s, eBPF %t\n", version, user,
		unix.ByteSliceToString(system.Release[:]), runtime.NumCPU(), bytes.Fields(load)[0],
		result.Enforcement.Quotas[policy.QuotaMemory], result.Enforcement.EBPF)
	fmt.Printf(lineFormat, "row", "measure", "sbxc", "other", "median", "quartiles", "goal", "reached")
	return nil
}

// asOrdinaryUser measures rows again, in a copy of this program that has no privilege.
func (s *benchEnv) asOrdinaryUser(rows []row) error {
	dir := s.path("user")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.Chown(dir, ordinaryID, ordinaryID)); err != nil {
		return err
	}
	cmd := s.command(s.self, "-sbxc", s.sbxc, "-sbxc-run", s.slim, "-srt", s.srt, "-in", dir, "-effort", fmt.Sprint(s.effort), "-rows", names(rows))
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH"))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}}
	return cmd.Run()
}
