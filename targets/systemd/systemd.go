// Package systemd exports a policy as a drop-in for a system service.
package systemd

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/gaps"
)

// unit builds the text of a drop-in.
type unit struct {
	*gaps.Recorder
	text *bytes.Buffer
}

// Export returns sbxc.conf.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	rec, err := gaps.NewForHost(p, o)
	if err != nil {
		return nil, err
	}
	u := &unit{rec, bytes.NewBufferString(rec.Header("Usage: copy it into /etc/systemd/system/NAME.service.d/") + "[Service]\n")}
	u.privileges()
	base, err := u.files()
	if err != nil {
		return nil, err
	}
	u.environment(base)
	connected := u.network()
	if err := u.syscalls(); err != nil {
		return nil, err
	}
	u.quotas(connected)
	rec.Isolation(policy.Process)
	rec.SupervisorFeatures()
	rec.Note("systemd must be 250 or later, and the service must be a system service with no RootDirectory=, no RootImage= and no + or ! before a command")
	rec.Note(container.CoreDumpNote)
	return rec.Result(export.File{Name: "sbxc.conf", Content: u.text.Bytes()}), nil
}

func (u *unit) section(title string) { fmt.Fprintf(u.text, "\n# %s\n", title) }

// set writes complete KEY=VALUE lines.
func (u *unit) set(lines ...string) {
	for _, line := range lines {
		u.text.WriteString(line + "\n")
	}
}

// list clears a list setting and then sets it. Without the first step the values would be
// added to the service's own.
func (u *unit) list(key string, values ...string) {
	u.set(key + "=")
	for _, value := range values {
		u.set(key + "=" + value)
	}
}

func (u *unit) privileges() {
	u.section("Privileges")
	u.set("NoNewPrivileges=yes", "CapabilityBoundingSet=", "AmbientCapabilities=", "PrivateUsers=yes", "PrivateIPC=yes", "ProtectHostname=yes",
		"ProtectProc=invisible", "ProtectKernelTunables=yes", "ProtectControlGroups=yes", "KeyringMode=private", "KillMode=control-group")
	u.Gap(export.Processes, "a service has no process namespace of its own", policy.Origin{}, "signal the user's other processes")
}

func (u *unit) environment(base []gaps.Variable) {
	u.section("Environment")
	for _, v := range u.Variables(base...) {
		var quoted strings.Builder
		for _, c := range []byte(v.Name + "=" + v.Value) {
			if c < ' ' || c > '~' || c == '"' || c == '\\' {
				fmt.Fprintf(&quoted, `\x%02x`, c)
			} else {
				quoted.WriteByte(c)
			}
		}
		u.set(`Environment="` + strings.ReplaceAll(quoted.String(), "%", "%%") + `"`)
	}
	u.list("PassEnvironment", u.PassedVariables()...)
	u.Note("env.pass takes variables from the service manager, and the service keeps the variables that it sets itself")
}

func (u *unit) quotas(connected bool) {
	u.section("Quotas")
	limit := func(name policy.QuotaName, lines func(int64) string) {
		if value, limited := container.Limit(u.Policy, name); limited {
			u.set(lines(value))
		}
	}
	plain := func(format string) func(int64) string {
		return func(value int64) string { return fmt.Sprintf(format, value) }
	}
	limit(policy.QuotaMemory, plain("MemoryMax=%d\nMemorySwapMax=0\nOOMPolicy=kill"))
	limit(policy.QuotaProcesses, plain("TasksMax=%d"))
	limit(policy.QuotaOpenFiles, plain("LimitNOFILE=%d"))
	limit(policy.QuotaFileSize, plain("LimitFSIZE=%d"))
	limit(policy.QuotaCPU, func(millicores int64) string { return fmt.Sprintf("CPUQuota=%d.%d%%", millicores/10, millicores%10) })
	// A service of Type=oneshot is in the starting state for its whole run.
	limit(policy.QuotaTimeout, func(nanoseconds int64) string {
		return fmt.Sprintf("RuntimeMaxSec=%[1]dms\nTimeoutStartSec=%[1]dms\nTimeoutStopSec=1s", max(nanoseconds/int64(time.Millisecond), 1))
	})
	u.set(fmt.Sprintf("LimitCORE=%d", container.CoreLimit))
	u.Quotas(connected, policy.QuotaMemory, policy.QuotaCPU, policy.QuotaTimeout, policy.QuotaProcesses, policy.QuotaOpenFiles, policy.QuotaFileSize, policy.QuotaScratch)
}
