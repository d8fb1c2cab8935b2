//go:build linux && cluster

// Package cluster runs the manifests on a cluster of one node. The node is an emulated machine with a real kubelet,
// kube-proxy and containerd. The control plane runs beside QEMU, in a network namespace that has nothing else.
package cluster

import (
	"os"
	"testing"

	"github.com/sbxc/sbxc/internal/testutil/lab"
	"github.com/sbxc/sbxc/internal/testutil/netlab"
)

func TestMain(m *testing.M) { os.Exit(netlab.Main(m)) }

// The node takes minutes to start, so the tests share it. They run in turn, since each needs most of its memory.
func TestCluster(t *testing.T) {
	c := startControlPlane(lab.NewBox(t, true))
	job := c.export()
	c.startNode(job.profile, job.profilePath)
	t.Run("exported Job", func(t *testing.T) { testExportedJob(c.in(t, "exported", "restricted"), job) })
	t.Run("sbxc in the pod", func(t *testing.T) { testSbxcInThePod(c.in(t, "in-pod", "privileged")) })
	t.Run("replicas", func(t *testing.T) { testReplicas(c.in(t, "sandboxes", "privileged")) })
}
