package docker

import "github.com/sbxc/sbxc/targets/internal/yamldoc"

type text = yamldoc.Text

// composeService has the fields of a Compose service that the export sets.
type composeService struct {
	Image        text              `yaml:"image"`
	Command      []text            `yaml:"command,omitempty"`
	User         text              `yaml:"user"`
	WorkingDir   text              `yaml:"working_dir"`
	ReadOnly     bool              `yaml:"read_only"`
	CapDrop      []text            `yaml:"cap_drop"`
	SecurityOpt  []text            `yaml:"security_opt"`
	IPC          text              `yaml:"ipc"`
	Cgroup       text              `yaml:"cgroup"`
	Ports        []text            `yaml:"ports,omitempty"`
	Runtime      text              `yaml:"runtime,omitempty"`
	NetworkMode  text              `yaml:"network_mode,omitempty"`
	CgroupLimits map[string]int64  `yaml:",inline"`
	Ulimits      map[string]ulimit `yaml:"ulimits"`
	Volumes      []composeVolume   `yaml:"volumes"`
	Tmpfs        []text            `yaml:"tmpfs,omitempty"`
	Environment  []text            `yaml:"environment,omitempty"`
}

type ulimit struct {
	Soft int64 `yaml:"soft"`
	Hard int64 `yaml:"hard"`
}

type composeVolume struct {
	Type     text `yaml:"type"`
	Source   text `yaml:"source"`
	Target   text `yaml:"target"`
	ReadOnly bool `yaml:"read_only"`
	Bind     struct {
		CreateHostPath bool `yaml:"create_host_path"`
	} `yaml:"bind"`
}

// compose returns compose.yaml. Compose expands variables in every value, so each one
// that can contain user text is a literal.
func (s *service) compose() ([]byte, error) {
	body := composeService{
		Image:        yamldoc.Literal(s.image),
		Command:      yamldoc.Literals(s.command),
		User:         text(s.user),
		WorkingDir:   yamldoc.Literal(s.Layout.Workspace),
		ReadOnly:     true,
		CapDrop:      []text{"ALL"},
		SecurityOpt:  []text{"no-new-privileges:true", "seccomp=./" + profileFile},
		IPC:          "private",
		Cgroup:       "private",
		Ports:        yamldoc.Literals(s.published),
		Runtime:      text(s.runtime),
		CgroupLimits: map[string]int64{},
		Ulimits:      map[string]ulimit{},
		Tmpfs:        yamldoc.Literals(s.tmpfs),
		Environment:  yamldoc.Literals(s.variables),
	}
	if !s.connected {
		body.NetworkMode = "none"
	}
	cgroup, ulimits := s.limits()
	for _, limit := range cgroup {
		body.CgroupLimits[limit.key] = limit.value
	}
	for _, limit := range ulimits {
		body.Ulimits[limit.key] = ulimit{Soft: limit.value, Hard: limit.value}
	}
	for _, m := range s.binds {
		path := yamldoc.Literal(m.Path)
		body.Volumes = append(body.Volumes, composeVolume{Type: "bind", Source: path, Target: path, ReadOnly: !m.Writable()})
	}
	header := s.Header("Usage: docker compose run --rm " + s.Name() + " [COMMAND...]")
	return yamldoc.Encode(header, map[string]map[text]composeService{"services": {text(s.Name()): body}})
}
