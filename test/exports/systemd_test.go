//go:build linux

package exports

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// service installs a drop-in for a service that has no confinement of its own.
func service(b *lab.Box, e exported) string {
	dir := b.Dir(b.Base)
	b.Write(filepath.Join(dir, "work.service.d", "sbxc.conf"), string(e.read("sbxc.conf")))
	return b.Write(filepath.Join(dir, "work.service"), "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/true\nUser=daemon\nBindPaths=/srv\nIPAddressAllow=any\n")
}

func analyze(b *lab.Box, level string, args ...string) lab.Outcome {
	b.T.Helper()
	cmd := b.Command(lab.Program(b.T, "systemd-analyze"), args...)
	cmd.Env = append(cmd.Env, "SYSTEMD_LOG_LEVEL="+level, "SYSTEMD_UNIT_PATH="+filepath.Dir(args[len(args)-1]))
	return b.Finish(cmd).Exits(0)
}

func TestSystemdAcceptsTheExamples(t *testing.T) {
	b := ownBox(t)
	for _, file := range examples(b) {
		analyze(b, "info", "verify", service(b, exportFile(b, "systemd", file))).Quiet()
	}
}

func TestSystemdFindsTheServiceConfined(t *testing.T) {
	b := ownBox(t)
	protections := func(body string) map[string]bool {
		var checks []struct {
			Field string `json:"json_field"`
			Set   bool
		}
		// The threshold is an exposure of 3.5, out of 10.
		report := analyze(b, "info", "security", "--offline=true", "--threshold=35", "--json=short", service(b, exportOf(b, "systemd", body)))
		lab.Check(t, json.Unmarshal([]byte(report.Stdout), &checks))
		set := map[string]bool{}
		for _, check := range checks {
			set[check.Field] = check.Set
		}
		return set
	}
	sealed := protections("")
	open := protections(allCapabilities + `egress "a" { hosts = ["203.0.113.7"] }` + "\n" + `syscalls { allow = ["@mount", "@namespaces"] }`)
	for _, field := range []string{"NoNewPrivileges", "CapabilityBoundingSet_CAP_SYS_ADMIN", "SystemCallFilter_module", "RestrictSUIDSGID"} {
		if !sealed[field] || !open[field] {
			t.Errorf("%s is not in force", field)
		}
	}
	for _, field := range []string{"PrivateNetwork", "SystemCallFilter_mount", "RestrictNamespaces_user"} {
		if !sealed[field] || open[field] {
			t.Errorf("%s is %v when sealed, and %v when granted", field, sealed[field], open[field])
		}
	}
}

func TestSystemdParsesTheUnitAsIntended(t *testing.T) {
	b := ownBox(t)
	odd := b.Path(oddName + `:\x`)
	b.Mkdir(odd)
	b.Workspace = odd
	body := allCapabilities + `paths {
			read    = ["./r r"]
			write   = ["./w:"]
			scratch = ["./s"]
			deny    = ["./r r/d"]
		}
		env { set = { ODD = ` + hcl(oddValue) + ` } }
		egress "a" { hosts = ["203.0.113.0/24"] }
		network { deny = ["203.0.113.128/25"] }
		syscalls { deny = ["getrandom"] }
		quota {
			memory  = "64MiB"
			cpu     = 0.255
			timeout = "90s"
		}`
	unit := service(b, exportOf(b, "systemd", body))
	analyze(b, "info", "verify", unit).Quiet()
	dump := analyze(b, "debug", "verify", unit)
	for _, text := range []string{
		"BindReadOnlyPaths: -" + odd + "/r r:" + odd + "/r r:rbind\n", "BindPaths: -" + odd + "/w::" + odd + "/w::rbind\n", "WorkingDirectory: " + odd + "\n",
		"TemporaryFileSystem: " + odd + "/s:mode=1777", "InaccessiblePaths: -" + odd + "/r r/d\n", "Environment: ODD=" + oddValue + "\n",
		"IPAddressAllow: 203.0.113.0/25\n", "MemoryMax: 67108864\n", "CPUQuotaPerSecSec: 255ms\n", "RuntimeMaxSec: 1min 30s\n", " getpid",
	} {
		dump.Shows(text)
	}
	// The service's own lists are replaced, and denied calls are removed from systemd's
	// default allowlist.
	for _, text := range []string{"BindPaths: /srv", "IPAddressAllow: 0.0.0.0/0", " getrandom", " ptrace"} {
		if strings.Contains(dump.Stdout, text) {
			t.Errorf("the unit has %q", text)
		}
	}
}
