// Package docker exports a policy as a docker run script, a Compose service and
// the seccomp profile of both.
package docker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/gaps"
	"github.com/sbxc/sbxc/targets/internal/mounts"
)

const profileFile = "seccomp.json"

// service is the container that both files describe.
type service struct {
	*gaps.Recorder
	plan                 *mounts.Plan
	image, user, runtime string
	command              []string
	binds                []mounts.Mount
	// tmpfs entries are PATH:OPTIONS, and published entries are ADDRESS:PORT:PORT.
	tmpfs, published []string
	// variables entries are NAME=VALUE, or NAME alone to pass the caller's value.
	variables []string
	connected bool
}

// Export returns run.sh, compose.yaml and seccomp.json.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	rec, err := gaps.NewForHost(p, o)
	if err != nil {
		return nil, err
	}
	profile, err := container.Profile(p)
	if err != nil {
		return nil, err
	}
	user := o.RunAs()
	s := &service{Recorder: rec, image: cmp.Or(o.Image, container.DefaultImage), user: fmt.Sprintf("%d:%d", user.UID, user.GID), command: o.Command}
	if err := s.planFiles(); err != nil {
		return nil, err
	}
	s.planNetwork()
	for _, v := range rec.Variables(s.plan.BaseVariables()...) {
		s.variables = append(s.variables, v.Name+"="+v.Value)
	}
	s.variables = append(s.variables, rec.PassedVariables()...)
	isolation := policy.Process
	if p.Isolation == policy.GVisor || p.Isolation == policy.MicroVM {
		isolation, s.runtime = policy.GVisor, "runsc"
	}
	container.RecordCommonGaps(rec, isolation)
	container.RecordSysfsGap(rec)
	rec.Quotas(s.connected, policy.QuotaMemory, policy.QuotaCPU, policy.QuotaProcesses, policy.QuotaOpenFiles, policy.QuotaFileSize, policy.QuotaScratch)
	rec.Note("the image is %s, and user %s runs the workload; a VOLUME of the image is writable", s.image, s.user)
	rec.Note(container.CoreDumpNote)
	compose, err := s.compose()
	if err != nil {
		return nil, err
	}
	return rec.Result(
		export.File{Name: "run.sh", Content: s.script(), Executable: true},
		export.File{Name: "compose.yaml", Content: compose},
		export.File{Name: profileFile, Content: profile},
	), nil
}

func (s *service) planFiles() error {
	s.plan = mounts.Arrange(s.Recorder, mounts.Target{
		Image: true, BindsExecute: true,
		MaskGap: "run.sh masks the path only if it exists at launch, and compose.yaml does not mask it",
		LinkGap: "Compose follows a symbolic link at a granted path; run.sh refuses it",
	})
	size := s.plan.ScratchSize()
	for _, abs := range slices.Concat(s.plan.Denied, s.plan.Protected) {
		if err := gaps.CheckEncodable(abs, "docker run", ""); err != nil {
			return err
		}
	}
	for _, m := range s.plan.Mounts {
		if err := gaps.CheckEncodable(m.Path, "docker run", ""); err != nil {
			return err
		}
		if m.Kind == mounts.Bind {
			s.binds = append(s.binds, m)
			continue
		}
		if err := gaps.CheckEncodable(m.Path, "Docker's tmpfs", ":"); err != nil {
			return err
		}
		options := "rw,noexec,nosuid,nodev,mode=1777"
		if m.Executable() {
			options = strings.Replace(options, "noexec", "exec", 1)
		}
		if !m.Writable() {
			options = strings.Replace(options, "rw", "ro", 1)
		} else if size > 0 {
			options += fmt.Sprintf(",size=%d", size)
		}
		s.tmpfs = append(s.tmpfs, m.Path+":"+options)
	}
	return nil
}

func (s *service) planNetwork() {
	if s.connected = s.Egress(true).Open(); !s.connected {
		s.ListenDropped("Docker publishes no port of a container that has no network")
		return
	}
	s.NetworkUnrestricted("Docker's network is all or nothing")
	for _, rule := range s.Policy.Network.Listen {
		s.published = append(s.published, fmt.Sprintf("127.0.0.1:%d:%[1]d", rule.Port))
	}
	s.Gap(export.Listen, "the host and the other containers on the network can reach every port", policy.Origin{}, "listen on any port")
}

// limit is a quota, with its docker run flag and its Compose key.
type limit struct {
	flag, key string
	value     int64
}

func (s *service) limits() (cgroup, ulimits []limit) {
	if bytes, limited := container.Limit(s.Policy, policy.QuotaMemory); limited {
		cgroup = append(cgroup, limit{"--memory", "mem_limit", bytes}, limit{"--memory-swap", "memswap_limit", bytes})
	}
	if quota, period, limited := container.CPU(s.Policy); limited {
		cgroup = append(cgroup, limit{"--cpu-quota", "cpu_quota", quota}, limit{"--cpu-period", "cpu_period", period})
	}
	if count, limited := container.Limit(s.Policy, policy.QuotaProcesses); limited {
		cgroup = append(cgroup, limit{"--pids-limit", "pids_limit", count})
	}
	if count, limited := container.Limit(s.Policy, policy.QuotaOpenFiles); limited {
		ulimits = append(ulimits, limit{key: "nofile", value: count})
	}
	if bytes, limited := container.Limit(s.Policy, policy.QuotaFileSize); limited {
		ulimits = append(ulimits, limit{key: "fsize", value: bytes})
	}
	return cgroup, append(ulimits, limit{key: "core", value: container.CoreLimit})
}
