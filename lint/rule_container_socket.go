package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var containerSocket = rule{
	Rule: Rule{
		Name:     "container-socket",
		Severity: Critical,
		Summary:  "Reaches Docker, containerd, Podman or their like.",
		Why:      "Whoever can start a container can mount the host's root into it.",
		Fix:      "Remove the grant. Run the container step outside the sandbox.",
	},
	check: checkContainerSocket,
}

var containerSockets = places{rows: []place{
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

func checkContainerSocket(r *reach) []fault {
	return slices.Concat(
		r.survey(&containerSockets, policy.ConnectUnix).faults("hands it"),
		r.outletFaults(func(o outlet) (policy.Access, string) { return r.reachesService(o, containerPorts) }))
}
