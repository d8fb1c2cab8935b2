package importer

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// sandboxSettings are those of sandbox-runtime, which Claude Code's sandbox has too. Their meaning is the one on Linux.
type sandboxSettings struct {
	*draft
	root node
	// base is where a relative path starts.
	base string
	// These are filled in before finish, which has to see all of them.
	shown, hidden []entry
	allowedHosts  []hostEntry
	deniedHosts   []entry
}

// entry is a value, and the setting that it came from.
type entry struct{ setting, text string }

type hostEntry struct {
	entry
	readOnly bool
}

func readSandboxRuntime(s source, d *draft) error {
	var document any
	if err := decodeJSON(s.text, &document); err != nil {
		return err
	}
	settings := &sandboxSettings{draft: d, root: newTree(document), base: "./"}
	d.grant("the workspace", "./", policy.PathExecute)
	return cmp.Or(settings.read(), settings.finish())
}

func (s *sandboxSettings) path(text string) string {
	return anchored(strings.TrimSuffix(strings.TrimRight(text, "/"), "/**")+"/.", s.base)
}

func (s *sandboxSettings) entries(n node, convert func(string) string) (entries []entry) {
	for _, text := range n.texts() {
		entries = append(entries, entry{n.path, convert(text)})
	}
	return entries
}

func (s *sandboxSettings) read() error {
	files, network := s.root.get("filesystem"), s.root.get("network")
	for _, e := range s.entries(files.get("allowWrite"), s.path) {
		s.grant(e.setting, e.text, policy.PathWrite)
	}
	for _, e := range s.entries(files.get("denyWrite"), s.path) {
		if err := s.guard(policy.PathProtect, e.setting, e.text); err != nil {
			return err
		}
	}
	s.shown, s.hidden = s.entries(files.get("allowRead"), s.path), append(s.hidden, s.entries(files.get("denyRead"), s.path)...)
	for _, file := range s.root.get("credentials", "files").items() {
		s.hidden = append(s.hidden, s.entries(file.get("path"), s.path)...)
	}
	for _, variable := range s.root.get("credentials", "envVars").items() {
		if delete(s.set, variable.get("name").text()); variable.get("mode").text() == "mask" {
			s.omit("%s %s: supply it through a secret block", variable.path, variable.get("name").text())
		}
	}
	for _, e := range s.entries(network.get("allowedDomains"), strings.TrimSpace) {
		s.allowedHosts = append(s.allowedHosts, hostEntry{entry: e})
	}
	s.deniedHosts = slices.Concat(s.deniedHosts, s.entries(network.get("deniedDomains"), strings.TrimSpace), s.entries(network.get("deniedResolvedAddresses"), strings.TrimSpace))
	for _, key := range []string{"httpProxyPort", "socksProxyPort", "mitmProxy", "parentProxy"} {
		if proxy := network.get(key); proxy.isSet() {
			s.omit("every host: %s names a proxy, whose own rules are not known", proxy.path)
			s.allowedHosts = nil
		}
	}
	s.noteOthers(files, network)
	return nil
}

func (s *sandboxSettings) noteOthers(files, network node) {
	widening := []string{
		"allowUnixSockets", "allowAllUnixSockets", "allowLocalBinding", "allowMachLookup", "disabled", "excludedCommands",
		"allowUnsandboxedCommands", "enableWeakerNestedSandbox", "enableWeakerNetworkIsolation", "allowAppleEvents",
	}
	neutral := []string{
		"$schema", "enabled", "autoAllowBashIfSandboxed", "failIfUnavailable", "ignoreViolations", "ripgrep", "mandatoryDenySearchDepth", "allowPty",
		"seccomp", "bwrapPath", "socatPath", "javaAgentJarPath", "windows", "git", "deniedDomainReasons", "strictAllowlist", "tlsTerminate",
		"allowManagedDomainsOnly", "allowManagedReadPathsOnly", "allowGitConfig", "enabledPlatforms",
	}
	for _, object := range []node{s.root, files, network} {
		for _, key := range object.unread() {
			switch value := object.get(key); {
			case slices.Contains(neutral, key):
			case !slices.Contains(widening, key):
				s.cannotEnforce("%s, if it is one: sbxc does not know this setting", value.path)
			case value.value != false && len(value.items()) > 0:
				s.omit("%s %s", value.path, strings.Join(value.texts(), ", "))
			}
		}
	}
}

func (s *sandboxSettings) finish() error {
	s.omit("reading outside the workspace and the system's programs, and the caller's environment; extend a preset or add what the work needs")
	if err := s.finishReading(); err != nil {
		return err
	}
	if len(s.paths[policy.PathWrite]) > 0 {
		// The source keeps these from being written, whatever its settings say.
		for name := range strings.FieldsSeq(`.bashrc .bash_profile .zshrc .zprofile .profile .gitconfig .gitmodules .ripgreprc .mcp.json
			.vscode .idea .claude/commands .claude/agents .git/hooks .git/config`) {
			if name != ".git/config" || !s.root.get("filesystem", "allowGitConfig").isTrue() {
				s.paths[policy.PathProtect] = append(s.paths[policy.PathProtect], policy.Path("**/"+name))
			}
		}
	}
	return cmp.Or(s.finishNetwork(), s.root.state.err)
}

// finishReading states denyRead and allowRead. In a policy a denial overrides every grant, so it cannot be opened again.
func (s *sandboxSettings) finishReading() error {
	var shown []policy.Path
	for _, e := range s.shown {
		if path, ok := s.exactPath(e.setting, e.text); ok {
			shown = append(shown, path)
			s.paths[policy.PathRead] = append(s.paths[policy.PathRead], path)
		}
	}
	for _, e := range s.hidden {
		dir := policy.Path(e.text)
		// A policy hides the home directory anyway, so it is enough that all grants are among those that the source shows again.
		if isAboveHome := slices.Contains([]policy.Path{"~/", "/", "/home", "/Users"}, dir); isAboveHome && e.setting == s.root.get("filesystem", "denyRead").path && slices.Contains(shown, "./") {
			s.paths[policy.PathRead] = slices.DeleteFunc(s.paths[policy.PathRead], func(p policy.Path) bool { return within(p, dir) && !withinAny(p, shown...) })
			s.hideSystem(dir, shown)
			continue
		}
		for _, path := range shown {
			if !dir.IsGlob() && within(path, dir) {
				s.omit("allowRead %q: it lies in %q, and a policy's deny overrides every grant", path, dir)
			}
		}
		if err := s.guard(policy.PathDeny, e.setting, e.text); err != nil {
			return err
		}
	}
	return nil
}

// splitHost returns an empty port for an entry that has none.
func splitHost(text string) (host, port string) {
	if host, port, err := net.SplitHostPort(text); err == nil {
		return host, port
	}
	return strings.Trim(text, "[]"), ""
}

func (s *sandboxSettings) finishNetwork() error {
	ports := []string{""}
	for _, e := range s.allowedHosts {
		host, port := splitHost(e.text)
		pattern, err := policy.ParseHostPattern(host)
		if port != "" && err == nil {
			_, err = policy.ParsePort(port)
		}
		rule := egressRule{name: "https", readOnly: e.readOnly}
		switch {
		case err != nil:
			s.omit("%s %q: %v", e.setting, e.text, err)
			continue
		case pattern == policy.AnyHost:
			s.omit("%s %q: name the hosts that the work needs", e.setting, e.text)
			continue
		case policy.Host(pattern) == policy.Localhost:
			s.omit("%s %q: on Linux that is the sandbox's own loopback, which needs no rule", e.setting, e.text)
			continue
		case e.readOnly:
			rule.name = "fetch"
		case port == "":
			s.omit("%s: every port but 443", e.setting)
		case port != "443":
			rule.name, rule.ports, rule.tcp = "port-"+port, port, true
		}
		if e.readOnly && port != "" && port != "443" {
			rule.name, rule.ports = "fetch-"+port, port
		}
		ports = appendNew(ports, cmp.Or(port, "443"))
		s.allowHost(rule, string(pattern))
	}
	for _, e := range s.deniedHosts {
		host, port := splitHost(e.text)
		// Only the first label can be a wildcard.
		if star := strings.LastIndex(host, "*"); star > 0 || star == 0 && host != "*" && !strings.HasPrefix(host, "*.") {
			_, domain, _ := strings.Cut(host[star:], ".")
			host = strings.TrimSuffix("*."+domain, ".")
		}
		pattern, err := policy.ParseHostPattern(host)
		if err != nil && len(s.egress) > 0 {
			return fmt.Errorf("%s %q is a restriction that no policy can state: %w", e.setting, e.text, err)
		} else if err == nil && slices.Contains(ports, port) {
			s.draft.deniedHosts = append(s.draft.deniedHosts, string(pattern))
		}
	}
	return nil
}
