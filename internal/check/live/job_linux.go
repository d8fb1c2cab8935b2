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

var requiredHostFiles = sync.OnceValue(testbed.RequiredHostFiles)

// baseJob compiles the policy, and returns the part of a job that all batches share.
func (r *replay) baseJob() (testbed.Job, error) {
	p := r.adapted()
	job := testbed.Job{Way: r.way, Layout: r.Layout, HostFiles: map[string]string{}, Contents: map[string]string{}, Resolve: map[string][]netip.Addr{}}
	var err error
	if job.Bundle, err = compile.ForLaunch(p); err != nil {
		return job, err
	}
	if r.tamper != nil {
		r.tamper(job.Bundle)
	}
	// The prober is added to the system base, so it needs no capability and no **/ guard
	// applies to it.
	files := &job.Bundle.Manifest.Files
	files.Mounts = append(files.Mounts, policy.Grant{Path: testbed.ProberPath, Backing: policy.BackedByHost, Rights: policy.MayRead | policy.MayExecute, System: true})
	if files.Programs != nil {
		files.Programs = append(files.Programs, testbed.ProberPath)
	}
	for _, name := range requiredHostFiles() {
		job.HostFiles[r.Layout.Resolve(policy.Path(name))] = name
	}
	for name, source := range r.hostFiles {
		job.HostFiles[r.Layout.Resolve(policy.Path(name))] = source
	}
	for _, secret := range p.Secrets {
		if value := r.secretValue(secret); secret.File != "" {
			job.Contents[r.Layout.Resolve(secret.File)] = value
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
		err = testbed.Refusal("the prober cannot work without the system calls read and write")
	}
	return job, err
}

// adapted returns the policy that is run. It differs only in fields that Decide does not read.
func (r *replay) adapted() *policy.Policy {
	p := *r.Policy
	// A false claim would stop the launch, and the prober needs the standard streams for
	// its channel.
	p.Tests, p.Input, p.Output, p.Pools, p.Undo, p.Isolation = nil, nil, nil, nil, nil, policy.Process
	p.Quotas = map[policy.QuotaName]policy.Limit{}
	for _, name := range []policy.QuotaName{policy.QuotaTimeout, policy.QuotaMemory, policy.QuotaProcesses, policy.QuotaCPU} {
		p.Quotas[name] = policy.Limit{Unlimited: true, Text: "unlimited"}
	}
	p.Secrets = slices.Clone(p.Secrets)
	for i := range p.Secrets {
		// Checking a policy must not run any command from it.
		if secret := &p.Secrets[i]; secret.Command != nil {
			secret.Command, secret.Env = nil, secret.Name
		}
	}
	return &p
}

// mockValue is the value that the caller has in a variable or a secret.
const mockValue = "sbxc-mock-value"

// secretMarker returns a string that appears only in a secret's value. Secrets with the same
// source have the same value.
func (r *replay) secretMarker(name string) string {
	i := slices.IndexFunc(r.Policy.Secrets, func(s policy.Secret) bool { return s.Name == name })
	first := slices.IndexFunc(r.Policy.Secrets, func(s policy.Secret) bool {
		return i >= 0 && (s.Name == name || s.Command == nil && s.Env == r.Policy.Secrets[i].Env && s.File == r.Policy.Secrets[i].File)
	})
	return fmt.Sprintf("%s-of-secret-%d-", mockValue, first)
}

func (r *replay) secretValue(secret policy.Secret) string {
	for _, rule := range r.Policy.Egress {
		if rule.Protocol == policy.HTTP || rule.Protocol == policy.TCP || rule.Empty() || !slices.Contains(secret.Egress, rule.Name) {
			continue
		}
		// The secret of a database or queue rule is the URL of a server that the rule grants.
		host := strings.Replace(string(rule.Hosts[0].Pattern), "*", "mock.example", 1)
		if prefix, ok := rule.Hosts[0].Pattern.Prefix(); ok {
			host = prefix.Addr().String()
		}
		return fmt.Sprintf("%s://probe:%s@%s", rule.Protocol, r.secretMarker(secret.Name), net.JoinHostPort(host, fmt.Sprint(rule.Ports[0].First)))
	}
	return r.secretMarker(secret.Name)
}
