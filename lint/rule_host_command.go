package lint

import (
	"fmt"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var hostCommand = rule{
	Rule: Rule{
		Name:     "host-command",
		Severity: High,
		Summary:  "A secret is read from a command that runs on the host.",
		Why:      "The command runs outside the sandbox at each launch, so anyone who can edit the policy can run arbitrary code.",
		Fix:      "Use the secret's env or file attribute instead, or review the command and waive this finding.",
	},
	check: checkHostCommand,
}

func secretCause(s *policy.Secret) cause { return cause{fmt.Sprintf("secret %q", s.Name), s.Origin} }

// findReceivers returns the egress hosts that each secret is sent to.
func (a *analysis) findReceivers() map[*policy.Secret][]*egressHost {
	receivers := map[*policy.Secret][]*egressHost{}
	for i, h := range a.egressHosts {
		for _, secret := range a.secrets[h.rule.Name] {
			receivers[secret] = append(receivers[secret], &a.egressHosts[i])
		}
	}
	return receivers
}

// secretWitness returns an access that sends a secret, and the hosts that receive the secret.
func (a *analysis) secretWitness(s *policy.Secret) (witness policy.Access, hosts []string) {
	for _, h := range a.receivers()[s] {
		if hosts = append(hosts, string(h.Pattern)); witness.Verb == "" && h.host != "" {
			witness = policy.Access{Verb: policy.SendSecret, Name: s.Name, Host: h.host}
		}
	}
	return witness, hosts
}

func checkHostCommand(a *analysis) []violation {
	var violations []violation
	for i := range a.policy.Secrets {
		if s := &a.policy.Secrets[i]; len(s.Command) > 0 {
			witness, _ := a.secretWitness(s)
			command := newRedactor(a.inlineSecrets()).redact(strings.Join(s.Command, " "))
			violations = append(violations, violation{cause: secretCause(s), witness: witness, message: fmt.Sprintf("secret %q runs %q outside the sandbox", s.Name, command)})
		}
	}
	return violations
}
