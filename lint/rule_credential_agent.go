package lint

import "github.com/sbxc/sbxc/policy"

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

var agentSockets = pathTable{rows: []sensitivePath{
	{"/tmp/ssh-*/", "ssh-agent", ""},
	{"**/ssh-agent*", "ssh-agent", ""},
	{"**/ssh-auth*", "ssh-agent", ""},
	{"**/ssh_auth*", "ssh-agent", ""},
	{"**/openssh_agent", "ssh-agent", ""},
	{"**/.ssh/", "ssh-agent", ""},
	{"**/S.gpg-agent*", "gpg-agent", ""},
	{"/run/user/*/gnupg/", "gpg-agent", ""},
	{"/run/user/*/keyring/", "the keyring", ""},
	{"/run/user/*/gcr/", "the keyring", ""},
	{"~/.1password/", "1Password's agent", ""},
	{"~/.cache/git/credential/", "git's credential cache", ""},
	{"~/.git-credential-cache/", "git's credential cache", ""},
}}

func checkCredentialAgent(a *analysis) []violation {
	return a.scan(&agentSockets, policy.ConnectUnix).violations("lets the workload use the keys in")
}
