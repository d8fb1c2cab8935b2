package lint

import (
	"github.com/sbxc/sbxc/internal/base/knownpaths"
	"github.com/sbxc/sbxc/policy"
)

var credentialAgent = rule{
	Rule: Rule{
		Name:     "credential-agent",
		Severity: High,
		Summary:  "The workload can connect to ssh-agent, gpg-agent or a keyring.",
		Why:      "Even if it cannot read the keys, it can log in and sign with every one of them.",
		Fix:      "Remove the socket. Push and sign outside the sandbox, or supply a token through a secret block.",
	},
	check: checkCredentialAgent,
}

var agentSockets = pathTable{rows: []knownpaths.Row{
	{Path: "/tmp/ssh-*/", Holds: "ssh-agent"},
	{Path: "**/ssh-agent*", Holds: "ssh-agent"},
	{Path: "**/ssh-auth*", Holds: "ssh-agent"},
	{Path: "**/ssh_auth*", Holds: "ssh-agent"},
	{Path: "**/openssh_agent", Holds: "ssh-agent"},
	{Path: "**/.ssh/", Holds: "ssh-agent"},
	{Path: "**/S.gpg-agent*", Holds: "gpg-agent"},
	{Path: "/run/user/*/gnupg/", Holds: "gpg-agent"},
	{Path: "/run/user/*/keyring/", Holds: "the keyring"},
	{Path: "/run/user/*/gcr/", Holds: "the keyring"},
	{Path: "~/.1password/", Holds: "1Password's agent"},
	{Path: "~/.cache/git/credential/", Holds: "git's credential cache"},
	{Path: "~/.git-credential-cache/", Holds: "git's credential cache"},
}}

func checkCredentialAgent(a *analysis) []violation {
	return a.scan(&agentSockets, policy.ConnectUnix).violations("lets the workload use the keys in")
}
