package ebpf_test

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/runner/internal/host/ebpf"
)

const proberEnv = "SBXC_TEST_EBPF_PROBER"

func TestMain(m *testing.M) {
	if os.Getenv(proberEnv) == "" {
		os.Exit(m.Run())
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, object, _ := strings.Cut(lines.Text(), " ")
		fmt.Println(!errors.Is(runProbe(verb, object), unix.EPERM))
	}
}

func runProbe(verb, object string) error {
	switch verb {
	case "mknod":
		return unix.Mknod(object, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3)))
	case "read", "write":
		mode := unix.O_RDONLY
		if verb == "write" {
			mode = unix.O_WRONLY
		}
		fd, err := unix.Open(object, mode|unix.O_NOCTTY, 0)
		unix.Close(fd)
		return err
	}
	to := netip.MustParseAddrPort(object)
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	kind := unix.SOCK_DGRAM
	if verb == "tcp" {
		kind = unix.SOCK_STREAM
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		panic(err)
	}
	defer unix.Close(fd)
	if verb == "send" {
		return unix.Sendto(fd, []byte("x"), 0, address)
	}
	return unix.Connect(fd, address)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newCgroup creates a child of the test's own v2 cgroup.
func newCgroup(t testing.TB) string {
	t.Helper()
	if !ebpf.Privileged() {
		lab.Skip(t, "loading eBPF needs root")
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	check(t, err)
	_, path, _ := strings.Cut(string(own), "0::")
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var info unix.Statfs_t
		if unix.Statfs(root, &info) == nil && info.Type == unix.CGROUP2_SUPER_MAGIC {
			dir := filepath.Join(root, strings.TrimSpace(path), "ebpf-test-"+rand.Text())
			check(t, os.Mkdir(dir, 0o755))
			t.Cleanup(func() { check(t, os.Remove(dir)) })
			return dir
		}
	}
	lab.Skip(t, "no cgroup v2 tree is mounted")
	return ""
}

// permitted runs each probe in the cgroup, and reports which of them did not fail with EPERM.
// The only other confinement is a network namespace with no routes, so no packet leaves.
func permitted(t *testing.T, cgroup string, probes []string) map[string]bool {
	t.Helper()
	dir, err := os.Open(cgroup)
	check(t, err)
	defer dir.Close()
	prober := exec.Command("/proc/self/exe")
	prober.Env = append(os.Environ(), proberEnv+"=1")
	prober.Stdin, prober.Stderr = strings.NewReader(strings.Join(probes, "\n")), os.Stderr
	prober.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	out, err := prober.Output()
	check(t, err)
	answers := map[string]bool{}
	for i, answer := range strings.Fields(string(out))[:len(probes)] {
		answers[probes[i]] = answer == "true"
	}
	return answers
}
