package lint

import (
	"slices"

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

var containerSockets = pathTable{rows: []sensitivePath{
	{"**/docker*.sock", "Docker", ""},
	{"**/containerd*", "containerd", ""},
	{"**/podman*.sock", "Podman", ""},
	{"**/crio.sock", "CRI-O", ""},
	{"**/cri-dockerd.sock", "Docker", ""},
	{"**/buildkitd.sock", "BuildKit", ""},
	{"**/libvirt-sock", "libvirt", ""},
	{"/run/docker/", "Docker", ""},
	{"/run/containerd/", "containerd", ""},
	{"/run/libvirt/", "libvirt", ""},
	{"/var/lib/incus/", "Incus", ""},
	{"/var/lib/lxd/", "LXD", ""},
	{"/var/snap/lxd/", "LXD", ""},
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
