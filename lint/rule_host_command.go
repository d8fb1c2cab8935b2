package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sbxc/sbxc/policy"
)

var hostCommand = rule{
	Rule: Rule{
		Name:     "host-command",
		Severity: High,
		Summary:  "Takes a secret from a command, which runs on the host.",
		Why:      "The command runs unconfined at each launch, so whoever can edit the policy can run anything.",
		Fix:      "Take the secret from env or file, or waive this once the command has been reviewed.",
	},
	check: checkHostCommand,
}

func secretCause(s *policy.Secret) cause { return cause{fmt.Sprintf("secret %q", s.Name), s.Origin} }

// sending returns an access that sends a secret, and the hosts that receive it.
func (r *reach) sending(s *policy.Secret) (witness policy.Access, hosts []string) {
	for _, o := range r.outlets {
		if !slices.Contains(s.Egress, o.rule.Name) {
			continue
		}
		if hosts = append(hosts, string(o.Pattern)); witness.Verb == "" && o.host != "" {
			witness = policy.Access{Verb: policy.SendSecret, Name: s.Name, Host: o.host}
		}
	}
	return witness, hosts
}

func checkHostCommand(r *reach) []fault {
	var faults []fault
	for i := range r.policy.Secrets {
		if s := &r.policy.Secrets[i]; len(s.Command) > 0 {
			witness, _ := r.sending(s)
			command := newConcealer(r.inlineSecrets()).conceal(strings.Join(s.Command, " "))
			faults = append(faults, fault{cause: secretCause(s), witness: witness, message: fmt.Sprintf("secret %q runs %q outside the sandbox", s.Name, command)})
		}
	}
	return faults
}
