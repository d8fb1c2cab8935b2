package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"go.yaml.in/yaml/v3"

	"github.com/sbxc/sbxc/internal/base/hcleval"
	"github.com/sbxc/sbxc/policy"
)

// service is one service of a Compose file. The directory of that file is the workspace.
type service struct {
	*draft
	node
	// dir is the directory of the file.
	dir string
}

const resolveFirst = "import the output of docker compose config instead"

func readCompose(s source, d *draft) error {
	var document any
	decoder := yaml.NewDecoder(bytes.NewReader(s.text))
	if err := decoder.Decode(&document); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("its YAML cannot be read: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	for {
		var later any
		if err := decoder.Decode(&later); errors.Is(err, io.EOF) {
			break
		} else if err != nil || later != nil {
			return errors.New("it has several YAML documents, which Compose merges; " + resolveFirst)
		}
	}
	top := newTree(document)
	names := top.get("services").keys()
	switch {
	case len(names) == 0:
		return errors.New("a Compose file needs services")
	case s.Service == "" && len(names) > 1:
		return fmt.Errorf("it has several services (%s); name one, as in --service %s", hcleval.ShortList(names), names[0])
	case s.Service != "" && !slices.Contains(names, s.Service):
		return fmt.Errorf("it has no service %q%s", s.Service, hcleval.Hint(s.Service, names))
	}
	d.name = cmp.Or(s.Service, names[0])
	c := &service{draft: d, node: top.get("services", d.name), dir: filepath.Dir(s.Path)}
	c.path = ""
	if c.get("extends").isSet() {
		return errors.New("the service extends another, whose restrictions it may have; " + resolveFirst)
	}
	d.omit("the image: the policy runs the host's programs, unless sbxc run gets the unpacked image as --rootfs")
	c.readMounts()
	c.readNetwork()
	c.readEnvironment()
	c.readLimits()
	c.readSecurity()
	c.noteOthers()
	return cmp.Or(c.err, c.state.err)
}

// isInterpolated reports whether a text has a variable. $$ is a plain $.
func isInterpolated(text string) bool {
	return strings.Contains(strings.ReplaceAll(text, "$$", ""), "$")
}

// restriction returns a value that must be known, since a variable in it could make it stricter.
func (c *service) restriction(n node) string {
	if text := n.text(); !isInterpolated(text) {
		return text
	}
	c.fail(fmt.Errorf("%s is %q, which depends on a variable; %s", n.path, n.text(), resolveFirst))
	return ""
}

func (c *service) readNetwork() {
	mode := c.get("network_mode").text()
	if mode != "none" {
		c.omit("the network: a container can reach any host; add an egress rule for each that the work needs")
	}
	for _, port := range c.get("ports").items() {
		var parts []string
		if port.isObject() {
			parts = []string{cmp.Or(port.get("host_ip").text(), "0.0.0.0"), port.get("published").text(), port.get("target").text() + "/" + cmp.Or(port.get("protocol").text(), "tcp")}
		} else if parts = strings.Split(port.text(), ":"); len(parts) == 2 {
			parts = append([]string{"0.0.0.0"}, parts...)
		}
		isSame := len(parts) == 3 && (parts[0] == "0.0.0.0" || parts[0] == "127.0.0.1") && parts[1] == strings.TrimSuffix(parts[2], "/tcp")
		if number, err := policy.ParsePort(parts[min(1, len(parts)-1)]); err == nil && isSame && (mode == "" || mode == "bridge") {
			c.listen = appendNew(c.listen, strconv.Itoa(int(number)))
		} else {
			c.omit("ports %q: network.listen publishes a TCP port on loopback, under its own number", strings.Join(parts, ":"))
		}
	}
}

func (c *service) readEnvironment() {
	add := func(name, value string, hasValue bool) {
		switch {
		case !hasValue && !strings.ContainsAny(name, "*$ ") || value == "${"+name+"}" || value == "$"+name:
			c.pass = append(c.pass, name)
		case !hasValue || isInterpolated(name+value):
			c.omit("environment %s: it depends on a variable", name)
		default:
			c.setVariable("environment", name, strings.ReplaceAll(value, "$$", "$"))
		}
	}
	environment := c.get("environment")
	if environment.isObject() {
		for _, name := range environment.keys() {
			add(name, environment.get(name).text(), environment.get(name).isSet())
		}
		return
	}
	for _, pair := range environment.texts() {
		add(strings.Cut(pair, "="))
	}
}

func (c *service) readLimits() {
	limit := func(name policy.QuotaName, n node, parse func(string) (int64, error)) {
		text := c.restriction(n)
		if text == "" || text == "-1" {
			return
		}
		value, err := parse(text)
		if c.limit(name, value); err != nil {
			c.fail(fmt.Errorf("%s: %q is not a valid limit", n.path, text))
		}
	}
	count := func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
	scaled := func(factor float64) func(string) (int64, error) {
		return func(text string) (int64, error) {
			value, err := strconv.ParseFloat(text, 64)
			return int64(min(value*factor, 1e15)), err
		}
	}
	limits := c.get("deploy", "resources", "limits")
	limit(policy.QuotaMemory, c.get("mem_limit"), units.RAMInBytes)
	limit(policy.QuotaMemory, limits.get("memory"), units.RAMInBytes)
	limit(policy.QuotaCPU, c.get("cpus"), scaled(1000))
	limit(policy.QuotaCPU, limits.get("cpus"), scaled(1000))
	limit(policy.QuotaCPU, c.get("cpu_count"), scaled(1000))
	period, err := strconv.ParseFloat(cmp.Or(c.restriction(c.get("cpu_period")), "100000"), 64)
	if err != nil || period <= 0 {
		c.fail(errors.New("cpu_period must be a number of microseconds"))
	}
	limit(policy.QuotaCPU, c.get("cpu_quota"), scaled(1000/period))
	limit(policy.QuotaCPU, c.get("cpuset"), coresOf)
	limit(policy.QuotaProcesses, c.get("pids_limit"), count)
	limit(policy.QuotaProcesses, limits.get("pids"), count)
	limit(policy.QuotaDisk, c.get("storage_opt", "size"), units.RAMInBytes)
	for _, device := range c.get("blkio_config", "device_read_bps").items() {
		limit(policy.QuotaDiskRead, device.get("rate"), units.RAMInBytes)
	}
	for _, device := range c.get("blkio_config", "device_write_bps").items() {
		limit(policy.QuotaDiskWrite, device.get("rate"), units.RAMInBytes)
	}
	for _, name := range c.get("ulimits").keys() {
		value := c.get("ulimits", name)
		if value.isObject() {
			value = value.get("hard")
		}
		if quota, ok := map[string]policy.QuotaName{"nofile": policy.QuotaOpenFiles, "nproc": policy.QuotaProcesses, "fsize": policy.QuotaFileSize}[name]; ok {
			limit(quota, value, count)
		} else if value.text() != "-1" {
			c.cannotEnforce("ulimits.%s", name)
		}
	}
	for _, key := range c.get("blkio_config").unread() {
		c.cannotEnforce("blkio_config.%s", key)
	}
}

// coresOf counts a set of CPUs such as 0-3,8, in millicores.
func coresOf(set string) (millicores int64, err error) {
	for _, part := range strings.FieldsFunc(set, func(r rune) bool { return r == ',' || r == ' ' }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 16)
		last, errLast := strconv.ParseUint(to, 10, 16)
		if err = cmp.Or(errFirst, errLast); err != nil {
			return 0, err
		}
		millicores += 1000 * max(int64(last)-int64(first)+1, 1)
	}
	return millicores, nil
}

// dockerRefuses lists the calls of sbxc's default allowlist that Docker's default profile does not allow with every argument.
const dockerRefuses = `personality uprobe rseq_slice_yield mbind get_mempolicy set_mempolicy set_mempolicy_home_node file_getattr file_setattr
	lsm_get_self_attr lsm_list_modules`

func (c *service) readSecurity() {
	hasProfile := c.get("privileged").isTrue()
	for _, item := range c.get("security_opt").items() {
		option := c.restriction(item)
		name, value := option, ""
		if i := strings.IndexAny(option, "=:"); i >= 0 {
			name, value = option[:i], strings.TrimSpace(option[i+1:])
		}
		switch {
		case value == "unconfined" || value == "disable":
			hasProfile = hasProfile || name == "seccomp"
			c.omit("security_opt %s", option)
		case name == "seccomp" && value != "builtin":
			hasProfile = true
			c.fail(c.applyProfileFile(value))
		case name != "no-new-privileges" && name != "seccomp" && option != "":
			c.cannotEnforce("security_opt %s", option)
		}
	}
	if !hasProfile {
		for name := range strings.FieldsSeq(dockerRefuses) {
			c.refusedCalls[name] = true
		}
	}
	switch runtime := c.restriction(c.get("runtime")); {
	case strings.Contains(runtime, "runsc"):
		c.isolation = policy.GVisor
	case strings.Contains(runtime, "kata"):
		c.isolation = policy.MicroVM
	case !slices.Contains([]string{"", "runc", "crun", "nvidia"}, runtime):
		c.cannotEnforce("runtime %s", runtime)
	}
	if user := c.get("user").text(); user != "" && user != "root" && user != "0" {
		c.cannotEnforce("user %s: the workload has the rights of whoever runs sbxc", user)
	}
}

func (c *service) applyProfileFile(name string) error {
	if !filepath.IsAbs(name) {
		name = filepath.Join(c.dir, name)
	}
	text, err := readText(name)
	if err == nil {
		err = c.applyProfile("the seccomp profile", text)
	}
	if err != nil {
		return fmt.Errorf("the seccomp profile %s: %w", name, err)
	}
	return nil
}

func (c *service) noteOthers() {
	// A workload has no capabilities and a read-only root anyway, and the rest say how to build and start the service.
	const neutral = ` image build command entrypoint container_name hostname domainname restart depends_on healthcheck labels label_file logging
		networks expose links external_links dns dns_opt dns_search extra_hosts working_dir tty stdin_open init stop_signal stop_grace_period
		platform profiles pull_policy scale develop annotations attach mac_address cap_drop read_only mem_reservation memswap_limit
		mem_swappiness oom_score_adj oom_kill_disable cpu_shares shm_size post_start pre_stop `
	const widening = ` cap_add devices device_cgroup_rules gpus pid ipc uts userns_mode cgroup group_add sysctls volumes_from env_file secrets
		configs models use_api_socket `
	if c.get("privileged").isTrue() {
		c.omit("privileged")
	}
	for _, key := range append(c.unread(), "secrets", "configs") {
		switch {
		case !c.get(key).isSet() || strings.HasPrefix(key, "x-") || slices.Contains(strings.Fields(neutral), key):
		case slices.Contains(strings.Fields(widening), key):
			c.omit("%s", key)
		default:
			c.cannotEnforce("%s, if it is one: sbxc does not know this setting", key)
		}
	}
}
