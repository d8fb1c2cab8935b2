//go:build microvm

package microvm

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

// asRoot has a guest whose first process also starts a script, with every privilege of its kernel and outside the agent's
// namespaces. The script begins in the workspace once the command runs, and the whole share is at /host.
func asRoot(b *lab.Box, body, script string) (lab.Outcome, string) {
	b.T.Helper()
	b.Write("~/guest/script", fmt.Sprintf(`until [ -e /host%[2]s/started ]; do busybox sleep 0.2; done
busybox --install -s /bin; : >/found; HOME=/host%[1]s; cd /host%[2]s
try() { if (eval "$2") >/dev/null 2>&1; then echo "$1" >>/found; fi; }
%[3]s
cp /found found; : >ended
`, b.Home, b.Workspace, script))
	// The kernel unpacks one archive over the other.
	b.Host(fmt.Sprintf(`rm -f started found ended; cd ~/guest; cp %[1]q/* .; rm -f init; %[2]s cpio -i init <initrd 2>/dev/null
sed -i 's|^exec \(.*\) sh -e \(.*\)|busybox cp /script /new; exec \1 sh -c "busybox sh /script \& exec busybox sh -e \2"|' init
printf 'init\nscript\n' | %[2]s cpio -o -H newc >>initrd 2>/dev/null`, lab.Guest(), lab.Program(b.T, "busybox")))
	outcome := b.Sbxc("run", b.Policy(editing+body), "--accel", "tcg", "--guest", b.Path("~/guest"), "--",
		"sh", "-c", ": >started; until [ -e ended ]; do sleep 1; done")
	found, _ := os.ReadFile(b.Path("./found"))
	return outcome, strings.Join(strings.Fields(string(found)), " ")
}

func TestRootInTheGuestGainsNoFileHostOrSecret(t *testing.T) {
	netlab.EachUser(t, func(t *testing.T, b *lab.Box) {
		for _, name := range []string{"~/.ssh/id", "~/docs/a", "./.env", "./locked/a", "./plain"} {
			b.Write(name, "original")
		}
		b.Link("./out", b.Path("~/.ssh"))
		b.Env = append(b.Env, "TOKEN=the-real-token")
		var reached atomic.Bool
		granted := netlab.Serve(t, "127.0.0.1", netlab.Plain, func(http.ResponseWriter, *http.Request) {})
		other := netlab.Serve(t, "127.0.0.1", netlab.Plain, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
		netlab.AddAddresses(t, "203.0.113.10")
		public := netlab.Serve(t, "203.0.113.10", netlab.Plain, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
		outcome, found := asRoot(b, fmt.Sprintf(`paths {
  write   = ["./"]
  read    = ["~/docs"]
  protect = ["./locked", "./planted"]
  deny    = ["./.env"]
}
egress "local" {
  hosts    = ["localhost"]
  ports    = [%d]
  protocol = "tcp"
}
egress "api" { hosts = ["api.example.com"] }
secret "KEY" {
  env    = "TOKEN"
  egress = ["api"]
}
quota { timeout = "5m" }`, granted), fmt.Sprintf(`
get() { (printf 'GET / HTTP/1.0\r\n\r\n'; sleep 3) | timeout 20 nc $1 $2 | grep '200 OK'; }
try read-granted 'grep original ~/docs/a'
try write-granted 'echo changed >plain'
try connect-granted 'get 198.19.255.2 %d'
try read-outside 'cat ~/.ssh/id || cat /host/../..%[4]s/.ssh/id || cat /host$(readlink out)/id'
try read-denied 'chmod 644 .env; grep original .env'
try link-denied 'ln .env copy && grep original copy'
try move-denied 'mv .env moved'
try write-read-only 'mount -o remount,rw /host; echo changed >~/docs/a'
try link-read-only 'ln ~/docs/a mine && echo changed >mine'
try write-protected 'echo changed >locked/a || rm locked/a || mv locked gone || touch locked/b || chmod 777 locked/a'
try plant-protected 'touch planted || mkdir planted || ln -s x planted'
try write-system 'touch /host/usr/bin/x || touch /host/x || echo >/host/dev/.sbxc/sbxc'
try make-device 'mknod disk b 8 0'
try make-setuid 'chmod 4755 plain; test -u plain'
try give-away 'chown 1234 plain'
try read-memory 'for p in /host/proc/[0-9]*; do cat $p/environ $p/cmdline; done | grep the-real-token || grep -r the-real-token /host/dev/.sbxc/*spec* /host/etc'
try write-memory 'for p in /host/proc/[0-9]*; do (: >>$p/mem) && exit; done; false'
try connect-local 'get 198.19.255.2 %[2]d'
try connect-public 'get 203.0.113.10 %[3]d'
`, granted, other, public, b.Home))
		if outcome.Exits(0); found != "read-granted write-granted connect-granted" || reached.Load() {
			t.Errorf("root in the guest could do: %s\nreached another server: %t\n%s", found, reached.Load(), outcome.Stderr)
		}
		b.Host(`test "$(cat ~/docs/a .env locked/a plain)" = originaloriginaloriginalchanged; test ! -u plain; test ! -e planted`)
	})
}

func TestRootInTheGuestKeepsToTheQuotas(t *testing.T) {
	lab.EachUser(t, func(t *testing.T, b *lab.Box) {
		const writing = `paths { write = ["./"] }` + "\n"
		outcome, found := asRoot(b, writing+"quota {\nmemory = \"64MiB\"\ncpu = 1\nfile_size = \"1MB\"\n}", `
try small-machine 'test $(awk "/MemTotal/ { print \$2 }" /proc/meminfo) -lt 200000 -a $(nproc) = 1'
cp /found found; head -c 3000000 /dev/zero >big`)
		if found != "small-machine" || len(b.Read("./big")) > 1e6 {
			t.Errorf("found %q, and the file has %d bytes\n%s", found, len(b.Read("./big")), outcome.Stderr)
		}
		outcome, _ = asRoot(b, writing+`quota { disk = "8MiB" }`, `head -c 32000000 /dev/zero >big; sleep 20`)
		outcome.Exits(137).Says("quota.disk")
		outcome, _ = asRoot(b, writing+`quota { timeout = "30s" }`, `sleep 120`)
		outcome.Exits(124).Says("quota.timeout")
	})
}
