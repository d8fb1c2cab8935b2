// Package apparmor exports a policy as an AppArmor profile.
package apparmor

import (
	"bytes"
	"fmt"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// profile builds the text of an AppArmor profile.
type profile struct {
	*gaps.Recorder
	text    *bytes.Buffer
	written map[string]bool
}

// Export returns one file, the profile sbxc-NAME.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	rec, err := gaps.NewForHost(p, o)
	if err != nil {
		return nil, err
	}
	name := "sbxc-" + rec.Name()
	a := &profile{rec, bytes.NewBufferString(rec.Header("Usage: apparmor_parser -r " + name + ", then aa-exec -p " + name + " -- COMMAND")), map[string]bool{}}
	// Without the abi line the kernel would not mediate network access at all.
	fmt.Fprintf(a.text, "abi <abi/3.0>,\n\nprofile %s {\n", name)
	a.rule("signal (receive)")
	a.rule("signal (send) peer=" + name)
	a.rule("ptrace (readby, tracedby)")
	a.rule("ptrace (read) peer=" + name)
	connected := a.network()
	a.limits()
	a.files()
	a.text.WriteString("}\n")

	rec.SyscallsUnrestricted("AppArmor has no filter for system calls")
	rec.EnvInherited("AppArmor does not clear the environment")
	rec.Gap(export.Processes, "a profile has no process namespace", policy.Origin{}, "read the command lines of the user's other processes")
	rec.Isolation(policy.Process)
	rec.SupervisorFeatures()
	rec.Quotas(connected, policy.QuotaOpenFiles, policy.QuotaFileSize)
	rec.Note("the host must have AppArmor 3 and Linux 4.17 or later, and /bin and /lib must be links into /usr")
	return rec.Result(export.File{Name: name, Content: a.text.Bytes()}), nil
}

func (a *profile) rule(text string) {
	if !a.written[text] {
		a.written[text] = true
		fmt.Fprintf(a.text, "  %s,\n", text)
	}
}

func (a *profile) section(title string) { fmt.Fprintf(a.text, "\n  # %s\n", title) }

// network writes the network rules, and reports whether they allow any IP traffic.
func (a *profile) network() bool {
	a.section("Network")
	// socketpair must work, and not every kernel can distinguish it from other Unix sockets.
	a.rule("network unix")
	a.Gap(export.Sockets, "not every kernel filters Unix sockets by address", policy.Origin{}, "connect to the host's abstract Unix sockets")
	if !a.Egress(false).Open() && len(a.Policy.Network.Listen) == 0 {
		a.Loss(export.Localhost, "the workload shares the host's loopback, so loopback is blocked", policy.Origin{}, "connect to its own servers")
		return false
	}
	for _, kind := range []string{"inet stream", "inet6 stream", "inet dgram", "inet6 dgram", "netlink raw"} {
		a.rule("network " + kind)
	}
	const why = "AppArmor allows either all IP traffic or none"
	a.NetworkUnrestricted(why)
	a.GapIfDenied(export.Localhost, why, policy.Origin{}, gaps.Accesses("connect localhost:22", "connect 127.0.0.2:22")...)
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
