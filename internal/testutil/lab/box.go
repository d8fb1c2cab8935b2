package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// ordinaryID is the user and group that tests run as when they are started by root.
// It needs no account.
const ordinaryID = 4242

// Box is a temporary home directory and workspace, and the user who owns them.
type Box struct {
	T testing.TB
	// Base contains the home directory and the policies.
	Base, Home, Workspace string
	UID, GID              int
	// Env is the whole environment of the commands.
	Env []string
	// policies holds the bodies that have files, which are numbered from 1.
	policies []string
}

// EachUser runs a test as root and as an ordinary user, in parallel.
func EachUser(t *testing.T, test func(*testing.T, *Box)) {
	t.Helper()
	t.Parallel()
	for name, root := range map[string]bool{"root": true, "user": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, NewBox(t, root))
		})
	}
}

// NewBox makes a box whose workspace is inside its home directory.
func NewBox(t testing.TB, root bool) *Box {
	t.Helper()
	b := &Box{T: t, UID: os.Geteuid(), GID: os.Getegid()}
	parent := ""
	switch {
	case b.UID != 0 && root:
		Skip(t, "this test needs root")
	case b.UID == 0:
		// Real home directories are not under /tmp, which is scratch in a sandbox.
		if parent = "/var/cache"; !root {
			b.UID, b.GID = ordinaryID, ordinaryID
		}
	}
	b.Base = b.Dir(parent)
	b.Home = filepath.Join(b.Base, "home")
	b.Workspace = filepath.Join(b.Home, "project")
	b.Mkdir(b.Workspace)
	b.Env = []string{"HOME=" + b.Home, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", "TERM=xterm"}
	// With a systemd session, sbxc asks it for a cgroup.
	if session := fmt.Sprint("/run/user/", b.UID); b.Exists(session + "/bus") {
		b.Env = append(b.Env, "XDG_RUNTIME_DIR="+session)
	}
	return b
}

// Dir makes a directory owned by the box's user, in parent or else in the temporary directory.
func (b *Box) Dir(parent string) string {
	b.T.Helper()
	dir := openDir(b.T, parent)
	Check(b.T, os.Chown(dir, b.UID, b.GID))
	b.T.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			b.T.Log(err)
		}
	})
	return dir
}

// Path expands a leading ./ or ~/.
func (b *Box) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(b.Home, rest)
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.Workspace, name)
}

// Mkdir makes a directory and its parents.
func (b *Box) Mkdir(name string) {
	b.T.Helper()
	name = b.Path(name)
	if _, err := os.Stat(name); err != nil {
		b.Mkdir(filepath.Dir(name))
		Check(b.T, os.Mkdir(name, 0o755))
		Check(b.T, os.Chown(name, b.UID, b.GID))
	}
}

// Write makes a file, which is executable if it starts with #!, and returns its path.
func (b *Box) Write(name, content string) string {
	b.T.Helper()
	name = b.Path(name)
	b.Mkdir(filepath.Dir(name))
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	// A process that another test forks during the write would keep the file open for
	// writing, and executing the file would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Check(b.T, os.WriteFile(name, []byte(content), mode))
	Check(b.T, os.Chown(name, b.UID, b.GID))
	return name
}

// Link makes a symbolic link.
func (b *Box) Link(name, target string) {
	b.T.Helper()
	b.Mkdir(filepath.Dir(b.Path(name)))
	Check(b.T, os.Symlink(target, b.Path(name)))
	Check(b.T, os.Lchown(b.Path(name), b.UID, b.GID))
}

// Read returns a file's content.
func (b *Box) Read(name string) string {
	b.T.Helper()
	content, err := os.ReadFile(b.Path(name))
	Check(b.T, err)
	return string(content)
}

// Exists reports whether a name exists, even as a dangling symbolic link.
func (b *Box) Exists(name string) bool {
	_, err := os.Lstat(b.Path(name))
	return err == nil
}

// Policy writes a policy with the given body, outside the home directory, and returns its
// path. The body starts on line 2. One body always has the same path, and so keeps its state.
func (b *Box) Policy(body string) string {
	b.T.Helper()
	if !slices.Contains(b.policies, body) {
		b.policies = append(b.policies, body)
	}
	name, text := filepath.Join(b.Base, "policies", fmt.Sprint(slices.Index(b.policies, body)+1), "test.sbx"), "policy \"test\" {\n"+body+"\n}\n"
	// Another run may be reading it.
	if old, _ := os.ReadFile(name); string(old) == text {
		return name
	}
	return b.Write(name, text)
}

// Command prepares a program to run as the box's user, in the workspace, unconfined.
func (b *Box) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.Workspace, slices.Clone(b.Env), &syscall.SysProcAttr{}
	if b.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(b.UID), Gid: uint32(b.GID)}
	}
	return cmd
}

// Sandboxed prepares "sbxc run" of a policy with the given body.
func (b *Box) Sandboxed(body string, flags []string, command ...string) *exec.Cmd {
	b.T.Helper()
	return b.Command(Sbxc(b.T), slices.Concat([]string{"run"}, MicroVMFlags(), flags, []string{b.Policy(body), "--"}, command)...)
}

// Run runs a command under a policy with the given body.
func (b *Box) Run(body string, command ...string) Outcome {
	b.T.Helper()
	return b.Finish(b.Sandboxed(body, nil, command...))
}

// Shell runs a shell script under a policy with the given body.
func (b *Box) Shell(body, script string) Outcome {
	b.T.Helper()
	return b.Run(body, "sh", "-c", script)
}

// Sbxc runs the command with any arguments.
func (b *Box) Sbxc(args ...string) Outcome {
	b.T.Helper()
	if len(args) > 0 && args[0] == "run" {
		args = slices.Concat(args[:1], MicroVMFlags(), args[1:])
	}
	return b.Finish(b.Command(Sbxc(b.T), args...))
}

// Host runs a shell script outside any sandbox, and returns its output. It must succeed.
func (b *Box) Host(script string) string {
	b.T.Helper()
	return b.Finish(b.Command("/bin/sh", "-ec", script)).Exits(0).Stdout
}

// Finish runs a prepared command and waits for it to exit.
func (b *Box) Finish(cmd *exec.Cmd) Outcome {
	b.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if _, ran := errors.AsType[*exec.ExitError](err); !ran {
			b.T.Fatal(err)
		}
	}
	return Outcome{t: b.T, args: cmd.Args, Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
