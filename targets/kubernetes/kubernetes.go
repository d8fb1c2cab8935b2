// Package kubernetes exports a policy as a Job that meets the restricted Pod
// Security level, its NetworkPolicy, its seccomp profile and its RuntimeClass.
package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/ledger"
	"github.com/sbxc/sbxc/targets/internal/mounts"
	"github.com/sbxc/sbxc/targets/internal/yaml"
)

// pod is the workload that the documents describe.
type pod struct {
	*ledger.Ledger
	options export.Options
	plan    *mounts.Plan
	// profile is the seccomp profile's path beneath the kubelet's seccomp directory.
	profile string
	class   runtimeClass
}

// runtimeClass holds the names that gVisor's and Kata's own guides use.
type runtimeClass struct{ name, handler string }

// Export returns job.yaml, seccomp.json and, for a stronger isolation, runtimeclass.yaml.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	if o.RunAs().UID == 0 {
		return nil, errors.New("the restricted Pod Security level forbids root; name another user with --user")
	}
	if strings.Trim(o.Claim, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return nil, fmt.Errorf("%q is no claim's name, which has only lower-case letters, digits, dots and dashes", o.Claim)
	}
	profile, err := container.Profile(p)
	if err != nil {
		return nil, err
	}
	// A pod has no home or workspace of a host, so it gets the ones that lint assumes.
	l := ledger.New(p, policy.AssumedLayout())
	// With the digest in its name, a node's older profile cannot stand in for this one.
	digest := sha256.Sum256(profile)
	w := &pod{Ledger: l, options: o, profile: fmt.Sprintf("sbxc/%x.json", digest[:8])}
	w.plan = mounts.Arrange(l, mounts.Target{
		Image: true, BindsExecute: true, ScratchExecutes: true,
		Masks: "a pod cannot cover a path of a volume or of its image",
		Omits: func(g policy.Grant, abs string) string {
			if g.Rights.Has(policy.MayConnect) || !policy.Within(abs, l.Layout.Workspace) {
				return "a restricted pod mounts nothing of its node, and has a volume for ./ alone"
			}
			return ""
		},
	})
	boundary := policy.Process
	switch p.Isolation {
	case policy.GVisor:
		boundary, w.class = p.Isolation, runtimeClass{"gvisor", "runsc"}
	case policy.MicroVM:
		boundary, w.class = p.Isolation, runtimeClass{"kata", "kata"}
	}
	container.Account(l, boundary)
	container.ShowsSys(l)
	l.NoCaller()
	// The node is always within reach, so the network's quotas always count.
	l.Quotas(true, policy.QuotaMemory, policy.QuotaCPU, policy.QuotaTimeout, policy.QuotaScratch)
	l.Note("copy seccomp.json to /var/lib/kubelet/seccomp/%s on every node", w.profile)

	// The NetworkPolicy comes first, so that it exists before the pod does.
	files := []export.File{
		{Name: "job.yaml", Content: yaml.Encode(l.Header("Usage: kubectl apply -f job.yaml"), w.networkPolicy(), w.job())},
		{Name: "seccomp.json", Content: profile},
	}
	if w.class.name != "" {
		l.Note("the nodes' runtime has a handler %s; apply runtimeclass.yaml unless the cluster has the class %s", w.class.handler, w.class.name)
		class := append(object("node.k8s.io/v1", "RuntimeClass", w.class.name), yaml.Of("handler", yaml.Text(w.class.handler)))
		files = append(files, export.File{Name: "runtimeclass.yaml", Content: yaml.Encode(l.Header(), class)})
	}
	return l.Close(files...), nil
}

func object(version, kind, name string) yaml.Map {
	return yaml.Map{yaml.Of("apiVersion", yaml.Text(version)), yaml.Of("kind", yaml.Text(kind)), yaml.Of("metadata", yaml.Map{yaml.Of("name", yaml.Text(name))})}
}

func (w *pod) labels() yaml.Map { return yaml.Map{yaml.Of("sbxc/policy", yaml.Text(w.Name()))} }

func (w *pod) job() yaml.Map {
	user := w.options.RunAs()
	volumes, volumeMounts := w.volumes()
	spec := yaml.Map{
		yaml.Of("restartPolicy", yaml.Text("Never")),
		yaml.Of("automountServiceAccountToken", yaml.Bool(false)),
		yaml.Of("enableServiceLinks", yaml.Bool(false)),
	}
	if nanoseconds, limited := container.Limit(w.Policy, policy.QuotaTimeout); limited {
		// On the pod, and not the Job, the time in the scheduler's queue does not count.
		seconds := min(max(nanoseconds/int64(time.Second), 1), 1<<31-1)
		spec = append(spec, yaml.Of("activeDeadlineSeconds", yaml.Int(seconds)), yaml.Of("terminationGracePeriodSeconds", yaml.Int(0)))
		if limit := w.Policy.Quota(policy.QuotaTimeout); nanoseconds < int64(time.Second) {
			w.Gap(export.Quota(policy.QuotaTimeout), "a deadline is in whole seconds", limit.Origin, "pass quota.timeout = "+limit.Text)
		}
		w.Note("the kubelet ends the pod some seconds after quota.timeout, and counts the time that it takes to pull the image")
	}
	if w.class.name != "" {
		spec = append(spec, yaml.Of("runtimeClassName", yaml.Text(w.class.name)))
	}
	spec = append(spec,
		yaml.Of("securityContext", yaml.Map{
			yaml.Of("runAsNonRoot", yaml.Bool(true)), yaml.Of("runAsUser", yaml.Int(user.UID)), yaml.Of("runAsGroup", yaml.Int(user.GID)),
			yaml.Of("seccompProfile", yaml.Map{yaml.Of("type", yaml.Text("Localhost")), yaml.Of("localhostProfile", yaml.Text(w.profile))}),
		}),
		yaml.Of("containers", yaml.List{w.container(volumeMounts)}),
		yaml.Of("volumes", volumes),
	)
	return append(object("batch/v1", "Job", w.Name()), yaml.Of("spec", yaml.Map{
		yaml.Of("backoffLimit", yaml.Int(0)),
		yaml.Of("template", yaml.Map{yaml.Of("metadata", yaml.Map{yaml.Of("labels", w.labels())}), yaml.Of("spec", spec)}),
	}))
}

func (w *pod) container(volumeMounts yaml.List) yaml.Map {
	image, user := cmp.Or(w.options.Image, container.DefaultImage), w.options.RunAs()
	w.Note("the image is %s, and user %d:%d runs the workload", image, user.UID, user.GID)
	var variables yaml.List
	for _, v := range w.Variables(w.plan.BaseVariables()...) {
		variables = append(variables, yaml.Map{yaml.Of("name", yaml.Text(v.Name)), yaml.Of("value", yaml.Text(yaml.Dollars(v.Value)[0]))})
	}
	limits := yaml.Map{}
	if bytes, limited := container.Limit(w.Policy, policy.QuotaMemory); limited {
		limits = append(limits, yaml.Of("memory", quantity(bytes)))
	}
	if millicores, limited := container.Limit(w.Policy, policy.QuotaCPU); limited {
		limits = append(limits, yaml.Of("cpu", yaml.Text(fmt.Sprintf("%dm", millicores))))
		if limit := w.Policy.Quota(policy.QuotaCPU); millicores < 10 {
			w.Gap(export.Quota(policy.QuotaCPU), "the kubelet gives no less than 0.01 cores", limit.Origin, "pass quota.cpu = "+limit.Text)
		}
	}
	return yaml.Map{
		yaml.Of("name", yaml.Text("workload")),
		yaml.Of("image", yaml.Text(image)),
		yaml.Of("command", yaml.Texts(yaml.Dollars(w.options.Command...)...)),
		yaml.Of("workingDir", yaml.Text(w.Layout.Workspace)),
		yaml.Of("env", variables),
		yaml.Of("resources", yaml.Map{yaml.Of("limits", limits)}),
		yaml.Of("securityContext", yaml.Map{
			yaml.Of("allowPrivilegeEscalation", yaml.Bool(false)), yaml.Of("readOnlyRootFilesystem", yaml.Bool(true)),
			yaml.Of("capabilities", yaml.Map{yaml.Of("drop", yaml.Texts("ALL"))}),
		}),
		yaml.Of("volumeMounts", volumeMounts),
	}
}

func quantity(bytes int64) yaml.Text {
	unit := ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti"} {
		if bytes == 0 || bytes%1024 != 0 {
			break
		}
		bytes, unit = bytes/1024, larger
	}
	return yaml.Text(fmt.Sprint(bytes, unit))
}

// volumes returns one volume for the workspace, and one for all scratch, which makes
// quota.scratch one total.
func (w *pod) volumes() (volumes, volumeMounts yaml.List) {
	used := map[string]bool{}
	for i, m := range w.plan.Mounts {
		name, directory := "scratch", fmt.Sprint(i)
		if m.Kind == mounts.Bind {
			name, directory = "workspace", strings.TrimPrefix(strings.TrimPrefix(m.Path, w.Layout.Workspace), "/")
		}
		used[name] = true
		volumeMounts = append(volumeMounts, yaml.Map{
			yaml.Of("name", yaml.Text(name)), yaml.Of("mountPath", yaml.Text(m.Path)), yaml.Of("subPath", yaml.Text(directory)),
			yaml.Of("readOnly", yaml.Bool(!m.Writable())),
		})
	}
	if used["scratch"] {
		memory := yaml.Map{yaml.Of("medium", yaml.Text("Memory"))}
		if bytes, limited := container.Limit(w.Policy, policy.QuotaScratch); limited {
			// A size of 0 would be no limit.
			memory = append(memory, yaml.Of("sizeLimit", quantity(max(bytes, 1))))
		}
		volumes = append(volumes, yaml.Map{yaml.Of("name", yaml.Text("scratch")), yaml.Of("emptyDir", memory)})
	}
	if used["workspace"] {
		source, what := yaml.Of("emptyDir", yaml.Map{}), "an empty volume; name a claim that holds it with --claim"
		if claim := w.options.Claim; claim != "" {
			source, what = yaml.Of("persistentVolumeClaim", yaml.Map{yaml.Of("claimName", yaml.Text(claim))}), "the claim "+claim
		}
		w.Note("./ is at %s, and is %s", w.Layout.Workspace, what)
		volumes = append(volumes, yaml.Map{yaml.Of("name", yaml.Text("workspace")), source})
	}
	return volumes, volumeMounts
}
