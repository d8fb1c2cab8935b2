//go:build linux && cluster

package cluster

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/testutil/lab"
)

// startNode boots the node with a seccomp profile installed, and waits until it can run pods.
func (c cluster) startNode(profile, profilePath string) {
	share, started := c.Path("~/share"), time.Now()
	lab.Check(c.T, os.CopyFS(share, os.DirFS("testdata/node")))
	c.Write(filepath.Join(share, "seccomp", profilePath), profile)
	for name, source := range map[string]string{
		"guest":      c.checkout("scripts/qemu/node"),
		"image.tar":  c.checkout("dist/sbxc-image-" + runtime.GOARCH + ".tar"),
		"pause.tar":  filepath.Join(c.tools, "pause.tar"),
		"kubelet":    c.program("kubelet"),
		"kube-proxy": c.program("kube-proxy"),
		"kubeconfig": c.kubeconfig,
	} {
		c.Finish(c.Command("cp", source, filepath.Join(share, name))).Exits(0)
	}
	c.Finish(c.Command(lab.Program(c.T, "mke2fs"), "-q", "-t", "ext4", "-d", share, share+".img", "600M")).Exits(0)

	machine := filepath.Join(c.tools, "node")
	console := c.daemon(lab.Program(c.T, "qemu-system-x86_64"), "-accel", "tcg,thread=multi", "-cpu", "max", "-smp", "2", "-m", "6G",
		"-nographic", "-no-reboot", "-monitor", "none", "-kernel", machine+"/kernel", "-initrd", machine+"/initrd",
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable init_on_alloc=0 no5lvl net.ifnames=0 systemd.unit=tests.service systemd.show_status=0",
		"-drive", "file="+machine+"/disk.img,format=raw,if=virtio,snapshot=on", "-drive", "file="+share+".img,format=raw,if=virtio,readonly=on",
		"-nic", "tap,ifname=node,script=no,downscript=no,model=virtio-net-pci")
	c.await("the node is ready", func() bool {
		if text := c.Read(console); strings.Contains(text, "reboot: ") || strings.Contains(text, "Kernel panic") {
			c.T.Fatal("the node has stopped")
		}
		return c.kubectl("get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}{.items[*].spec.taints}`) == "True"
	})
	versions := c.kubectl("get", "node", "node", "-o", "jsonpath={.status.nodeInfo['kubeletVersion', 'containerRuntimeVersion', 'kernelVersion']}")
	c.T.Logf("the node is ready after %s: %s", time.Since(started).Round(time.Second), versions)
}
