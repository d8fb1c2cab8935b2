//go:build linux

package serve

import (
	"cmp"
	"errors"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/internal/serve/templates"
	"github.com/sbxc/sbxc/policy"
	"github.com/sbxc/sbxc/runner"
)

// sandboxAPIVersion tells clients what the sandbox API can do. This one has raw uploads, and no metadata on files.
const sandboxAPIVersion = "0.5.7"

const defaultTimeout = 5 * time.Minute

type timeoutRequest struct {
	// Timeout is in seconds.
	Timeout *uint32 `json:"timeout"`
}

func (r timeoutRequest) duration() time.Duration {
	if r.Timeout == nil {
		return defaultTimeout
	}
	return time.Duration(*r.Timeout) * time.Second
}

type createRequest struct {
	timeoutRequest
	TemplateID string            `json:"templateID"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`

	// The rest is read so that it can be refused.
	Internet     *bool          `json:"allow_internet_access"`
	Network      map[string]any `json:"network"`
	AutoPause    bool           `json:"autoPause"`
	MCP          map[string]any `json:"mcp"`
	IAM          map[string]any `json:"iam"`
	VolumeMounts []any          `json:"volumeMounts"`
}

// check refuses what the sandbox would not do as asked. Only the template decides what a sandbox may reach.
func (r createRequest) check(p *policy.Policy) error {
	for _, key := range slices.Sorted(maps.Keys(r.Network)) {
		if value := r.Network[key]; value != nil && (key != "allowPublicTraffic" || value != false) {
			return notSupported("changing the template's policy with network." + key)
		}
	}
	switch {
	case r.Internet != nil && !*r.Internet && len(p.Egress) > 0:
		return notSupported("switching off the network of a template that has egress rules")
	case r.AutoPause:
		return notSupported("pausing a sandbox at its timeout")
	case r.MCP != nil:
		return notSupported("the MCP gateway")
	case len(r.IAM) > 0:
		return notSupported("workload identity")
	case len(r.VolumeMounts) > 0:
		return notSupported("mounting a volume")
	}
	return nil
}

type sandboxInfo struct {
	SandboxID   string            `json:"sandboxID"`
	TemplateID  string            `json:"templateID"`
	Alias       string            `json:"alias"`
	ClientID    string            `json:"clientID"`
	EnvdVersion string            `json:"envdVersion"`
	State       string            `json:"state"`
	StartedAt   time.Time         `json:"startedAt"`
	EndAt       time.Time         `json:"endAt"`
	CPUCount    int64             `json:"cpuCount"`
	MemoryMB    int64             `json:"memoryMB"`
	DiskSizeMB  int64             `json:"diskSizeMB"`
	Metadata    map[string]string `json:"metadata,omitempty"`

	// Only the responses to create and connect have these.
	Domain             string `json:"domain,omitempty"`
	EnvdAccessToken    string `json:"envdAccessToken,omitempty"`
	TrafficAccessToken string `json:"trafficAccessToken,omitempty"`
}

func infoOf(s *fleet.Sandbox) sandboxInfo {
	p := s.Template.Policy()
	return sandboxInfo{
		SandboxID: s.ID, TemplateID: s.Template.Name, Alias: s.Template.Name, ClientID: "sbxc", EnvdVersion: sandboxAPIVersion,
		State: "running", StartedAt: s.Session.Started.UTC(), EndAt: s.Deadline().UTC(), Metadata: s.Metadata,
		CPUCount: (p.Quota(policy.QuotaCPU).Value + 999) / 1000,
		MemoryMB: p.Quota(policy.QuotaMemory).Value >> 20, DiskSizeMB: p.Quota(policy.QuotaDisk).Value >> 20,
	}
}

// replyWithAccess sends what a client needs in order to use the call's sandbox.
func (s *server) replyWithAccess(c *call, status int) {
	info := infoOf(c.sandbox)
	info.EnvdAccessToken = s.sandboxToken(info.SandboxID, c.tenant, accessTokenHeader)
	info.TrafficAccessToken = s.sandboxToken(info.SandboxID, c.tenant, trafficTokenHeader)
	// An address has no subdomains, but every name beneath localhost means loopback.
	info.Domain = c.Host
	if host, port, err := net.SplitHostPort(c.Host); err == nil && net.ParseIP(host).IsLoopback() {
		info.Domain = net.JoinHostPort("localhost", port)
	}
	c.Header().Set("Cache-Control", "no-store")
	c.reply(status, info)
}

func (s *server) template(name string) (templates.Template, error) {
	i := slices.IndexFunc(s.templates, func(t templates.Template) bool { return t.Name == name })
	if i < 0 {
		return templates.Template{}, connect.Errorf(connect.NotFound, "there is no template %.100q; a template is a policy or a bundle in the server's directory", name)
	} else if s.templates[i].Launcher == nil {
		return templates.Template{}, connect.Errorf(connect.PermissionDenied, "the template %s is refused; the server's log has the reason", name)
	}
	return s.templates[i], nil
}

func (s *server) create(c *call) error {
	var request createRequest
	if err := connect.Decode(c.Body, &request); err != nil {
		return err
	} else if c.Request.Header.Get("Idempotency-Key") != "" {
		return notSupported("an idempotency key")
	}
	template, err := s.template(request.TemplateID)
	if err != nil {
		return err
	} else if err := request.check(template.Policy()); err != nil {
		return err
	}
	c.sandbox, err = s.fleet.Create(c.Context(), fleet.Spec{
		Tenant: c.tenant, Template: template, Metadata: request.Metadata, Env: request.EnvVars, Timeout: cmp.Or(request.duration(), defaultTimeout),
	})
	switch {
	case errors.Is(err, fleet.ErrFull) || errors.Is(err, runner.ErrPoolFull) || errors.Is(err, fleet.ErrDraining):
		return err
	case err != nil:
		// The reason may describe the host, or quote the output of a secret's command.
		s.fleet.Log.Error("a sandbox did not start", "tenant", c.tenant, "template", template.Name, "error", err)
		return connect.Errorf(connect.Internal, "the sandbox did not start; the server's log has the reason")
	}
	s.replyWithAccess(c, http.StatusCreated)
	return nil
}

// connect never shortens a sandbox's life.
func (s *server) connect(c *call) error {
	var request timeoutRequest
	if err := connect.Decode(c.Body, &request); err != nil {
		return err
	} else if request.duration() > time.Until(c.sandbox.Deadline()) {
		c.sandbox.SetTimeout(request.duration())
	}
	s.replyWithAccess(c, http.StatusOK)
	return nil
}

func describe(c *call) error {
	c.reply(http.StatusOK, infoOf(c.sandbox))
	return nil
}

func kill(c *call) error {
	c.sandbox.Kill()
	return noContent(c)
}

func setTimeout(c *call) error {
	var request timeoutRequest
	if err := connect.Decode(c.Body, &request); err != nil {
		return err
	} else if request.Timeout == nil {
		return connect.Errorf(connect.InvalidArgument, "the request has no timeout; give one in seconds")
	}
	c.sandbox.SetTimeout(request.duration())
	return noContent(c)
}
