package lint

import (
	"slices"

	"github.com/sbxc/sbxc/policy"
)

var hostControlSocket = rule{
	Rule: Rule{
		Name:     "host-control-socket",
		Severity: Critical,
		Summary:  "The workload can connect to D-Bus, systemd, a display server or a terminal multiplexer.",
		Why:      "Each of these can start a command outside the sandbox, or type one into a terminal.",
		Fix:      "Remove the grant. If the task needs a display, start a virtual one inside the sandbox.",
	},
	check: checkHostControlSocket,
}

var controlSockets = pathTable{rows: []sensitivePath{
	{"/run/dbus/", "the system's D-Bus", ""},
	{"**/system_bus_socket", "the system's D-Bus", ""},
	{"/run/user/*/bus", "the session's D-Bus", ""},
	{"/tmp/dbus-*", "the session's D-Bus", ""},
	{"/run/user/*/at-spi/", "the accessibility bus", ""},
	{"/run/systemd/private", "systemd", ""},
	{"/run/systemd/io.systemd.*", "systemd", ""},
	{"/run/user/*/systemd/private", "systemd", ""},
	{"/run/snapd.socket", "snapd", ""},
	{"/tmp/.X11-unix/", "the X11 display", ""},
	{"/run/user/*/sway-ipc.*", "the window manager", ""},
	{"/run/user/*/i3/", "the window manager", ""},
	{"/run/user/*/hypr/", "the window manager", ""},
	{"/tmp/tmux-*/", "tmux", ""},
	{"/run/user/*/tmux-*/", "tmux", ""},
	{"/run/screen/", "screen", ""},
	{"**/vscode-ipc-*", "the editor", ""},
	{"/run/user/*/nvim.*", "the editor", ""},
	{"/run/user/*/emacs/", "the editor", ""},
}}

var controlPorts = []knownPort{{policy.PortRange{First: 6000, Last: 6010}, "an X11 display"}}

func checkHostControlSocket(a *analysis) []violation {
	return slices.Concat(
		a.scan(&controlSockets, policy.ConnectUnix).violations("gives the workload control of"),
		a.egressViolations(func(h egressHost) (policy.Access, string) {
			if h.rule.Protocol != policy.TCP || h.host != policy.Localhost {
				return policy.Access{}, ""
			}
			return a.findKnownPort(h, controlPorts)
		}))
}
