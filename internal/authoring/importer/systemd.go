package importer

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sbxc/sbxc/policy"
)

// unit is a systemd service.
type unit struct {
	*draft
	*unitFile
	// isUsers means that the user's own manager runs it, which has other directories.
	isUsers bool
}

func readSystemd(s source, d *draft) error {
	file, err := readUnit(s)
	if err != nil {
		return err
	}
	if name, ok := strings.CutSuffix(filepath.Base(s.Path), ".service"); ok {
		d.name = cmp.Or(strings.TrimSuffix(name, "@"), d.name)
	}
	abs, _ := filepath.Abs(s.Path)
	u := unit{d, file, strings.Contains(abs, "/systemd/user/")}
	if strings.Contains(abs, "/systemd/") {
		d.cannotEnforce("any drop-ins in systemd's other directories; import the output of systemctl cat to include them")
	}
	u.readEnvironment()
	u.readNetwork()
	if err := cmp.Or(u.readPaths(), u.readCalls(), u.readLimits()); err != nil {
		return err
	}
	u.noteOthers()
	return nil
}

func (u unit) readEnvironment() {
	for _, pair := range u.words("Environment") {
		if name, value, _ := strings.Cut(pair, "="); strings.Contains(strings.ReplaceAll(value, "%%", ""), "%") {
			u.omit("Environment %s: it has a specifier", name)
		} else {
			u.setVariable("Environment", name, strings.ReplaceAll(value, "%%", "%"))
		}
	}
	u.pass = slices.DeleteFunc(u.words("PassEnvironment"), func(name string) bool { return strings.ContainsAny(name, "*$%= ") })
	for _, pair := range u.words("UnsetEnvironment") {
		name, _, _ := strings.Cut(pair, "=")
		delete(u.set, name)
		u.pass = slices.DeleteFunc(u.pass, func(other string) bool { return other == name })
	}
}

// readNetwork grants the addresses of IPAddressAllow. They override IPAddressDeny, so that needs no entry.
func (u unit) readNetwork() {
	families := u.words("RestrictAddressFamilies")
	lacks := func(family string) bool {
		inverted := len(families) > 0 && strings.HasPrefix(families[0], "~")
		listed := slices.ContainsFunc(families, func(word string) bool { return strings.TrimPrefix(word, "~") == family })
		return len(families) > 0 && (listed == inverted || listed && slices.ContainsFunc(families, func(word string) bool { return word[0] == '~' }))
	}
	missing := slices.DeleteFunc([]string{"AF_UNIX", "AF_INET", "AF_INET6", "AF_NETLINK"}, func(family string) bool { return !lacks(family) })
	if len(missing) == 4 {
		u.refusedCalls["socket"] = true
	} else if len(missing) > 0 {
		u.cannotEnforce("RestrictAddressFamilies: a socket of %s can be made, though it reaches only the sandbox itself", strings.Join(missing, " or "))
	}
	allowed, denied := u.words("IPAddressAllow"), u.words("IPAddressDeny")
	if u.isOn("PrivateNetwork") || u.isOn("NetworkNamespacePath") || u.isOn("RestrictNetworkInterfaces") || lacks("AF_INET") && lacks("AF_INET6") {
		return
	} else if !slices.Contains(denied, "any") {
		u.omit("the network: the service can reach any host; add an egress rule for each that the work needs")
	}
	for _, word := range allowed {
		pattern, err := policy.ParseHostPattern(word)
		family := ""
		if prefix, isAddress := pattern.Prefix(); isAddress && prefix.Addr().Is6() {
			family = "AF_INET6"
		} else if isAddress || policy.Host(pattern) == policy.Localhost {
			family = "AF_INET"
		}
		if err != nil || family == "" || lacks(family) {
			u.omit("IPAddressAllow %s", word)
			continue
		}
		u.allowHost(egressRule{name: "allowed", ports: `"1-65535"`, tcp: true}, string(pattern))
	}
}

func (u unit) readLimits() error {
	count := func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
	// Of SOFT:HARD, the workload can reach the second.
	hard := func(parse func(string) (int64, error)) func(string) (int64, error) {
		return func(text string) (int64, error) {
			if text = text[strings.LastIndex(text, ":")+1:]; text == "infinity" {
				return 0, nil
			}
			return parse(text)
		}
	}
	rate := func(text string) (int64, error) {
		return units.FromHumanSize(text[strings.LastIndexAny(text, " \t")+1:])
	}
	for _, limit := range []struct {
		setting string
		quota   policy.QuotaName
		parse   func(string) (int64, error)
	}{
		{"MemoryMax", policy.QuotaMemory, units.RAMInBytes}, {"MemoryLimit", policy.QuotaMemory, units.RAMInBytes},
		{"CPUQuota", policy.QuotaCPU, percentOfCore}, {"AllowedCPUs", policy.QuotaCPU, coresOf},
		{"TasksMax", policy.QuotaProcesses, count}, {"LimitNPROC", policy.QuotaProcesses, hard(count)},
		{"LimitNOFILE", policy.QuotaOpenFiles, hard(count)}, {"LimitFSIZE", policy.QuotaFileSize, hard(units.RAMInBytes)},
		{"RuntimeMaxSec", policy.QuotaTimeout, timeSpan},
		{"IOReadBandwidthMax", policy.QuotaDiskRead, rate}, {"IOWriteBandwidthMax", policy.QuotaDiskWrite, rate},
	} {
		values := u.all(limit.setting)
		if limit.quota.Unit() != policy.BytesPerSecond {
			values = values[max(len(values)-1, 0):]
		}
		for _, text := range values {
			switch value, err := limit.parse(text); {
			case text == "infinity":
			case err != nil && strings.HasSuffix(text, "%"):
				u.cannotEnforce("%s=%s: a quota cannot be a share of the machine, so check the one below", limit.setting, text)
			case err != nil:
				return fmt.Errorf("%s=%s is not a valid limit", limit.setting, text)
			case value == 0 && limit.quota == policy.QuotaFileSize && !strings.HasSuffix(text, "infinity"):
				u.quotas[limit.quota] = 0
			default:
				u.limit(limit.quota, value)
			}
		}
	}
	return nil
}

func percentOfCore(text string) (int64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	return int64(min(percent*10, 1e9)), err
}

// timeSpan reads a span of systemd.time(7), in which a bare number is seconds.
func timeSpan(text string) (int64, error) {
	const day = 24 * time.Hour
	unitOf := map[string]time.Duration{"": time.Second}
	for names, unit := range map[string]time.Duration{
		"us usec": time.Microsecond, "ms msec": time.Millisecond, "s sec second seconds": time.Second, "m min minute minutes": time.Minute,
		"h hr hour hours": time.Hour, "d day days": day, "w week weeks": 7 * day, "M month months": 30 * day, "y year years": 365 * day,
	} {
		for name := range strings.FieldsSeq(names) {
			unitOf[name] = unit
		}
	}
	total := 0.0
	part := regexp.MustCompile(`([0-9.]+)\s*([A-Za-z]*)\s*`)
	for _, match := range part.FindAllStringSubmatch(text, -1) {
		number, err := strconv.ParseFloat(match[1], 64)
		if err != nil || unitOf[match[2]] == 0 {
			return 0, strconv.ErrSyntax
		}
		total += number * float64(unitOf[match[2]])
	}
	if part.ReplaceAllString(text, "") != "" {
		return 0, strconv.ErrSyntax
	}
	return int64(time.Duration(min(total, 9e18)).Truncate(time.Millisecond)), nil
}

func (u unit) noteOthers() {
	// A sandbox has these restrictions anyway, and the other settings say how the service is started and stopped.
	const neutral = `NoNewPrivileges PrivateTmp PrivateDevices PrivateUsers PrivateIPC PrivateMounts PrivatePIDs ProtectSystem ProtectHostname ProtectClock
		ProtectKernelTunables ProtectKernelModules ProtectKernelLogs ProtectControlGroups ProtectProc RestrictNamespaces RestrictSUIDSGID RemoveIPC
		CapabilityBoundingSet SystemCallArchitectures SystemCallErrorNumber SystemCallLog DevicePolicy KeyringMode SecureBits MountFlags LimitCORE
		Type BusName NotifyAccess PIDFile GuessMainPID RemainAfterExit SuccessExitStatus SendSIGKILL SendSIGHUP IgnoreSIGPIPE Slice Delegate Sockets
		Nice NonBlocking FailureAction PermissionsStartOnly RuntimeDirectoryPreserve FileDescriptorStoreMax FinalKillSignal ReloadSignal`
	const neutralPrefixes = `Exec Restart Timeout Kill Watchdog Standard Syslog Log TTY Utmp StartLimit OOM ManagedOOM IOScheduling CPUScheduling`
	const widening = `AmbientCapabilities DeviceAllow SupplementaryGroups EnvironmentFile LoadCredential LoadCredentialEncrypted SetCredential ImportCredential`
	for _, name := range slices.Sorted(maps.Keys(u.values)) {
		hasPrefix := slices.ContainsFunc(strings.Fields(neutralPrefixes), func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		switch {
		case u.read[name] || hasPrefix || slices.Contains(strings.Fields(neutral), name) || strings.HasPrefix(name, "X-"):
		case strings.HasSuffix(name, "Mode") || strings.HasSuffix(name, "Accounting") || strings.HasSuffix(name, "Weight") || !u.isOn(name) || u.last(name) == "infinity":
		case slices.Contains(strings.Fields(widening), name):
			u.omit("%s", name)
		case name == "User" || name == "Group" || name == "DynamicUser":
			u.cannotEnforce("%s=%s: the workload has the rights of whoever runs sbxc", name, u.last(name))
		default:
			u.cannotEnforce("%s", name)
		}
	}
}
