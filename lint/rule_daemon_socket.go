package lint

import "github.com/sbxc/sbxc/policy"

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

var daemonSockets = pathTable{rows: []sensitivePath{
	{"**/tailscaled.sock", "a VPN", ""},
	{"/run/wireguard/", "a VPN", ""},
	{"/run/openvpn*/", "a VPN", ""},
	{"**/charon.vici", "a VPN", ""},
	{"**/netbird.sock", "a VPN", ""},
	{"**/mullvad-vpn", "a VPN", ""},
	{"/run/openvswitch/", "the machine's network", ""},
	{"/run/frr/", "the machine's network", ""},
	{"/run/bird/", "the machine's network", ""},
	{"/run/wpa_supplicant/", "the machine's network", ""},
	{"/run/cilium/", "the machine's network", ""},
	{"/run/fail2ban/", "the machine's network", ""},
	{"/run/NetworkManager/", "the machine's network", ""},
	{"/run/kea/", "the machine's network", ""},
	{"**/unbound.ctl", "the machine's network", ""},
	{"/run/haproxy/", "a web server", ""},
	{"**/haproxy*.sock", "a web server", ""},
	{"/run/php/", "a web server", ""},
	{"/run/php-fpm/", "a web server", ""},
	{"**/fcgiwrap.socket", "a web server", ""},
	{"/run/uwsgi/", "a web server", ""},
	{"**/control.unit.sock", "a web server", ""},
	{"/run/caddy/", "a web server", ""},
	{"**/supervisor*.sock", "a service manager", ""},
	{"**/.pm2/", "a service manager", ""},
	{"/run/udev/control", "a service manager", ""},
	{"/run/initctl", "a service manager", ""},
	{"/run/salt/", "a service manager", ""},
	{"/run/cockpit/", "a service manager", ""},
	{"**/nomad*.sock", "a service manager", ""},
	{"/nix/var/nix/daemon-socket/", "a package manager", ""},
	{"/var/guix/daemon-socket/", "a package manager", ""},
	{"/run/snapd-snap.socket", "a package manager", ""},
	{"**/*.qmp", "a virtual machine", ""},
	{"**/qmp*.sock", "a virtual machine", ""},
	{"**/firecracker*.socket", "a virtual machine", ""},
	{"/run/qemu-server/", "a virtual machine", ""},
	{"/var/snap/multipass/", "a virtual machine", ""},
	{"/var/lib/kubelet/", "a node's storage or identities", ""},
	{"**/csi.sock", "a node's storage or identities", ""},
	{"/run/ceph/", "a node's storage or identities", ""},
	{"/run/spire/", "a node's storage or identities", ""},
	{"/tmp/spire-*/", "a node's storage or identities", ""},
	{"/run/vault/", "a node's storage or identities", ""},
	{"/run/lvm/", "a node's storage or identities", ""},
	{"/run/cups/", "a system service", ""},
	{"/run/chrony/", "a system service", ""},
	{"/run/pcscd/", "a system service", ""},
	{"/run/clamav/", "a system service", ""},
	{"/var/spool/postfix/", "a system service", ""},
	{"/run/dovecot/", "a system service", ""},
	{"/run/osquery/", "a system service", ""},
	{"/var/osquery/", "a system service", ""},
}}

func checkDaemonSocket(a *analysis) []violation {
	return a.scan(&daemonSockets, policy.ConnectUnix).violations("lets the workload control")
}
