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

const proberVariable = "SBXC_TEST_EBPF_PROBER"

func TestMain(m *testing.M) {
	if os.Getenv(proberVariable) == "" {
		os.Exit(m.Run())
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, object, _ := strings.Cut(lines.Text(), " ")
		fmt.Println(!errors.Is(try(verb, object), unix.EPERM))
	}
}

func try(verb, object string) error {
	switch verb {
	case "mknod":
		return unix.Mknod(object, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 3)))
	case "read", "write":
		fd, err := unix.Open(object, map[string]int{"read": unix.O_RDONLY, "write": unix.O_WRONLY}[verb]|unix.O_NOCTTY, 0)
		unix.Close(fd)
		return err
	}
	to := netip.MustParseAddrPort(object)
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	kind := map[string]int{"tcp": unix.SOCK_STREAM, "udp": unix.SOCK_DGRAM, "send": unix.SOCK_DGRAM}[verb]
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

// newCgroup makes a child of the test's own v2 cgroup.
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

// permitted tries each probe in the cgroup, with no other layer but a network
// namespace that has no route at all, and says which did not get EPERM.
func permitted(t *testing.T, cgroup string, probes []string) map[string]bool {
	t.Helper()
	directory, err := os.Open(cgroup)
	check(t, err)
	defer directory.Close()
	prober := exec.Command("/proc/self/exe")
	prober.Env = append(os.Environ(), proberVariable+"=1")
	prober.Stdin, prober.Stderr = strings.NewReader(strings.Join(probes, "\n")), os.Stderr
	prober.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, UseCgroupFD: true, CgroupFD: int(directory.Fd())}
	out, err := prober.Output()
	check(t, err)
	answers := map[string]bool{}
	for i, answer := range strings.Fields(string(out))[:len(probes)] {
		answers[probes[i]] = answer == "true"
	}
	return answers
}
