package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner/internal/backend"
	"github.com/sbxc/sbxc/runner/internal/backend/guest"
	"github.com/sbxc/sbxc/runner/internal/host/spawn"
	"github.com/sbxc/sbxc/runner/internal/initproc/confine"
	"github.com/sbxc/sbxc/runner/internal/initproc/rootfs"
	"github.com/sbxc/sbxc/runner/internal/protocol"
)

// This file has what every OCI runtime needs. The gVisor back end uses it too.

// These files are in [rootfs.RuntimeDir].
const (
	configFile = "config.json"
	pidFile    = "pid"
	logFile    = "log"
)

// CheckRuntime finds a runtime's program, and refuses a policy that no runtime can enforce.
func CheckRuntime(name string, r backend.Request) (program string, err error) {
	if program, err = findProgram(name, r.Path); err != nil {
		return "", err
	}
	switch {
	case r.Policy.NoSystem:
		return "", fmt.Errorf("%s needs the /proc and /dev of the system base; remove system = false", name)
	case r.Plan.Tree.At("/").Region().Backing == policy.BackedByHost:
		return "", fmt.Errorf("%s cannot guard a grant of /; grant the directories beneath it", name)
	case r.Plan.Decider.Decide(policy.Access{Verb: policy.Write, Path: policy.Path(program)}).ReachesHost():
		return "", fmt.Errorf("the policy can change %s, which runs outside the sandbox; take its directory off PATH", program)
	}
	return program, guest.CheckPlan(r.Plan, name)
}

func findProgram(name, searchPath string) (string, error) {
	for _, dir := range append(filepath.SplitList(searchPath), "/usr/bin", "/usr/sbin") {
		file := filepath.Join(dir, name)
		if info, err := os.Stat(file); err == nil && filepath.IsAbs(file) && info.Mode().IsRegular() && unix.Access(file, unix.X_OK) == nil {
			return filepath.EvalSymlinks(file)
		}
	}
	return "", fmt.Errorf("%s is not on PATH; install it (on Debian and Ubuntu: apt install %[1]s)", name)
}

// PrepareFiles keeps the host's files in init's namespace, since a runtime is started from them.
func PrepareFiles(files *protocol.Files) {
	files.KeepHost, files.Dirs = true, append(files.Dirs, protocol.GuestPins)
}

// NewSpec returns the configuration of a container that runs a command in the sandbox's tree.
func NewSpec(command []string) *specs.Spec {
	return &specs.Spec{
		Version:  "1.0.2",
		Hostname: protocol.Hostname,
		Root:     &specs.Root{Path: rootfs.RuntimeTree},
		Process:  &specs.Process{Args: command, Cwd: "/", NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{}},
		Linux: &specs.Linux{
			RootfsPropagation: "rslave",
			Namespaces:        []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.UTSNamespace}, {Type: specs.IPCNamespace}},
		},
	}
}

// Bind returns a recursive bind mount.
func Bind(source, destination string, options ...string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: destination, Options: append([]string{"rbind"}, options...)}
}

// Invocation says how a runtime is called.
type Invocation struct {
	Program string
	// GlobalFlags come before the word run, and RunFlags after it.
	GlobalFlags, RunFlags []string
	Spec                  *specs.Spec
	// Extra descriptors follow the standard streams.
	Extra []int
	// InCgroups puts the runtime itself in the workload's cgroups.
	InCgroups bool
}

// Run runs the runtime until it has detached. It returns the container's first process,
// which is then a child of init.
func (in Invocation) Run(s *backend.Sandbox) (int, error) {
	config, err := json.Marshal(in.Spec)
	if err == nil {
		err = s.Root.WriteRuntimeFile(configFile, config)
	}
	if err == nil {
		err = s.Root.Share()
	}
	if err != nil {
		return 0, err
	}
	script, cgroupDir := new(spawn.Script), -1
	if in.InCgroups {
		confine.JoinCgroups(script, s.Handles.CgroupTasks)
		cgroupDir = s.Handles.CgroupDir
	}
	command := append([]string{"run", "--detach", "--bundle", rootfs.RuntimeDir, "--pid-file", runtimeFile(pidFile)}, in.RunFlags...)
	runtime, err := in.start(s, script, cgroupDir, command, slices.Concat(s.Handles.Stdio[:], in.Extra))
	if err != nil {
		return 0, err
	}
	status, pid := spawn.Reap(runtime), FirstProcess(s)
	if status != 0 || pid <= 1 {
		return 0, fmt.Errorf("%s did not start the container: %s", s.Launch.Backend.Name, lastLogMessage(s.Root.ReadRuntimeFile(logFile)))
	}
	return pid, nil
}

// FirstProcess returns the container's first process, or zero if the runtime has not started it.
func FirstProcess(s *backend.Sandbox) int {
	pid, _ := strconv.Atoi(string(s.Root.ReadRuntimeFile(pidFile)))
	return pid
}

// Control runs a command that prints nothing unless it fails, such as pause, on the running container.
// Its exit status is of no use, because init may be reaping any child.
func (in Invocation) Control(s *backend.Sandbox, command string) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	output := int(writer.Fd())
	runtime, err := in.start(s, new(spawn.Script), -1, []string{command}, []int{output, output, output})
	if writer.Close(); err != nil {
		return err
	}
	defer spawn.Reap(runtime)
	complaint, err := io.ReadAll(reader)
	if len(complaint) > 0 {
		return fmt.Errorf("%s %s: %s", s.Launch.Backend.Name, command, plain.Line(string(bytes.TrimSpace(complaint))))
	}
	return err
}

// start ends a script with one of the runtime's commands, and starts it among the host's files.
func (in Invocation) start(s *backend.Sandbox, script *spawn.Script, cgroupDir int, command []string, descriptors []int) (pid int, err error) {
	script.Call("leave the sandbox's tree", unix.SYS_FCHDIR, uintptr(s.Root.Host))
	script.Call("leave the sandbox's tree", unix.SYS_CHROOT, script.Text("."))
	defer script.Inherit(descriptors...)()
	script.Unblock()
	args := slices.Concat(
		[]string{in.Program, "--root", runtimeFile("state"), "--log", runtimeFile(logFile), "--log-format", "json"}, in.GlobalFlags,
		command, []string{"sandbox"})
	script.Exec(in.Program, args, []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"})
	if pid, err = script.Start(0, cgroupDir); err != nil {
		return 0, fmt.Errorf("cannot start %s: %w", in.Program, err)
	}
	return pid, nil
}

func runtimeFile(name string) string { return path.Join(rootfs.RuntimeDir, name) }

func lastLogMessage(log []byte) string {
	var entry struct{ Msg string }
	for decoder := json.NewDecoder(bytes.NewReader(log)); decoder.Decode(&entry) == nil; {
	}
	return cmp.Or(entry.Msg, "it gave no reason")
}
