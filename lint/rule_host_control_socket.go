package lint

import (
	"slices"

	"github.com/sbxc/sbxc/internal/base/knownpaths"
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

var controlSockets = pathTable{rows: []knownpaths.Row{
	{Path: "/run/dbus/", Holds: "the system's D-Bus"},
	{Path: "**/system_bus_socket", Holds: "the system's D-Bus"},
	{Path: "/run/user/*/bus", Holds: "the session's D-Bus"},
	{Path: "/tmp/dbus-*", Holds: "the session's D-Bus"},
	{Path: "/run/user/*/at-spi/", Holds: "the accessibility bus"},
	{Path: "/run/systemd/private", Holds: "systemd"},
	{Path: "/run/systemd/io.systemd.*", Holds: "systemd"},
	{Path: "/run/user/*/systemd/private", Holds: "systemd"},
	{Path: "/run/snapd.socket", Holds: "snapd"},
	{Path: "/tmp/.X11-unix/", Holds: "the X11 display"},
	{Path: "/run/user/*/sway-ipc.*", Holds: "the window manager"},
	{Path: "/run/user/*/i3/", Holds: "the window manager"},
	{Path: "/run/user/*/hypr/", Holds: "the window manager"},
	{Path: "/tmp/tmux-*/", Holds: "tmux"},
	{Path: "/run/user/*/tmux-*/", Holds: "tmux"},
	{Path: "/run/screen/", Holds: "screen"},
	{Path: "**/vscode-ipc-*", Holds: "the editor"},
	{Path: "/run/user/*/nvim.*", Holds: "the editor"},
	{Path: "/run/user/*/emacs/", Holds: "the editor"},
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
