package kubernetes

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/mounts"
	"github.com/sbxc/sbxc/targets/internal/yamldoc"
)

func (w *pod) job() object {
	user := w.options.RunAs()
	volumes, volumeMounts := w.volumes()
	spec := podSpec{
		RestartPolicy:                "Never",
		AutomountServiceAccountToken: false,
		EnableServiceLinks:           false,
		RuntimeClassName:             w.class.name,
		SecurityContext: podSecurityContext{
			RunAsNonRoot: true, RunAsUser: user.UID, RunAsGroup: user.GID,
			SeccompProfile: seccompProfile{Type: "Localhost", LocalhostProfile: text(w.profile)},
		},
		Volumes: volumes,
	}
	if nanoseconds, limited := container.Limit(w.Policy, policy.QuotaTimeout); limited {
		// The deadline is on the pod, not the Job, so that time in the scheduler's queue does not count.
		spec.ActiveDeadlineSeconds = min(max(nanoseconds/int64(time.Second), 1), 1<<31-1)
		spec.TerminationGracePeriodSeconds = new(0)
		if limit := w.Policy.Quota(policy.QuotaTimeout); nanoseconds < int64(time.Second) {
			w.Gap(export.Quota(policy.QuotaTimeout), "a deadline is in whole seconds", limit.Origin, "pass quota.timeout = "+limit.Text)
		}
		w.Note("the kubelet stops the pod a few seconds after quota.timeout, and counts the time taken to pull the image")
	}
	spec.Containers = []containerSpec{w.container(volumeMounts)}
	return object{
		APIVersion: "batch/v1", Kind: "Job", Metadata: metadata{Name: text(w.Name())},
		Spec: jobSpec{BackoffLimit: 0, Template: podTemplate{Metadata: metadata{Labels: w.labels()}, Spec: spec}},
	}
}

func (w *pod) container(volumeMounts []volumeMount) containerSpec {
	image, user := cmp.Or(w.options.Image, container.DefaultImage), w.options.RunAs()
	w.Note("the image is %s, and user %d:%d runs the workload", image, user.UID, user.GID)
	spec := containerSpec{
		Name:       "workload",
		Image:      text(image),
		Command:    yamldoc.Literals(w.options.Command),
		WorkingDir: text(w.Layout.Workspace),
		SecurityContext: securityContext{
			AllowPrivilegeEscalation: false, ReadOnlyRootFilesystem: true, Capabilities: capabilities{Drop: []text{"ALL"}},
		},
		VolumeMounts: volumeMounts,
	}
	for _, v := range w.Variables(w.plan.BaseVariables()...) {
		spec.Env = append(spec.Env, envVar{Name: text(v.Name), Value: yamldoc.Literal(v.Value)})
	}
	if bytes, limited := container.Limit(w.Policy, policy.QuotaMemory); limited {
		spec.Resources.Limits.Memory = quantity(bytes)
	}
	if millicores, limited := container.Limit(w.Policy, policy.QuotaCPU); limited {
		spec.Resources.Limits.CPU = text(fmt.Sprintf("%dm", millicores))
		if limit := w.Policy.Quota(policy.QuotaCPU); millicores < 10 {
			w.Gap(export.Quota(policy.QuotaCPU), "the kubelet's smallest CPU limit is 0.01 cores", limit.Origin, "pass quota.cpu = "+limit.Text)
		}
	}
	return spec
}

// quantity formats a size in the largest binary unit that divides it.
func quantity(bytes int64) text {
	unit := ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti"} {
		if bytes == 0 || bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return text(fmt.Sprint(bytes, unit))
}

// volumes returns one volume for the workspace and one for all scratch directories,
// so that quota.scratch limits their total size.
func (w *pod) volumes() (volumes []volume, volumeMounts []volumeMount) {
	used := map[text]bool{}
	for i, m := range w.plan.Mounts {
		name, subPath := text("scratch"), fmt.Sprint(i)
		if m.Kind == mounts.Bind {
			name, subPath = "workspace", strings.TrimPrefix(strings.TrimPrefix(m.Path, w.Layout.Workspace), "/")
		}
		used[name] = true
		volumeMounts = append(volumeMounts, volumeMount{Name: name, MountPath: text(m.Path), SubPath: text(subPath), ReadOnly: !m.Writable()})
	}
	if used["scratch"] {
		memory := &emptyDir{Medium: "Memory"}
		if bytes, limited := container.Limit(w.Policy, policy.QuotaScratch); limited {
			// Kubernetes reads a size of 0 as no limit.
			memory.SizeLimit = quantity(max(bytes, 1))
		}
		volumes = append(volumes, volume{Name: "scratch", EmptyDir: memory})
	}
	switch claim := w.options.Claim; {
	case used["workspace"] && claim != "":
		w.Note("./ is at %s, and is the claim %s", w.Layout.Workspace, claim)
		volumes = append(volumes, volume{Name: "workspace", Claim: &claimSource{ClaimName: text(claim)}})
	case used["workspace"]:
		w.Note("./ is at %s, and is an empty volume because no PersistentVolumeClaim is named", w.Layout.Workspace)
		volumes = append(volumes, volume{Name: "workspace", EmptyDir: &emptyDir{}})
	}
	return volumes, volumeMounts
}
