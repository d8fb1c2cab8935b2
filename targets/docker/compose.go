package docker

import (
	"github.com/sbxc/sbxc/targets/internal/yaml"
)

func (s *service) compose() []byte {
	text := func(value string) yaml.Node { return yaml.Text(yaml.Dollars(value)[0]) }
	texts := func(values ...string) yaml.Node { return yaml.Texts(yaml.Dollars(values...)...) }
	body := yaml.Map{
		yaml.Of("image", text(s.image)),
		yaml.Of("command", texts(s.command...)),
		yaml.Of("user", text(s.user)),
		yaml.Of("working_dir", text(s.Layout.Workspace)),
		yaml.Of("read_only", yaml.Bool(true)),
		yaml.Of("cap_drop", texts("ALL")),
		yaml.Of("security_opt", texts("no-new-privileges:true", "seccomp=./"+profileFile)),
		yaml.Of("ipc", text("private")),
		yaml.Of("cgroup", text("private")),
		yaml.Of("ports", texts(s.published...)),
	}
	if s.runtime != "" {
		body = append(body, yaml.Of("runtime", text(s.runtime)))
	}
	if !s.connected {
		body = append(body, yaml.Of("network_mode", text("none")))
	}
	cgroup, ulimits := s.limits()
	for _, l := range cgroup {
		body = append(body, yaml.Of(l.key, yaml.Int(l.value)))
	}
	var rlimits yaml.Map
	for _, l := range ulimits {
		rlimits = append(rlimits, yaml.Of(l.key, yaml.Map{yaml.Of("soft", yaml.Int(l.value)), yaml.Of("hard", yaml.Int(l.value))}))
	}
	var volumes yaml.List
	for _, m := range s.binds {
		volumes = append(volumes, yaml.Map{
			yaml.Of("type", text("bind")), yaml.Of("source", text(m.Path)), yaml.Of("target", text(m.Path)),
			yaml.Of("read_only", yaml.Bool(!m.Writable())),
			yaml.Of("bind", yaml.Map{yaml.Of("create_host_path", yaml.Bool(false))}),
		})
	}
	body = append(body, yaml.Of("ulimits", rlimits), yaml.Of("volumes", volumes), yaml.Of("tmpfs", texts(s.tmpfs...)), yaml.Of("environment", texts(s.variables...)))
	// A name such as 123 or null would not be text as a bare key.
	name := `"` + s.Name() + `"`
	return yaml.Encode(s.Header("Usage: docker compose run --rm "+s.Name()+" [COMMAND...]"), yaml.Map{yaml.Of("services", yaml.Map{yaml.Of(name, body)})})
}
