// Package kubernetes exports a policy as a Job that satisfies the restricted Pod Security
// level, with its NetworkPolicy, its seccomp profile and its RuntimeClass.
package kubernetes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/targets/export"
	"github.com/sbxc/sbxc/targets/internal/container"
	"github.com/sbxc/sbxc/targets/internal/gaps"
	"github.com/sbxc/sbxc/targets/internal/mounts"
	"github.com/sbxc/sbxc/targets/internal/yamldoc"
)

// pod is the workload that the documents describe.
type pod struct {
	*gaps.Recorder
	options export.Options
	plan    *mounts.Plan
	// profile is the seccomp profile's path beneath the kubelet's seccomp directory.
	profile string
	class   runtimeClass
}

// runtimeClass has the names that the gVisor and Kata documentation uses.
type runtimeClass struct{ name, handler text }

// Export returns job.yaml, seccomp.json and, for a stronger isolation, runtimeclass.yaml.
func Export(p *policy.Policy, o export.Options) (*export.Result, error) {
	if o.RunAs().UID == 0 {
		return nil, errors.New("the restricted Pod Security level forbids root; choose another user")
	}
	if strings.Trim(o.Claim, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		return nil, fmt.Errorf("%q is not a valid PersistentVolumeClaim name; use only lower-case letters, digits, dots and dashes", o.Claim)
	}
	profile, err := container.Profile(p)
	if err != nil {
		return nil, err
	}
	// A pod has no host home directory or workspace, so it uses the layout that lint assumes.
	rec := gaps.New(p, policy.AssumedLayout())
	// The digest is in the file name so that a node cannot use an outdated profile.
	digest := sha256.Sum256(profile)
	w := &pod{Recorder: rec, options: o, profile: fmt.Sprintf("sbxc/%x.json", digest[:8])}
	w.plan = mounts.Arrange(rec, mounts.Target{
		Image: true, BindsExecute: true, ScratchExecutes: true,
		MaskGap: "a pod cannot mask a path in a volume or in its image",
		Omits: func(g policy.Grant, abs string) string {
			if g.Rights.Has(policy.MayConnect) || !policy.Within(abs, rec.Layout.Workspace) {
				return "a restricted pod cannot mount its node's files, and has a volume only for ./"
			}
			return ""
		},
	})
	isolation := policy.Process
	switch p.Isolation {
	case policy.GVisor:
		isolation, w.class = p.Isolation, runtimeClass{"gvisor", "runsc"}
	case policy.MicroVM:
		isolation, w.class = p.Isolation, runtimeClass{"kata", "kata"}
	}
	container.RecordCommonGaps(rec, isolation)
	container.RecordSysfsGap(rec)
	rec.EnvPassDropped()
	// A pod can always reach its node, so the network quotas always apply.
	rec.Quotas(true, policy.QuotaMemory, policy.QuotaCPU, policy.QuotaTimeout, policy.QuotaScratch)
	rec.Note("copy seccomp.json to /var/lib/kubelet/seccomp/%s on every node", w.profile)

	// The NetworkPolicy comes first, so that it exists before the pod does.
	job, err := yamldoc.Encode(rec.Header("Usage: kubectl apply -f job.yaml"), w.networkPolicy(), w.job())
	if err != nil {
		return nil, err
	}
	files := []export.File{{Name: "job.yaml", Content: job}, {Name: "seccomp.json", Content: profile}}
	if w.class.name != "" {
		rec.Note("the nodes' runtime must have the handler %s; apply runtimeclass.yaml unless the cluster has the class %s", w.class.handler, w.class.name)
		class, err := yamldoc.Encode(rec.Header(), object{
			APIVersion: "node.k8s.io/v1", Kind: "RuntimeClass", Metadata: metadata{Name: w.class.name}, Handler: w.class.handler,
		})
		if err != nil {
			return nil, err
		}
		files = append(files, export.File{Name: "runtimeclass.yaml", Content: class})
	}
	return rec.Result(files...), nil
}

func (w *pod) labels() map[string]text { return map[string]text{"sbxc/policy": text(w.Name())} }
