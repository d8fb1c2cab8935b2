package live

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/sbxc/sbxc/compile"
	"github.com/sbxc/sbxc/internal/check/live/testbed"
	"github.com/sbxc/sbxc/policy"
)

var borrowings = sync.OnceValue(testbed.Borrowings)

// baseJob compiles the policy, and returns what all of its sandboxes share.
func (r *replay) baseJob() (testbed.Job, error) {
	p := r.adapted()
	job := testbed.Job{Layout: r.Layout, Borrowed: map[string]string{}, Texts: map[string]string{}, Resolve: map[string][]netip.Addr{}}
	var err error
	if job.Bundle, err = compile.ForLaunch(p); err != nil {
		return job, err
	}
	if r.tamper != nil {
		r.tamper(job.Bundle)
	}
	// As a part of the system base, the prober needs no capability and meets no **/ guard.
	files := &job.Bundle.Manifest.Files
	files.Mounts = append(files.Mounts, policy.Grant{Path: testbed.ProberPath, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, System: true})
	if files.Programs != nil {
		files.Programs = append(files.Programs, testbed.ProberPath)
	}
	for _, name := range borrowings() {
		job.Borrowed[r.Layout.Resolve(policy.Path(name))] = name
	}
	for _, secret := range p.Secrets {
		if value := r.secretValue(secret); secret.File != "" {
			job.Texts[r.Layout.Resolve(secret.File)] = value
		} else {
			job.Env = append(job.Env, secret.Env+"="+value)
		}
	}
	verdicts, err := p.SyscallFilter()
	for _, verdict := range verdicts {
		if verdict.Action != policy.SyscallAllowed {
			job.Forbidden = append(job.Forbidden, verdict.Name)
		}
	}
	if slices.Contains(job.Forbidden, "read") || slices.Contains(job.Forbidden, "write") {
		err = testbed.Refusal("the prober cannot answer without the system calls read and write")
	}
	return job, err
}

// adapted returns the policy that is run. Decide reads nothing that differs.
func (r *replay) adapted() *policy.Policy {
	p := *r.Policy
	// A false claim would refuse the launch, and the streams are the prober's channel.
	p.Tests, p.Input, p.Output, p.Pools, p.Isolation = nil, nil, nil, nil, policy.Process
	p.Quotas = map[policy.QuotaName]policy.Limit{}
	for _, name := range []policy.QuotaName{policy.QuotaTimeout, policy.QuotaMemory, policy.QuotaProcesses, policy.QuotaCPU} {
		p.Quotas[name] = policy.Limit{Unlimited: true, Text: "unlimited"}
	}
	p.Secrets = slices.Clone(p.Secrets)
	for i := range p.Secrets {
		// Checking a policy runs nothing from it.
		if secret := &p.Secrets[i]; secret.Command != nil {
			secret.Command, secret.Env = nil, secret.Name
		}
	}
	return &p
}

// standInValue is what the caller holds in a variable or a secret.
const standInValue = "sbxc-stand-in-value"

// secretMark returns a text that only a secret's value holds. Secrets with one source
// have one value.
func (r *replay) secretMark(name string) string {
	i := slices.IndexFunc(r.Policy.Secrets, func(s policy.Secret) bool { return s.Name == name })
	first := slices.IndexFunc(r.Policy.Secrets, func(s policy.Secret) bool {
		return i >= 0 && (s.Name == name || s.Command == nil && s.Env == r.Policy.Secrets[i].Env && s.File == r.Policy.Secrets[i].File)
	})
	return fmt.Sprintf("%s-of-secret-%d-", standInValue, first)
}

func (r *replay) secretValue(secret policy.Secret) string {
	for _, rule := range r.Policy.Egress {
		if rule.Protocol == policy.HTTP || rule.Protocol == policy.TCP || rule.Empty() || !slices.Contains(secret.Egress, rule.Name) {
			continue
		}
		// A service's secret is a URL, of a server that its rule grants.
		host := strings.Replace(string(rule.Hosts[0].Pattern), "*", "stand-in.example", 1)
		if prefix, ok := rule.Hosts[0].Pattern.Prefix(); ok {
			host = prefix.Addr().String()
		}
		return fmt.Sprintf("%s://probe:%s@%s", rule.Protocol, r.secretMark(secret.Name), net.JoinHostPort(host, fmt.Sprint(rule.Ports[0].First)))
	}
	return r.secretMark(secret.Name)
}
