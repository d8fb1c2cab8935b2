// Package dblab runs Debian's PostgreSQL, Redis and NATS servers on loopback for the
// duration of a test. Each presents the certificate of [netlab.ServerIdentity].
package dblab

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// Password is the password of every server here. Escaped is its form in a URL.
const (
	Password = "pw-7c1e/9d@40+b2 f6"
	Escaped  = "pw-7c1e%2F9d%4040+b2%20f6"
)

// program returns the path of a server or client. SBXC_TEST_SERVERS names a directory of newer
// ones than Debian's.
func program(t testing.TB, name string) string {
	t.Helper()
	if dir := os.Getenv("SBXC_TEST_SERVERS"); dir != "" {
		return filepath.Join(dir, name)
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return found[len(found)-1]
	}
	return lab.Program(t, name)
}

// serverDir returns a new directory for a server, with cert.pem and key.pem in it.
func serverDir(t testing.TB) string {
	t.Helper()
	dir, identity := t.TempDir(), netlab.ServerIdentity().Certificate
	key, err := x509.MarshalPKCS8PrivateKey(identity.PrivateKey)
	lab.Check(t, err)
	write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	write(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: identity.Certificate[0]})))
	return dir
}

func write(t testing.TB, dir, name, text string) {
	t.Helper()
	lab.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

func freePort(t testing.TB) uint16 {
	listener, port := netlab.Listen(t, "127.0.0.1")
	listener.Close()
	return port
}

func decimal(port uint16) string { return strconv.Itoa(int(port)) }

// command prepares a program that sees itself as an ordinary user, as postgres requires.
func command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGINT,
	}
	return cmd
}

// start runs a server, and waits until its log contains the text ready.
func start(t testing.TB, cmd *exec.Cmd, ready string) {
	t.Helper()
	log, err := os.Create(filepath.Join(cmd.Dir, "log"))
	lab.Check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	lab.Check(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // an early exit is reported below
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGINT) // it may have exited
		<-exited
	})
	lab.Await(t, cmd.Path+" is ready", func() bool {
		text, _ := os.ReadFile(log.Name())
		select {
		case <-exited:
			t.Fatalf("%s exited:\n%s", cmd.Path, text)
		default:
		}
		return strings.Contains(string(text), ready)
	})
}
