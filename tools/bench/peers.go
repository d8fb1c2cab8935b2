//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// mount is one entry of a bundle's plan, resolved on this machine.
type mount struct {
	path string
	policy.Grant
	// link is the target if the host's path is a symbolic link.
	link string
}

// mounts returns a bundle's mounts, parents first. It omits the devices, because runc
// creates the same ones by default.
func (s *benchEnv) mounts(c compiled) ([]mount, error) {
	b, err := runner.Load(c.bundle)
	if err != nil {
		return nil, err
	}
	var mounts []mount
	for _, grant := range b.Manifest.Files.Mounts {
		path := string(grant.Path)
		if rest, ok := strings.CutPrefix(path, "~"); ok {
			path = filepath.Join(s.home, rest)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(s.workspace, path)
		}
		switch {
		case strings.HasPrefix(path, "/dev") && grant.Backing != policy.BackedByScratch:
		case grant.Backing != policy.BackedByHost:
			mounts = append(mounts, mount{path: path, Grant: grant})
		default:
			found, err := filepath.Glob(path)
			if err != nil {
				return nil, err
			}
			for _, path := range found {
				link, _ := os.Readlink(path)
				mounts = append(mounts, mount{path, grant, link})
			}
		}
	}
	slices.SortFunc(mounts, func(a, b mount) int { return strings.Compare(a.path, b.path) })
	return mounts, nil
}

// bubblewrap is the yardstick: the barest bubblewrap that a user would run, with no filter and no quota.
func (s *benchEnv) bubblewrap() trial {
	return s.timedIn(s.workspace, "bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc",
		"--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--symlink", "usr/bin", "/bin",
		"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", s.workspace, s.workspace, "true")
}

// runc returns a trial of the same job in rootless runc, which sets up no cgroup and no network.
func (s *benchEnv) runc(c compiled) (trial, error) {
	mounts, err := s.mounts(c)
	if err != nil {
		return nil, err
	}
	root := s.path("oci/rootfs")
	spec := specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{Args: []string{"true"}, Cwd: s.workspace, Env: []string{"PATH=/usr/bin:/bin"}, NoNewPrivileges: true},
		Mounts: []specs.Mount{
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs"},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"newinstance"}},
		},
		Linux: &specs.Linux{
			UIDMappings: []specs.LinuxIDMapping{{HostID: uint32(os.Geteuid()), Size: 1}},
			GIDMappings: []specs.LinuxIDMapping{{HostID: uint32(os.Getegid()), Size: 1}},
		},
	}
	for _, kind := range []specs.LinuxNamespaceType{"user", "mount", "pid", "ipc", "uts", "network", "cgroup"} {
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}
	profile, err := os.ReadFile(filepath.Join(c.bundle, "seccomp.json"))
	err = errors.Join(err, json.Unmarshal(profile, &spec.Linux.Seccomp), os.MkdirAll(filepath.Join(root, "etc"), 0o755))
	for _, m := range mounts {
		entry := specs.Mount{Destination: m.path, Type: "bind", Source: m.path, Options: []string{"rbind", "nosuid", "nodev"}}
		switch {
		case m.link != "":
			name := filepath.Join(root, m.path)
			err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.Symlink(m.link, name))
			continue
		case m.Backing == policy.BackedByRunner:
			err = errors.Join(err, os.WriteFile(filepath.Join(root, m.path), nil, 0o644))
			continue
		case m.Backing == policy.BackedByScratch:
			entry = specs.Mount{Destination: m.path, Type: "tmpfs", Source: "tmpfs"}
		case m.Backing == policy.BackedByProc:
			entry = specs.Mount{Destination: m.path, Type: "proc", Source: "proc"}
		case !m.Rights.Has(policy.MayWrite):
			entry.Options = append(entry.Options, "ro")
		}
		spec.Mounts = append(spec.Mounts, entry)
	}
	config, encodeErr := json.Marshal(spec)
	if err := errors.Join(err, encodeErr, os.WriteFile(s.path("oci/config.json"), config, 0o644)); err != nil {
		return nil, err
	}
	program, err := exec.LookPath("runc")
	if err != nil {
		program = "/usr/sbin/runc"
	}
	return s.timedIn(s.path("oci"), program, "--root", s.path("oci/state"), "run", "bench"), nil
}

// sandboxRuntime returns the command prefix that starts sandbox-runtime, with a writable
// workspace and one allowed host.
func (s *benchEnv) sandboxRuntime(host string) ([]string, error) {
	settings := fmt.Appendf(nil, `{
		"network": {"allowedDomains": [%q], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`, host)
	cli := filepath.Join(s.srt, "node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js")
	return []string{"node", cli, "--settings", s.path("srt.json"), "--"}, os.WriteFile(s.path("srt.json"), settings, 0o644)
}
