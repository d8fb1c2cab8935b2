// Package apparmor exports a policy as an AppArmor profile.
package apparmor

import (
	"bytes"
	"fmt"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/ledger"
)

// profile is a profile that is being written.
type profile struct {
	*ledger.Ledger
	text    *bytes.Buffer
	written map[string]bool
}

// Export returns the profile, as sbxc-NAME.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	l, err := ledger.OnHost(p, o)
	if err != nil {
		return nil, err
	}
	name := "sbxc-" + l.Name()
	a := &profile{l, bytes.NewBufferString(l.Header("Usage: apparmor_parser -r " + name + ", then aa-exec -p " + name + " -- COMMAND")), map[string]bool{}}
	// Without the abi line the kernel would not judge the network at all.
	fmt.Fprintf(a.text, "abi <abi/3.0>,\n\nprofile %s {\n", name)
	a.rule("signal (receive)")
	a.rule("signal (send) peer=" + name)
	a.rule("ptrace (readby, tracedby)")
	a.rule("ptrace (read) peer=" + name)
	connected := a.network()
	a.limits()
	a.files()
	a.text.WriteString("}\n")

	l.Unfiltered("AppArmor has no filter for system calls")
	l.Inherits("AppArmor does not clear the environment")
	l.Gap(export.Processes, "a profile has no process namespace", policy.Origin{}, "read the command lines of the user's other processes")
	l.Isolation(policy.Process)
	l.Supervisor()
	l.Quotas(connected, policy.QuotaOpenFiles, policy.QuotaFileSize)
	l.Note("it takes AppArmor 3 and Linux 4.17 or later, and a host whose /bin and /lib lead into /usr")
	return l.Close(export.File{Name: name, Content: a.text.Bytes()}), nil
}

func (a *profile) rule(text string) {
	if !a.written[text] {
		a.written[text] = true
		fmt.Fprintf(a.text, "  %s,\n", text)
	}
}

func (a *profile) section(title string) { fmt.Fprintf(a.text, "\n  # %s\n", title) }

// network reports whether anything can connect.
func (a *profile) network() bool {
	a.section("Network")
	// socketpair must work, and not every kernel can tell it from other Unix sockets.
	a.rule("network unix")
	a.Gap(export.Sockets, "not every kernel judges a Unix socket by its address", policy.Origin{}, "connect to the host's abstract Unix sockets")
	if !a.Egress(false).Open() && len(a.Policy.Network.Listen) == 0 {
		a.Loss(export.Localhost, "the loopback is the host's, so it is closed", policy.Origin{}, "connect to its own servers")
		return false
	}
	for _, kind := range []string{"inet stream", "inet6 stream", "inet dgram", "inet6 dgram", "netlink raw"} {
		a.rule("network " + kind)
	}
	const why = "AppArmor's network is all or nothing"
	a.Unbounded(why)
	a.Allows(export.Localhost, why, policy.Origin{}, ledger.Accesses("connect localhost:22", "connect 127.0.0.2:22")...)
	a.Gap(export.Listen, why, policy.Origin{}, "listen on any port")
	return true
}

func (a *profile) limits() {
	a.section("Quotas")
	if count, limited := container.Limit(a.Policy, policy.QuotaOpenFiles); limited {
		a.rule(fmt.Sprintf("set rlimit nofile <= %d", count))
	}
	if bytes, limited := container.Limit(a.Policy, policy.QuotaFileSize); limited {
		a.rule(fmt.Sprintf("set rlimit fsize <= %d", bytes))
	}
}
