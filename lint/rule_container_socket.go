package lint

import (
	"slices"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var containerSocket = rule{
	Rule: Rule{
		Name:     "container-socket",
		Severity: Critical,
		Summary:  "The workload can connect to Docker, containerd, Podman or a similar daemon.",
		Why:      "Anyone who can start a container can mount the host's root directory into it.",
		Fix:      "Remove the grant. Run the container step outside the sandbox.",
	},
	check: checkContainerSocket,
}

var containerSockets = pathTable{rows: []knownpaths.Row{
	{Path: "**/docker*.sock", Holds: "Docker"},
	{Path: "**/containerd*", Holds: "containerd"},
	{Path: "**/podman*.sock", Holds: "Podman"},
	{Path: "**/crio.sock", Holds: "CRI-O"},
	{Path: "**/cri-dockerd.sock", Holds: "Docker"},
	{Path: "**/buildkitd.sock", Holds: "BuildKit"},
	{Path: "**/libvirt-sock", Holds: "libvirt"},
	{Path: "/run/docker/", Holds: "Docker"},
	{Path: "/run/containerd/", Holds: "containerd"},
	{Path: "/run/libvirt/", Holds: "libvirt"},
	{Path: "/var/lib/incus/", Holds: "Incus"},
	{Path: "/var/lib/lxd/", Holds: "LXD"},
	{Path: "/var/snap/lxd/", Holds: "LXD"},
}}

var containerPorts = []knownPort{
	{policy.PortRange{First: 2375, Last: 2376}, "Docker's TCP port"},
	{policy.PortRange{First: 10250, Last: 10250}, "a kubelet"},
}

func checkContainerSocket(a *analysis) []violation {
	return slices.Concat(
		a.scan(&containerSockets, policy.ConnectUnix).violations("gives the workload control of"),
		a.egressViolations(func(h egressHost) (policy.Access, string) { return a.findKnownPort(h, containerPorts) }))
}
