package importer

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

// mount is one of a container's. In a sandbox a directory of the host keeps its own path.
type mount struct {
	// source is the host's path for a bind mount, and empty for a volume or a tmpfs.
	source, target string
	// private is where a mount without a source belongs, or empty if it only hides what is beneath it.
	private  policy.PathKind
	readOnly bool
}

// splitVolume splits the short syntax at the colons that are not in a ${...}.
func splitVolume(text string) (parts []string) {
	depth, start := 0, 0
	for i, r := range text {
		switch {
		case r == '{':
			depth++
		case r == '}':
			depth--
		case r == ':' && depth == 0:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

func (c *service) volume(item node) mount {
	var m mount
	kind := "volume"
	if item.isObject() {
		kind = item.get("type").text()
		m = mount{source: item.get("source").text(), target: item.get("target").text(), readOnly: item.get("read_only").isTrue() || isInterpolated(item.get("read_only").text())}
	} else if parts := splitVolume(item.text()); len(parts) == 1 {
		m.target = parts[0]
	} else {
		options := strings.Join(parts[2:], ",")
		m = mount{source: parts[0], target: parts[1], readOnly: slices.Contains(strings.Split(options, ","), "ro") || isInterpolated(options)}
		if strings.IndexAny(m.source, "./~$") == 0 {
			kind = "bind"
		}
	}
	// Compose is nearly always run in the directory of its file.
	for _, variable := range [][2]string{{"${PWD}", "."}, {"$PWD", "."}, {"${HOME}", "~"}, {"$HOME", "~"}} {
		if rest, found := strings.CutPrefix(m.source, variable[0]); found && (rest == "" || rest[0] == '/') {
			m.source = variable[1] + rest
		}
	}
	switch {
	case kind == "bind" && !isInterpolated(m.source):
		m.source = anchored(strings.ReplaceAll(m.source, "$$", "$"), "./")
		return m
	case kind == "tmpfs":
		m.private = policy.PathScratch
	case kind == "volume" && !m.readOnly:
		m.private = policy.PathState
		if m.source != "" {
			c.omit("the content of the volume %s: the policy's state starts empty", m.source)
		}
	default:
		c.omit("volumes %s:%s: it is not a known path of the host", m.source, m.target)
	}
	m.source = ""
	return m
}

func (c *service) mounts() (all []mount) {
	for _, item := range c.get("volumes").items() {
		all = append(all, c.volume(item))
	}
	for _, entry := range c.get("tmpfs").texts() {
		all = append(all, mount{target: splitVolume(entry)[0], private: policy.PathScratch})
	}
	for _, item := range slices.Concat(c.get("secrets").items(), c.get("configs").items()) {
		if item.isObject() && path.IsAbs(item.get("target").text()) {
			all = append(all, mount{target: item.get("target").text()})
		}
	}
	for i := range all {
		all[i].target = path.Clean(all[i].target)
	}
	return all
}

func (c *service) readMounts() {
	const setting = "volumes"
	all := c.mounts()
	if len(all) > 1000 {
		c.fail(errors.New("a service is limited to 1,000 mounts"))
		return
	}
	for _, m := range all {
		outer := slices.DeleteFunc(slices.Clone(all), func(o mount) bool { return o.source == "" || o == m || !policy.Within(m.target, o.target) })
		if isInterpolated(m.target) && slices.ContainsFunc(all, func(o mount) bool { return o.source != "" && o != m }) {
			c.fail(fmt.Errorf("the mount at %q depends on a variable, and may hide a part of another; %s", m.target, resolveFirst))
		}
		for _, o := range outer {
			c.cover(o, m)
		}
		switch {
		case m.source == "" && m.private != "" && len(outer) == 0 && !isInterpolated(m.target):
			c.keepPrivate(m.private, m.target)
		case m.source == "":
		case strings.HasSuffix(m.source, ".sock"):
			if socket, ok := c.exactPath(setting, m.source); ok {
				c.sockets = append(c.sockets, string(socket))
			}
		case m.readOnly:
			c.grant(setting, m.source, policy.PathExecute)
		default:
			c.grant(setting, m.source, policy.PathWrite, policy.PathExecute)
		}
		if m.source != "" && m.source != m.target {
			c.omit("the path %s: in the sandbox, %s keeps its own", m.target, m.source)
		}
	}
}

// keepPrivate adds a directory of the sandbox's own, unless it has one there already.
func (c *service) keepPrivate(kind policy.PathKind, dir string) {
	if kind != policy.PathScratch || !withinAny(policy.Path(dir), "/tmp", "/var/tmp", "/dev/shm") {
		c.grant("volumes", dir, kind)
	}
}

// cover restricts the part of a bind mount that another mount lies over.
func (c *service) cover(bind, over mount) {
	hidden := anchored(bind.source+"/./"+strings.TrimPrefix(over.target, bind.target), "./")
	switch {
	case over.source == hidden && over.readOnly:
		c.fail(c.guard(policy.PathProtect, "volumes", hidden))
	case over.source == hidden:
	case over.private != "" && hidden != bind.source && !strings.ContainsAny(hidden, "*?[") && !strings.Contains(hidden, ".."):
		c.keepPrivate(over.private, hidden)
	case !strings.Contains(bind.source, ".."):
		c.fail(c.guard(policy.PathDeny, "volumes", hidden))
	}
}
