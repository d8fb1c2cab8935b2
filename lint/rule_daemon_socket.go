package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var daemonSocket = rule{
	Rule: Rule{
		Name:     "daemon-socket",
		Severity: High,
		Summary:  "The workload can connect to a socket that controls a daemon of the host.",
		Why:      "It can reconfigure the daemon, and through it the machine's network, services or packages.",
		Fix:      "Remove the socket, and make that change outside the sandbox.",
	},
	check: checkDaemonSocket,
}

var daemonSockets = pathTable{rows: []knownpaths.Row{
	{Path: "**/tailscaled.sock", Holds: "a VPN"},
	{Path: "/run/wireguard/", Holds: "a VPN"},
	{Path: "/run/openvpn*/", Holds: "a VPN"},
	{Path: "**/charon.vici", Holds: "a VPN"},
	{Path: "**/netbird.sock", Holds: "a VPN"},
	{Path: "**/mullvad-vpn", Holds: "a VPN"},
	{Path: "/run/openvswitch/", Holds: "the machine's network"},
	{Path: "/run/frr/", Holds: "the machine's network"},
	{Path: "/run/bird/", Holds: "the machine's network"},
	{Path: "/run/wpa_supplicant/", Holds: "the machine's network"},
	{Path: "/run/cilium/", Holds: "the machine's network"},
	{Path: "/run/fail2ban/", Holds: "the machine's network"},
	{Path: "/run/NetworkManager/", Holds: "the machine's network"},
	{Path: "/run/kea/", Holds: "the machine's network"},
	{Path: "**/unbound.ctl", Holds: "the machine's network"},
	{Path: "/run/haproxy/", Holds: "a web server"},
	{Path: "**/haproxy*.sock", Holds: "a web server"},
	{Path: "/run/php/", Holds: "a web server"},
	{Path: "/run/php-fpm/", Holds: "a web server"},
	{Path: "**/fcgiwrap.socket", Holds: "a web server"},
	{Path: "/run/uwsgi/", Holds: "a web server"},
	{Path: "**/control.unit.sock", Holds: "a web server"},
	{Path: "/run/caddy/", Holds: "a web server"},
	{Path: "**/supervisor*.sock", Holds: "a service manager"},
	{Path: "**/.pm2/", Holds: "a service manager"},
	{Path: "/run/udev/control", Holds: "a service manager"},
	{Path: "/run/initctl", Holds: "a service manager"},
	{Path: "/run/salt/", Holds: "a service manager"},
	{Path: "/run/cockpit/", Holds: "a service manager"},
	{Path: "**/nomad*.sock", Holds: "a service manager"},
	{Path: "/nix/var/nix/daemon-socket/", Holds: "a package manager"},
	{Path: "/var/guix/daemon-socket/", Holds: "a package manager"},
	{Path: "/run/snapd-snap.socket", Holds: "a package manager"},
	{Path: "**/*.qmp", Holds: "a virtual machine"},
	{Path: "**/qmp*.sock", Holds: "a virtual machine"},
	{Path: "**/firecracker*.socket", Holds: "a virtual machine"},
	{Path: "/run/qemu-server/", Holds: "a virtual machine"},
	{Path: "/var/snap/multipass/", Holds: "a virtual machine"},
	{Path: "/var/lib/kubelet/", Holds: "a node's storage or identities"},
	{Path: "**/csi.sock", Holds: "a node's storage or identities"},
	{Path: "/run/ceph/", Holds: "a node's storage or identities"},
	{Path: "/run/spire/", Holds: "a node's storage or identities"},
	{Path: "/tmp/spire-*/", Holds: "a node's storage or identities"},
	{Path: "/run/vault/", Holds: "a node's storage or identities"},
	{Path: "/run/lvm/", Holds: "a node's storage or identities"},
	{Path: "/run/cups/", Holds: "a system service"},
	{Path: "/run/chrony/", Holds: "a system service"},
	{Path: "/run/pcscd/", Holds: "a system service"},
	{Path: "/run/clamav/", Holds: "a system service"},
	{Path: "/var/spool/postfix/", Holds: "a system service"},
	{Path: "/run/dovecot/", Holds: "a system service"},
	{Path: "/run/osquery/", Holds: "a system service"},
	{Path: "/var/osquery/", Holds: "a system service"},
}}

func checkDaemonSocket(a *analysis) []violation {
	return a.scan(&daemonSockets, policy.ConnectUnix).violations("lets the workload control")
}
